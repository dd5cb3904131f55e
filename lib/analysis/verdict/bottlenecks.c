#include "analysis/verdict/bottlenecks.h"

#include <math.h>

#include "analysis/known_names.h"

struct job {
    struct tg_verdict *verdict;
    const struct tg_activity_table *table;
    const struct tg_peers *peers;
    double length;
};

/* A master only hands out tasks, so its idle time is no loss. */
static bool is_working_rank(const struct job *job, int rank)
{
    return job->peers->set_of[rank] && job->peers->set_of[rank]->role != TG_MASTER;
}

static void find_efficiency(const struct job *job, int64_t ideal_length)
{
    const struct tg_activity_table *table = job->table;
    struct tg_efficiency *efficiency = &job->verdict->efficiency;
    for (int rank = 0; rank < table->trace->world_size; rank++)
        efficiency->is_of_gpus |= table->ranks[rank].busy[TG_GPU_WORK] > 0;
    double sum = 0, busiest = 1, count = 0;
    for (int rank = 0; rank < table->trace->world_size; rank++) {
        double useful = (double)table->ranks[rank].busy[efficiency->is_of_gpus ? TG_GPU_WORK : TG_HOST_WORK];
        if (efficiency->is_of_gpus ? useful > 0 : table->ranks[rank].has_locations) {
            sum += useful;
            busiest = fmax(busiest, useful);
            count++;
        }
    }
    double length = fmax(job->length, busiest), ideal = fmin(fmax((double)ideal_length, busiest), length);
    efficiency->load_balance = sum / fmax(count, 1) / busiest;
    efficiency->serialisation = busiest / ideal;
    efficiency->transfer = ideal / length;
    efficiency->parallel = sum / fmax(count, 1) / length;
}

/* Measures the time that the marked activities take on a rank's own critical path. It takes the median rank,
 * so that one rank's delay does not count as a bottleneck of all. */
static struct tg_bottleneck measure(const struct job *job, enum tg_bottleneck_kind kind,
                                    const bool *is_marked)
{
    const struct tg_activity_table *table = job->table;
    uint32_t count = tg_activity_count(&table->names);
    int64_t *by_rank = tg_allocate((size_t)table->trace->world_size, sizeof *by_rank);
    struct tg_shares shares = {0};
    for (uint32_t activity = 0; activity < count; activity++)
        TG_APPEND(shares, (struct tg_share){activity});
    for (size_t i = 0; i < table->usages.count; i++) {
        const struct tg_usage *usage = &table->usages.items[i];
        if (is_marked[usage->effort.activity] && is_working_rank(job, usage->effort.rank)) {
            by_rank[usage->effort.rank] += usage->exposed;
            shares.items[usage->effort.activity].time += usage->exposed;
        }
    }
    size_t ranks = 0;
    for (int rank = 0; rank < table->trace->world_size; rank++)
        if (is_working_rank(job, rank))
            by_rank[ranks++] = by_rank[rank];
    tg_sort_shares(&shares, &table->names);
    struct tg_bottleneck found = {
        kind, shares.count > 0 && shares.items->time > 0 ? shares.items->activity : TG_NOWHERE,
        fmin((double)tg_low_median(by_rank, ranks) / job->length, 1)};
    free(by_rank);
    free(shares.items);
    return found;
}

static enum tg_bottleneck_kind kind_of(const struct tg_activity_table *table, uint32_t activity)
{
    enum tg_time_class time_class = tg_class_of(activity);
    if (activity == TG_BETWEEN_TASKS && table->inferred_barriers > 0)
        return TG_CONTROLLER_BOUND;
    if (time_class == TG_TRANSFER)
        return TG_TRANSFER_BOUND;
    if (time_class != TG_HOST_WORK)
        return TG_SERIALISED;
    return tg_is_input(tg_activity_name(&table->names, activity)) ? TG_INPUT_BOUND : TG_LAUNCH_BOUND;
}

static struct tg_bottleneck measure_kind(const struct job *job, enum tg_bottleneck_kind kind)
{
    bool *is_marked = tg_allocate(tg_activity_count(&job->table->names), sizeof *is_marked);
    for (uint32_t activity = 0; activity < tg_activity_count(&job->table->names); activity++)
        is_marked[activity] = kind_of(job->table, activity) == kind;
    struct tg_bottleneck found = measure(job, kind, is_marked);
    free(is_marked);
    return found;
}

/* Divides the waiting among its reasons. Only waits on a rank's own critical path count, since a wait that
 * overlaps work costs nothing. The reasons overlap, so each in the order of `claims` takes its share from
 * what is left. */
