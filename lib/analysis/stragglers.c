#include "analysis/stragglers.h"

#include <math.h>
#include <string.h>

#include "analysis/blame.h"
#include "analysis/periods.h"
#include "core/clock.h"

/* Somebody is always last. A delay is reported only if it is large, and either lasting or very large. */
static const struct threshold {
    double share_of_period;
    int64_t at_least;
    double gain;
} persistent = {0.03, 0, 0.05}, one_off = {0.25, 10 * TG_MILLISECOND, 0.02},
  moving = {0.2, 2 * TG_MILLISECOND, 0.1};

enum {
    FEWEST_OCCASIONS = 3
}; /* for a lasting delay, where there are no steps to count */

/* The judgement of one activity. */
struct inquiry {
    struct tg_stragglers *result;
    const struct tg_periods *periods;
    const char *cause;
    const int64_t *excess;
};

/* The periods in which a delay passed a threshold. */
struct tally {
    TG_ARRAY(int64_t) delays;
    struct tg_finding finding;
    size_t periods;
    double total;
};

static double gain_of(const struct tg_periods *periods, double cost)
{
    return fmin(cost / TG_MAX(periods->rank_count - 1, 1) / (double)TG_MAX(periods->wall_time, 1), 1);
}

static bool is_setup(const struct tg_periods *periods, size_t period)
{
    return periods->are_steps && periods->keys.items[period] == TG_NONE;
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
    if (periods->are_steps && !is_setup(periods, period))
        TG_APPEND(tally->finding.steps, periods->keys.items[period]);
    return true;
}

static bool is_lasting(const struct tally *tally, size_t fewest)
{
    return tally->delays.count >= fewest && 3 * tally->delays.count >= 2 * tally->periods;
}

/* Adds the tally's finding if it is wanted and large enough. Frees the tally. */
static bool conclude(const struct inquiry *inquiry, struct tally *tally, bool wanted,
                     const struct tg_charge *charge, const struct threshold *threshold)
{
    const struct tg_periods *periods = inquiry->periods;
    struct tg_finding finding = tally->finding;
    finding.persistent = threshold != &one_off;
    finding.cost = llround(charge->cost);
    /* Curing it cannot save more time than it took. */
    finding.gain = fmin(gain_of(periods, charge->cost), tally->total / (double)TG_MAX(periods->wall_time, 1));
    finding.delay =
        periods->are_steps
            ? tg_median(tally->delays.items, tally->delays.count)
            : llround(tally->total / (double)(finding.persistent ? TG_MAX(charge->occasions, 1) : 1));
    free(tally->delays.items);
    if (!wanted || finding.gain < threshold->gain) {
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
        if (periods->recorded[cell] > 0 && (threshold == &one_off || !is_setup(periods, period)))
            count_delay(&tally, periods, period, inquiry->excess[cell], threshold);
    }
    bool lasting = is_lasting(&tally, 2) && (periods->are_steps || charge->occasions >= FEWEST_OCCASIONS);
    return conclude(inquiry, &tally, threshold == &one_off || lasting, charge, threshold);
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
        if (!is_setup(periods, period) && count_delay(&tally, periods, period, excess[slowest], &moving))
            times_slowest[slowest]++;
    }
    for (int rank = 0; rank < periods->world_size; rank++) {
        most_times = TG_MAX(most_times, times_slowest[rank]);
        if (times_slowest[rank] > 0)
            TG_APPEND(tally.finding.ranks, rank);
    }
    free(times_slowest);
    return conclude(inquiry, &tally, is_lasting(&tally, 3) && 3 * most_times <= 2 * tally.delays.count, total,
                    &moving);
}

/* Takes the charges of one activity. */
static void judge_activity(struct tg_stragglers *result, const struct tg_periods *periods,
                           const struct tg_charge *charges, size_t count)
{
    struct tg_charge total = {0};
    for (size_t i = 0; i < count; i++) {
        total.cost += charges[i].cost;
        total.occasions += charges[i].occasions;
    }
    if (gain_of(periods, total.cost) < one_off.gain)
        return;
    int64_t *excess = tg_periods_excess(periods, charges->activity);
    struct inquiry inquiry = {result, periods, tg_activity_name(periods->timelines, charges->activity),
                              excess};
    bool *lasts = tg_allocate(count, sizeof *lasts), any_lasts = false;
    for (size_t i = 0; i < count; i++) {
        lasts[i] = judge_rank(&inquiry, &charges[i], &persistent);
        any_lasts |= lasts[i];
    }
    if (any_lasts || !judge_moving(&inquiry, &total))
        for (size_t i = 0; i < count; i++)
            if (!lasts[i])
                judge_rank(&inquiry, &charges[i], &one_off);
    free(lasts);
    free(excess);
}

