#include "analysis/verdict/stragglers.h"

#include "analysis/verdict/findings.h"
#include "analysis/verdict/joining.h"
#include "analysis/verdict/overview.h"
#include "analysis/verdict/sections.h"
#include "work/progress.h"

#define DEFAULT_MEMORY ((int64_t)1500 << 20)

/* Time in communication with a rank that was not recorded may be time spent waiting for it. */
static bool may_await_the_unrecorded(const struct tg_stragglers *result)
{
    double all = 0, communicating = 0;
    for (const struct tg_rank_waits *rank = result->ranks.items;
         rank < result->ranks.items + result->ranks.count; rank++) {
        communicating += (double)(rank->time[TG_TRANSFER] + rank->time[TG_UNCLEAR]);
        for (int time_class = 0; time_class < TG_TIME_CLASS_COUNT; time_class++)
            all += (double)rank->time[time_class];
    }
    return result->ranks.count < (size_t)result->trace->world_size && communicating > all / 10;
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
        if (trace->ranks[result->ranks.items[i].rank].clock_error == TG_NONE &&
            result->graph.first_actor[result->ranks.items[i].rank] <
                result->graph.first_actor[result->ranks.items[i].rank + 1])
            return "the ranks' clocks were never measured against each other";
    if (!result->reason && result->findings.count == 0 && may_await_the_unrecorded(result))
        return "none of these ranks holds up the others, but they may be waiting for one that is left out";
    return result->reason;
}

static void free_findings(struct tg_stragglers *result)
{
    while (result->findings.count > 0)
        tg_finding_free(&result->findings.items[--result->findings.count]);
}

bool tg_read_evidence(struct tg_stragglers *result, const struct tg_trace *trace,
                      const struct tg_selection *selection)
{
    result->trace = trace;
    if (!tg_match_trace(&result->matching, trace, selection) ||
        !tg_job_graph_build(&result->graph, trace, selection, &result->matching, &result->names))
        return false;
    tg_periods_build(&result->periods, &result->graph);
    return true;
}

static bool judge_at_once(struct tg_stragglers *result, const struct tg_trace *trace,
                          const struct tg_selection *selection)
{
    if (!tg_read_evidence(result, trace, selection))
        return false;
    struct tg_stages stages;
    struct tg_blame blame;
    result->matched = result->matching.matched;
    result->unmatched = result->matching.unmatched;
    result->violations = result->graph.violations;
    result->step_count = result->periods.are_steps ? result->periods.count - 1 : 0;
    tg_find_stages(&stages, &result->graph);
    tg_blame_waits(&blame, &result->graph, &result->periods);
    tg_judge(result, &stages, &blame);
    tg_add_overview(result, selection, &stages, &blame);
    result->reason = why_unknown(result, trace);
    if (result->reason) {
        result->verdict = TG_VERDICT_UNKNOWN;
        result->gain_of_all = 0;
        free_findings(result);
    }
    tg_stages_free(&stages);
    tg_blame_free(&blame);
    return true;
}

static bool judge_in_sections(struct tg_stragglers *whole, const struct tg_trace *trace,
                              const struct tg_sections *sections)
{
    whole->trace = trace;
    whole->periods = (struct tg_periods){trace->world_size, sections->are_steps};
    const char *reason = NULL;
    size_t unknown = 0;
    double longest = -1;
    bool read = true;
    tg_progress_stage("finding stragglers", (int64_t)sections->selections.count);
    for (size_t i = 0; read && i < sections->selections.count; i++) {
        struct tg_stragglers section = {.names = whole->names};
        read = judge_at_once(&section, trace, &sections->selections.items[i]);
        whole->names = section.names;
        section.names = (struct tg_names){0};
        double length = read ? tg_mean_length(&section.periods, tg_longest_period(&section.periods)) : -1;
        if (length > longest) {
            longest = length;
            whole->worst_section = sections->selections.items[i];
            whole->periods_before_worst = TG_MAX(whole->periods.count, 1) - 1;
        }
        unknown += section.reason != NULL;
        reason = section.reason ? section.reason : reason;
        if (read)
            tg_join_section(whole, &section);
        tg_stragglers_free(&section);
        tg_progress_add(1);
    }
    tg_finish_joining(whole);
    if (whole->findings.count == 0 && 2 * unknown > sections->selections.count) {
        whole->verdict = TG_VERDICT_UNKNOWN;
        whole->reason = reason;
    }
    return read;
}

bool tg_find_stragglers(struct tg_stragglers *result, const struct tg_trace *trace,
                        const struct tg_selection *selection, int64_t memory)
{
    struct tg_sections sections =
        tg_cut_into_sections(trace, selection, memory > 0 ? memory : DEFAULT_MEMORY);
    result->section_count = sections.selections.count;
    bool read = result->section_count == 1 ? judge_at_once(result, trace, selection)
                                           : judge_in_sections(result, trace, &sections);
    free(sections.selections.items);
    return read;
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
    tg_names_free(&result->names);
}

int tg_largest_share_first(const void *left, const void *right)
{
    const struct tg_share *a = left, *b = right;
    return a->time != b->time ? TG_ORDER(b->time, a->time) : TG_ORDER(a->activity, b->activity);
}
