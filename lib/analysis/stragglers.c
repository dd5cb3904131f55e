#include "analysis/stragglers.h"

#include "analysis/verdict/findings.h"
#include "analysis/verdict/overview.h"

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
        if (trace->ranks[result->ranks.items[i].rank].clock_error == TG_NONE &&
            result->graph.first_actor[result->ranks.items[i].rank] <
                result->graph.first_actor[result->ranks.items[i].rank + 1])
            return "the ranks' clocks were never measured against each other";
    return result->reason;
}

static void free_findings(struct tg_stragglers *result)
{
    for (; result->findings.count > 0; result->findings.count--) {
        free(TG_LAST(result->findings).ranks.items);
        free(TG_LAST(result->findings).steps.items);
        free(TG_LAST(result->findings).cause);
    }
}

static void analyse(struct tg_stragglers *result, const struct tg_selection *selection)
{
    struct tg_stages stages;
    struct tg_blame blame;
    result->matched = result->matching.matched;
    result->unmatched = result->matching.unmatched;
    tg_periods_build(&result->periods, &result->graph);
    result->step_count = result->periods.are_steps ? result->periods.count - 1 : 0;
    tg_find_stages(&stages, &result->graph);
    tg_blame_waits(&blame, &result->graph, &result->periods);
    tg_judge(result, &stages, &blame);
    tg_add_overview(result, selection, &stages, &blame);
    result->reason = why_unknown(result, result->graph.trace);
    if (result->reason) {
        result->verdict = TG_VERDICT_UNKNOWN;
        result->gain_of_all = 0;
        free_findings(result);
    }
    tg_stages_free(&stages);
    tg_blame_free(&blame);
}

bool tg_find_stragglers(struct tg_stragglers *result, const struct tg_trace *trace,
                        const struct tg_selection *selection)
{
    if (!tg_match_trace(&result->matching, trace, selection) ||
        !tg_job_graph_build(&result->graph, trace, selection, &result->matching))
        return false;
    analyse(result, selection);
    return true;
}

void tg_stragglers_free(struct tg_stragglers *result)
{
    free_findings(result);
    free(result->findings.items);
    free(result->ranks.items);
    free(result->pairs.items);
    free(result->critical_path.items);
    free(result->caused_by_cell);
    tg_periods_free(&result->periods);
    tg_job_graph_free(&result->graph);
    tg_matching_free(&result->matching);
}

int tg_largest_share_first(const void *left, const void *right)
{
    const struct tg_share *a = left, *b = right;
    return a->time != b->time ? TG_ORDER(b->time, a->time) : TG_ORDER(a->activity, b->activity);
}
