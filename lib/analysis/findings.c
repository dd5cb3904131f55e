#include "analysis/findings.h"

#include <math.h>
#include <string.h>

#include "core/clock.h"

/* Somebody is always last. A delay is reported only if it is large, and either lasting or very large. */
static const struct threshold {
    double share_of_period; /* a period is affected if the delay is this much of a typical one */
    int64_t at_least;       /* and longer than this */
    double share_affected;
    size_t fewest_affected;
    double gain;
} steady = {0.03, 0, 0.8, 2, 0.05}, recurring = {0.25, 5 * TG_MILLISECOND, 0.25, 3, 0.1},
  one_off = {0.25, 10 * TG_MILLISECOND, 0, 1, 0.02}, moving = {0.2, 2 * TG_MILLISECOND, 0.8, 3, 0.1};

enum {
    FEWEST_OCCASIONS = 3, /* for a lasting delay, where there are no steps to count */
    ABOVE_NOISE = 4,      /* a lasting delay is this many times that of a typical other rank */
};

/* The judgement of one activity. */
struct inquiry {
    struct tg_stragglers *result;
    const struct tg_periods *periods;
    const char *cause;
    int64_t *excess;
    int64_t noise; /* the lower median of the ranks' total excess */
};

/* The periods in which a delay passed a threshold. */
struct tally {
    TG_ARRAY(int64_t) delays;
    struct tg_finding finding;
    size_t periods;
    double total;
};

static struct inquiry open_inquiry(struct tg_stragglers *result, const struct tg_periods *periods,
                                   uint32_t activity, const char *cause)
{
    struct inquiry inquiry = {result, periods, cause, tg_periods_excess(periods, activity), 0};
    int64_t *totals = tg_allocate(result->ranks.count, sizeof *totals);
    for (size_t i = 0; i < result->ranks.count; i++)
        for (size_t period = 0; period < periods->keys.count; period++)
            totals[i] += inquiry.excess[tg_period_cell(periods, period, result->ranks.items[i].rank)];
    tg_sort(totals, result->ranks.count, sizeof *totals, tg_compare_int64);
    inquiry.noise = totals[(TG_MAX(result->ranks.count, 1) - 1) / 2];
    free(totals);
    return inquiry;
}

static double gain_of(const struct tg_periods *periods, double cost)
{
    return fmin(cost / TG_MAX(periods->rank_count - 1, 1) / (double)TG_MAX(periods->wall_time, 1), 1);
}

static bool count_delay(struct tally *tally, const struct tg_periods *periods, size_t period, int64_t delay,
                        const struct threshold *threshold)
{
    tally->periods++;
    if (delay <= threshold->at_least ||
        (double)delay < threshold->share_of_period * (double)periods->typical_length)
        return false;
    TG_APPEND(tally->delays, delay);
    tally->total += (double)delay;
    if (periods->are_steps && !tg_period_is_setup(periods, period))
        TG_APPEND(tally->finding.steps, periods->keys.items[period]);
    return true;
}

/* Adds the tally's finding if it is plausible and passes the threshold. Frees the tally. */
static bool conclude(const struct inquiry *inquiry, struct tally *tally, bool plausible,
                     const struct tg_charge *charge, const struct threshold *threshold)
{
    const struct tg_periods *periods = inquiry->periods;
    struct tg_finding finding = tally->finding;
    size_t affected = tally->delays.count;
    finding.persistent = threshold != &one_off;
    finding.cost = llround(charge->cost);
    /* Curing it cannot save more time than it took. */
    finding.gain = fmin(gain_of(periods, charge->cost), tally->total / (double)TG_MAX(periods->wall_time, 1));
    finding.delay =
        periods->are_steps
            ? tg_median(tally->delays.items, affected)
            : llround(tally->total / (double)(finding.persistent ? TG_MAX(charge->occasions, 1) : 1));
    free(tally->delays.items);
    if (!plausible || finding.gain < threshold->gain || affected < threshold->fewest_affected ||
        (double)affected < threshold->share_affected * (double)tally->periods) {
        free(finding.ranks.items);
        free(finding.steps.items);
        return false;
    }
    finding.cause =
        memcpy(tg_allocate(strlen(inquiry->cause) + 1, 1), inquiry->cause, strlen(inquiry->cause));
    TG_APPEND(inquiry->result->findings, finding);
    return true;
}