static int by_activity(const void *left, const void *right)
{
    const struct tg_charge *a = left, *b = right;
    return a->activity != b->activity ? TG_ORDER(a->activity, b->activity) : TG_ORDER(a->rank, b->rank);
}

static int costliest_first(const void *left, const void *right)
{
    return TG_ORDER(((const struct tg_finding *)right)->cost, ((const struct tg_finding *)left)->cost);
}

static void judge(struct tg_stragglers *result, const struct tg_periods *periods, struct tg_charges *charges)
{
    TG_SORT(*charges, by_activity);
    for (size_t first = 0, end = 0; first < charges->count; first = end) {
        while (end < charges->count && charges->items[end].activity == charges->items[first].activity)
            end++;
        judge_activity(result, periods, charges->items + first, end - first);
    }
    TG_SORT(result->findings, costliest_first);
    if (result->findings.count > 0)
        result->verdict =
            result->findings.items[0].ranks.count > 1 ? TG_VERDICT_IMBALANCE : TG_VERDICT_STRAGGLER;
}

static void sum_by_rank(struct tg_stragglers *result, const struct tg_trace *trace,
                        const struct tg_selection *selection, const struct tg_waits *waits,
                        const struct tg_charges *charges)
{
    struct tg_rank_waits *all = tg_allocate((size_t)trace->world_size, sizeof *all);
    for (size_t i = 0; i < waits->count; i++)
        all[waits->items[i].waiter->rank].waited += waits->items[i].end - waits->items[i].begin;
    for (size_t i = 0; i < charges->count; i++)
        all[charges->items[i].rank].caused += llround(charges->items[i].cost);
    for (int rank = 0; rank < trace->world_size; rank++)
        if (tg_selects_rank(trace, selection, rank))
            TG_APPEND(result->ranks, (struct tg_rank_waits){rank, all[rank].waited, all[rank].caused});
    free(all);
}

static const char *why_unknown(const struct tg_stragglers *result, const struct tg_trace *trace)
{
    if (result->ranks.count < 2)
        return "fewer than two ranks were recorded";
    if (result->matched + result->unmatched == 0)
        return "no collective or message was recorded";
    if (result->matched == 0 || (result->findings.count == 0 && result->matched < result->unmatched))
        return "most collectives and messages lack their other side; record the same steps on the ranks that "
               "talk to each other";
    for (size_t i = 0; i < result->ranks.count; i++)
        if (trace->ranks[result->ranks.items[i].rank].clock_error == TG_NONE)
            return "the ranks' clocks were never measured against each other";
    return NULL;
}

static void free_findings(struct tg_stragglers *result)
{
    for (; result->findings.count > 0; result->findings.count--) {
        free(TG_LAST(result->findings).ranks.items);
        free(TG_LAST(result->findings).steps.items);
        free(TG_LAST(result->findings).cause);
    }
}

static void analyse(struct tg_stragglers *result, const struct tg_trace *trace,
                    const struct tg_selection *selection, const struct tg_matching *matching,
                    const struct tg_waits *waits, const struct tg_timelines *timelines)
{
    struct tg_charges charges = {0};
    struct tg_periods periods;
    tg_charge_waits(trace, matching, waits, timelines, &charges);
    tg_periods_build(&periods, trace->world_size, matching, timelines);
    result->matched = matching->matched;
    result->unmatched = matching->unmatched;
    result->wall_time = periods.wall_time;
    result->step_count = periods.are_steps ? periods.keys.count - is_setup(&periods, 0) : 0;
    sum_by_rank(result, trace, selection, waits, &charges);
    judge(result, &periods, &charges);
    result->reason = why_unknown(result, trace);
    if (result->reason) {
        result->verdict = TG_VERDICT_UNKNOWN;
        free_findings(result);
    }
    tg_periods_free(&periods);
    free(charges.items);
}

bool tg_find_stragglers(struct tg_stragglers *result, const struct tg_trace *trace,
                        const struct tg_selection *selection)
{
    struct tg_matching matching = {0};
    struct tg_waits waits = {0};
    struct tg_timelines timelines = {0};
    bool read = tg_match_trace(&matching, trace, selection);
    if (read)
        tg_find_waits(&matching, &waits);
    read = read && tg_build_timelines(&timelines, trace, selection, &matching, &waits);
    if (read)
        analyse(result, trace, selection, &matching, &waits, &timelines);
    tg_timelines_free(&timelines);
    free(waits.items);
    tg_matching_free(&matching);
    return read;
}

void tg_stragglers_free(struct tg_stragglers *result)
{
    free_findings(result);
    free(result->findings.items);
    free(result->ranks.items);
}
