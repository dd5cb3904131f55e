/* Names the activity in which a delay lies, and tells more work from a stall or a slow device. */
#include <math.h>
#include <string.h>

#include "analysis/known_names.h"
#include "analysis/verdict/describe.h"

double *tg_weigh_cells(const struct tg_candidate *candidate, const struct tg_activity_table *table,
                       const struct tg_peers *peers)
{
    const struct tg_periods *periods = &table->periods;
    const struct tg_component *component = &peers->components.items[candidate->component];
    bool crosses_roles = candidate->scope == TG_SCOPE_STAGE;
    double *weights = tg_allocate(table->cells.count, sizeof *weights);
    for (size_t i = 0; i < candidate->extra.count; i++)
        weights[candidate->extra.items[i].cell] = 1;
    for (size_t set = 0; set < (crosses_roles ? 1 : component->sets.count); set++) {
        const struct tg_peer_set *own = crosses_roles ? &component->all : &component->sets.items[set];
        for (size_t period = 0; period < periods->numbers.count; period++) {
            double delayed = 0, others = 0;
            for (size_t i = 0; i < own->ranks.count; i++) {
                size_t cell = tg_cell(periods, period, own->ranks.items[i]);
                double size =
                    own->role == TG_FARM_WORKERS ? TG_MAX(table->cells.items[cell].farm_tasks, 1) : 1;
                delayed += weights[cell] * size;
                others += weights[cell] == 0 && table->cells.items[cell].is_recorded ? size : 0;
            }
            for (size_t i = 0; delayed > 0 && i < own->ranks.count; i++) {
                size_t cell = tg_cell(periods, period, own->ranks.items[i]);
                if (weights[cell] == 0 && table->cells.items[cell].is_recorded)
                    weights[cell] = -delayed / others;
            }
        }
    }
    return weights;
}

/* Lists the activities that hold the extra time, the largest first. There is always at least one. */
static void split_by_activity(struct tg_shares *shares, const struct tg_candidate *candidate,
                              const struct tg_activity_table *table, const double *weights)
{
    for (uint32_t activity = 0; tg_is_sum(candidate->subject) && activity < tg_activity_count(&table->names);
         activity++) {
        double extra = 0;
        for (size_t i = table->times.first[activity];
             tg_belongs_to(activity, candidate->subject) && i < table->times.first[activity + 1]; i++)
            extra += (double)table->times.each.items[i].time * weights[table->times.each.items[i].cell];
        if (extra >= 1)
            TG_APPEND(*shares, (struct tg_share){activity, llround(extra)});
    }
    if (shares->count == 0)
        TG_APPEND(*shares, (struct tg_share){
                               tg_is_sum(candidate->subject) ? TG_NO_ANNOTATION : candidate->subject, 1});
    tg_sort_shares(shares, &table->names);
}

/* Returns a name such as "layer*" if the largest shares, up to a sum of `most`, have names that begin alike.
 * Otherwise returns NULL. */
static char *name_family(const struct tg_names *names, const struct tg_share *shares, double most)
{
    const char *first = tg_activity_name(names, shares->activity);
    size_t shared = strlen(first);
    for (int64_t covered = 0; (double)covered < most; covered += shares++->time)
        while (strncmp(first, tg_activity_name(names, shares->activity), shared) != 0)
            shared--;
    return shared >= 3 && first[0] != '(' ? tg_format("%.*s*", (int)shared, first) : NULL;
}

static char *name_activity(const struct tg_names *names, uint32_t activity)
{
    const char *name = tg_activity_name(names, activity);
    struct tg_python_frame frame;
    bool has_a_name = tg_is_own_frame(name) && tg_parse_frame(name, &frame) && frame.function[0] != '<';
    return tg_format("%s", has_a_name ? frame.function : name);
}

/* How much work the candidate's ranks and their peers did in its activities (see tg_effort). */
struct efforts {
    double own, others;      /* the mean amount on its ranks, and the largest on any peer */
    bool peers_take_part;    /* the peers have the largest activity too */
    double in_operators;     /* its ranks' extra time in operators, within the largest activity */
    bool has_operators;      /* the largest activity has operators in it */
    bool is_computing_phase; /* the largest activity is a phase in which a training step computes */
    bool shows_work;         /* the trace has operators or kernels, so time without any is a stall */
};