static bool judge_rank(const struct inquiry *inquiry, const struct tg_charge *charge,
                       const struct threshold *threshold)
{
    const struct tg_periods *periods = inquiry->periods;
    struct tally tally = {0};
    TG_APPEND(tally.finding.ranks, charge->rank);
    for (size_t period = 0; period < periods->keys.count; period++) {
        size_t cell = tg_period_cell(periods, period, charge->rank);
        if (periods->recorded[cell] > 0 && (threshold == &one_off || !tg_period_is_setup(periods, period)))
            count_delay(&tally, periods, period, inquiry->excess[cell], threshold);
    }
    bool lasting = tally.total > ABOVE_NOISE * (double)inquiry->noise &&
                   (periods->are_steps || charge->occasions >= FEWEST_OCCASIONS);
    return conclude(inquiry, &tally, threshold == &one_off || lasting, charge, threshold);
}

static bool judge_lasting(const struct inquiry *inquiry, const struct tg_charge *charge)
{
    return judge_rank(inquiry, charge, &steady) || judge_rank(inquiry, charge, &recurring);
}

/* In most periods some rank is slow here, but not the same one. */
static bool judge_moving(const struct inquiry *inquiry, const struct tg_charge *total)
{
    const struct tg_periods *periods = inquiry->periods;
    struct tally tally = {0};
    size_t *times_slowest = tg_allocate((size_t)periods->world_size, sizeof *times_slowest), most_times = 0;
    for (size_t period = 0; period < periods->keys.count; period++) {
        const int64_t *excess = &inquiry->excess[tg_period_cell(periods, period, 0)];
        int slowest = 0;
        for (int rank = 1; rank < periods->world_size; rank++)
            slowest = excess[rank] > excess[slowest] ? rank : slowest;
        if (!tg_period_is_setup(periods, period) &&
            count_delay(&tally, periods, period, excess[slowest], &moving))
            times_slowest[slowest]++;
    }
    for (int rank = 0; rank < periods->world_size; rank++) {
        most_times = TG_MAX(most_times, times_slowest[rank]);
        if (times_slowest[rank] > 0)
            TG_APPEND(tally.finding.ranks, rank);
    }
    free(times_slowest);
    return conclude(inquiry, &tally, 3 * most_times <= 2 * tally.delays.count, total, &moving);
}

static struct tg_charge total_of(const struct tg_charge *charges, size_t count)
{
    struct tg_charge total = {.rank = charges->rank};
    for (size_t i = 0; i < count; i++) {
        total.cost += charges[i].cost;
        total.occasions += charges[i].occasions;
    }
    return total;
}

/* Takes the charges of one activity. */
static void judge_activity(struct tg_stragglers *result, const struct tg_periods *periods,
                           const struct tg_charge *charges, size_t count)
{
    struct tg_charge total = total_of(charges, count);
    if (charges->activity == TG_BEFORE_WINDOW || gain_of(periods, total.cost) < one_off.gain)
        return;
    struct inquiry inquiry = open_inquiry(result, periods, charges->activity,
                                          tg_activity_name(periods->timelines, charges->activity));
    bool *found = tg_allocate(count, sizeof *found), any_steady = false;
    for (size_t i = 0; i < count; i++) {
        found[i] = judge_rank(&inquiry, &charges[i], &steady);
        any_steady |= found[i];
    }
    if (any_steady || !judge_moving(&inquiry, &total))
        for (size_t i = 0; i < count; i++)
            if (!found[i] && !judge_rank(&inquiry, &charges[i], &recurring))
                judge_rank(&inquiry, &charges[i], &one_off);
    free(found);
    free(inquiry.excess);
}

/* The activity in which the rank is furthest above the others' mean, if that is by at least this much. */
static uint32_t most_excessive(const struct tg_periods *periods, int rank, double at_least,
                               uint32_t otherwise)
{
    const struct tg_timelines *timelines = periods->timelines;
    size_t count = timelines->names.offsets.count + TG_FIRST_NAMED_ACTIVITY;
    double *excess = tg_allocate(count, sizeof *excess);
    for (size_t thread = 0; thread < timelines->count; thread++) {
        double weight = periods->matching->threads.items[thread].rank == rank
                            ? 1
                            : -1.0 / TG_MAX(periods->rank_count - 1, 1);
        for (size_t i = 0; i < timelines->threads[thread].pieces.count; i++) {
            const struct tg_piece *piece = &timelines->threads[thread].pieces.items[i];
            excess[piece->activity] += weight * (double)(piece->end - piece->begin);
        }
    }
    for (uint32_t activity = 0; activity < count; activity++) {
        if (activity != TG_WAITING && activity != TG_BLAMELESS && excess[activity] >= at_least) {
            at_least = excess[activity];
            otherwise = activity;
        }
    }
    free(excess);
    return otherwise;
}