static void account_for_waiting(const struct job *job, int64_t serialised)
{
    const struct tg_activity_table *table = job->table;
    double all = 0, waiting = 0, waited = 0, of_masters = 0, unexplained = 0, cost = 0, transfers = 0;
    for (int rank = 0; rank < table->trace->world_size; rank++) {
        for (int time_class = 0; time_class < TG_TIME_CLASS_COUNT; time_class++)
            all += (double)table->ranks[rank].time[time_class];
        waiting += (double)table->ranks[rank].time[TG_WAITING];
        waited += (double)table->ranks[rank].waited;
        of_masters += is_working_rank(job, rank) ? 0 : (double)table->ranks[rank].time[TG_WAITING];
    }
    for (int kind = 0; kind < TG_UNEXPLAINED_COUNT; kind++)
        unexplained += (double)table->unexplained[kind];
    for (size_t i = 0; i < job->verdict->findings.count; i++)
        cost += (double)job->verdict->findings.items[i].cost;
    for (size_t i = 0; i < table->costs.each.count; i++)
        if (tg_class_of(table->costs.each.items[i].activity) == TG_TRANSFER)
            transfers += (double)table->costs.each.items[i].time;
    double left = waiting / fmax(all, 1), scale = left / fmax(waited, 1);
    const struct {
        enum tg_waiting_kind kind;
        double share;
    } claims[] = {{TG_AS_A_MASTER, of_masters / fmax(all, 1)},
                  {TG_IN_SERIALISATION, (double)serialised / fmax(all, 1)},
                  {TG_FOR_FINDINGS, cost * scale},
                  {TG_FOR_NO_KNOWN_REASON, unexplained * scale},
                  {TG_FOR_TRANSFERS, transfers * scale},
                  {TG_IN_JITTER, 1}};
    for (size_t i = 0; i < TG_COUNT(claims); i++) {
        job->verdict->waiting[claims[i].kind] = fmin(claims[i].share, left);
        left -= job->verdict->waiting[claims[i].kind];
    }
}

static int largest_first(const void *left, const void *right)
{
    const struct tg_bottleneck *a = left, *b = right;
    return a->share != b->share ? TG_COMPARE(b->share, a->share) : TG_COMPARE(a->kind, b->kind);
}

void tg_find_bottlenecks(struct tg_verdict *verdict, struct tg_ideal_lengths ideal,
                         const struct tg_activity_table *table, const struct tg_peers *peers,
                         const struct tg_parameters *parameters)
{
    struct job job = {verdict, table, peers, (double)TG_MAX(verdict->replayed_length, 1)};
    find_efficiency(&job, ideal.ideal_network);
    account_for_waiting(&job, ideal.serialised);
    const double *waiting = verdict->waiting;
    struct tg_bottleneck found[] = {
        [TG_INPUT_BOUND] = measure_kind(&job, TG_INPUT_BOUND),
        [TG_SERIALISED] = {TG_SERIALISED, TG_NOWHERE, waiting[TG_IN_SERIALISATION]},
        [TG_TRANSFER_BOUND] = measure_kind(&job, TG_TRANSFER_BOUND),
        [TG_LAUNCH_BOUND] = measure_kind(&job, TG_LAUNCH_BOUND),
        [TG_JITTER_BOUND] = {TG_JITTER_BOUND, TG_NOWHERE, waiting[TG_IN_JITTER]},
        [TG_CONTROLLER_BOUND] = {TG_CONTROLLER_BOUND, TG_NOWHERE,
                                 measure_kind(&job, TG_CONTROLLER_BOUND).share},
    };
    /* A transfer also delays the ranks that wait for its participants. */
    found[TG_TRANSFER_BOUND].share = fmin(found[TG_TRANSFER_BOUND].share + waiting[TG_FOR_TRANSFERS], 1);
    if (table->sums)
        found[TG_TRANSFER_BOUND].cause = TG_NOWHERE;
    bool shows_idle_gpus = verdict->efficiency.is_of_gpus;
    for (int rank = 0; rank < table->trace->world_size; rank++)
        shows_idle_gpus &= !table->ranks[rank].lacks_gpu_work;
    if (!shows_idle_gpus)
        found[TG_LAUNCH_BOUND].share = 0;
    /* If the waiting that no finding explains is notable in sum, its largest reason is reported, even where
     * that alone is not notable. */
    enum tg_bottleneck_kind chief =
        waiting[TG_IN_JITTER] > waiting[TG_IN_SERIALISATION] ? TG_JITTER_BOUND : TG_SERIALISED;
    if (waiting[TG_FOR_TRANSFERS] > found[chief].share)
        chief = TG_TRANSFER_BOUND;
    bool waits = waiting[TG_IN_JITTER] + waiting[TG_IN_SERIALISATION] + waiting[TG_FOR_TRANSFERS] +
                     waiting[TG_FOR_NO_KNOWN_REASON] >=
                 parameters->notable;
    for (size_t kind = 0; kind < TG_COUNT(found); kind++)
        if (found[kind].share >= parameters->notable ||
            (waits && kind == chief && found[kind].share >= parameters->minor_gain))
            TG_APPEND(verdict->bottlenecks, found[kind]);
    TG_SORT(verdict->bottlenecks, largest_first);
}