static struct efforts compare_efforts(const struct tg_activity_table *table, const struct tg_shares *shares,
                                      const double *weights)
{
    double *of_rank = tg_allocate((size_t)table->trace->world_size, sizeof *of_rank), all = 0;
    for (size_t cell = 0; cell < table->cells.count; cell++)
        of_rank[tg_rank_of(&table->periods, cell)] += weights[cell];
    for (int rank = 0; rank < table->trace->world_size; rank++)
        all += fmax(of_rank[rank], 0);
    struct efforts efforts = {0};
    for (int rank = 0; rank < table->trace->world_size; rank++) {
        double amount = 0;
        for (size_t i = 0; of_rank[rank] != 0 && i < shares->count; i++) {
            struct tg_effort effort = tg_usage_of(table, rank, shares->items[i].activity).effort;
            amount += effort.amount;
            efforts.shows_work |= effort.operators > 0;
        }
        /* An operator's time includes any wait inside it and the activity's does not, so the smaller
         * counts. */
        struct tg_usage largest = tg_usage_of(table, rank, shares->items->activity);
        efforts.in_operators +=
            of_rank[rank] / all * (double)TG_MIN(largest.effort.operators, largest.exposed);
        efforts.has_operators |= of_rank[rank] != 0 && largest.effort.operators > 0;
        efforts.is_computing_phase |= largest.effort.is_computing_phase;
        efforts.peers_take_part |=
            of_rank[rank] < 0 && tg_takes_part_in(table, rank, shares->items->activity);
        efforts.own += fmax(of_rank[rank], 0) / all * amount;
        efforts.others = of_rank[rank] < 0 ? fmax(efforts.others, amount) : efforts.others;
        efforts.shows_work |=
            of_rank[rank] > 0 && table->ranks[rank].device != TG_NONE && !table->ranks[rank].lacks_gpu_work;
    }
    free(of_rank);
    return efforts;
}

static enum tg_cause_kind kind_of(const struct tg_finding *finding, const struct tg_candidate *candidate,
                                  struct efforts efforts, const struct tg_parameters *parameters)
{
    enum tg_time_class time_class = tg_subject_class(candidate->subject);
    /* A kernel that the peers lack is work, but a range that they lack may be anything. */
    bool has_more = efforts.peers_take_part
                        ? efforts.others > 0 && efforts.own > parameters->more_work * efforts.others
                        : time_class == TG_GPU_WORK;
    if (candidate->scope == TG_SCOPE_STAGE)
        return TG_KIND_MORE_WORK;
    if (candidate->scope == TG_SCOPE_MOVING || candidate->subject == TG_BEFORE_WINDOW ||
        finding->shares->activity == TG_UNRECORDED_WORK || candidate->is_rebalanced)
        return TG_KIND_UNKNOWN;
    if (time_class == TG_TRANSFER)
        return has_more && candidate->link.from == TG_NONE ? TG_KIND_MORE_WORK : TG_KIND_SLOW_TRANSFER;
    if (has_more)
        return TG_KIND_MORE_WORK;
    if (candidate->scope == TG_SCOPE_GRADED)
        return TG_KIND_UNKNOWN;
    if (time_class == TG_GPU_WORK)
        return TG_KIND_SLOW_GPU;
    return efforts.shows_work && !finding->may_be_computing ? TG_KIND_HOST_STALL : TG_KIND_UNKNOWN;
}

void tg_describe_cause(struct tg_finding *finding, const struct tg_candidate *candidate,
                       const struct tg_activity_table *table, const struct tg_peers *peers,
                       const struct tg_parameters *parameters)
{
    double *weights = tg_weigh_cells(candidate, table, peers), total = 0;
    struct tg_shares shares = {0};
    split_by_activity(&shares, candidate, table, weights);
    for (size_t i = 0; i < shares.count; i++)
        total += (double)shares.items[i].time;
    for (size_t i = 0;
         i < TG_MIN(shares.count, TG_MAX_SHARES) && (i == 0 || 20 * (double)shares.items[i].time >= total);
         i++)
        finding->shares[finding->share_count++] = (struct tg_share){
            shares.items[i].activity, llround((double)finding->delay * (double)shares.items[i].time / total)};

    if ((double)shares.items->time < parameters->comparable * total)
        finding->cause = name_family(&table->names, shares.items, parameters->explains * total);
    finding->names_one_activity = !finding->cause;
    if (finding->names_one_activity)
        finding->cause = name_activity(&table->names, shares.items->activity);
    struct efforts efforts = compare_efforts(table, &shares, weights);
    bool is_in_operators =
        tg_is_diffuse(candidate->scope)
            ? efforts.has_operators
            : 2 * efforts.in_operators >= (double)candidate->worst_total * (double)shares.items->time / total;
    finding->may_be_computing = is_in_operators || shares.items->activity == TG_NO_ANNOTATION ||
                                (efforts.is_computing_phase && !efforts.shows_work);
    finding->kind = kind_of(finding, candidate, efforts, parameters);
    finding->is_balanced =
        finding->kind == TG_KIND_MORE_WORK && tg_subject_class(candidate->subject) != TG_TRANSFER;
    free(shares.items);
    free(weights);
}