/* "layer*" if the costliest names, which make up most of the total, begin alike. */
static void name_family(const struct tg_timelines *timelines, const struct tg_charge *charges, double total,
                        char *text, size_t size)
{
    const char *first = tg_activity_name(timelines, charges->activity);
    size_t shared = TG_MIN(strlen(first), size - 2);
    for (double covered = 0; covered < 0.8 * total; charges++) {
        const char *name = tg_activity_name(timelines, charges->activity);
        while (strncmp(first, name, shared) != 0)
            shared--;
        covered += charges->cost;
    }
    if (shared >= 3 && first[0] != '(')
        memcpy(mempcpy(text, first, shared), "*", 2);
    else
        tg_copy_text(text, size, "(several ranges)");
}

static double cost_found(const struct tg_stragglers *result, int rank)
{
    double cost = 0;
    for (const struct tg_finding *finding = result->findings.items;
         finding && finding < result->findings.items + result->findings.count; finding++)
        for (size_t i = 0; i < finding->ranks.count; i++)
            cost += finding->ranks.items[i] == rank ? (double)finding->cost : 0;
    return cost;
}

/* Takes the charges of one rank, the costliest first. Finds what no single name shows: a delay that is spread
 * over many, or that comes at the end of a step and is paid for in the next window. */
static void judge_whole_rank(struct tg_stragglers *result, const struct tg_periods *periods,
                             const struct tg_charge *charges, size_t count)
{
    struct tg_charge total = total_of(charges, count);
    if (gain_of(periods, total.cost) < recurring.gain || 2 * cost_found(result, total.rank) >= total.cost)
        return;
    char family[64];
    name_family(periods->timelines, charges, total.cost, family, sizeof family);
    uint32_t activity = TG_ANY_WORK;
    if (2 * charges->cost >= total.cost && charges->activity == TG_BEFORE_WINDOW)
        activity = most_excessive(periods, total.rank, total.cost / TG_MAX(periods->rank_count - 1, 1) / 2,
                                  TG_BEFORE_WINDOW);
    else if (2 * charges->cost >= total.cost)
        return; /* that name has been judged */
    /* No one name is the main cause of an arrival here, so count each period as an occasion. */
    total.occasions = TG_MAX(total.occasions, (int64_t)periods->keys.count);
    struct inquiry inquiry =
        open_inquiry(result, periods, activity,
                     activity == TG_ANY_WORK ? family : tg_activity_name(periods->timelines, activity));
    judge_lasting(&inquiry, &total);
    free(inquiry.excess);
}

static int by_activity(const void *left, const void *right)
{
    const struct tg_charge *a = left, *b = right;
    return a->activity != b->activity ? TG_ORDER(a->activity, b->activity) : TG_ORDER(a->rank, b->rank);
}

static int by_rank_and_cost(const void *left, const void *right)
{
    const struct tg_charge *a = left, *b = right;
    return a->rank != b->rank ? TG_ORDER(a->rank, b->rank) : TG_ORDER(b->cost, a->cost);
}

static int costliest_first(const void *left, const void *right)
{
    return TG_ORDER(((const struct tg_finding *)right)->cost, ((const struct tg_finding *)left)->cost);
}

void tg_judge_charges(struct tg_stragglers *result, const struct tg_periods *periods,
                      struct tg_charges *charges)
{
    TG_SORT(*charges, by_activity);
    for (size_t first = 0, end = 0; first < charges->count; first = end) {
        while (end < charges->count && charges->items[end].activity == charges->items[first].activity)
            end++;
        judge_activity(result, periods, charges->items + first, end - first);
    }
    TG_SORT(*charges, by_rank_and_cost);
    for (size_t first = 0, end = 0; first < charges->count; first = end) {
        while (end < charges->count && charges->items[end].rank == charges->items[first].rank)
            end++;
        judge_whole_rank(result, periods, charges->items + first, end - first);
    }
    TG_SORT(result->findings, costliest_first);
    if (result->findings.count > 0)
        result->verdict =
            result->findings.items[0].ranks.count > 1 ? TG_VERDICT_IMBALANCE : TG_VERDICT_STRAGGLER;
}
