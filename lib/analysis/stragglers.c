#include "analysis/stragglers.h"

#include <math.h>

#include "analysis/findings.h"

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
    result->step_count = periods.are_steps ? periods.keys.count - tg_period_is_setup(&periods, 0) : 0;
    sum_by_rank(result, trace, selection, waits, &charges);
    tg_judge_charges(result, &periods, &charges);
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
