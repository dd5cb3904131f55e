/* The entry point of the verdict: it finds which ranks slow a job, where, and what a fix would gain. Start
 * reading here. The work has three passes:
 *
 *     1. Read the communication, and divide the run into periods.                     periods.h
 *        Without steps, also find the main loop.                                   main_loop.h, rounds.h
 *        With steps, infer the barriers of a controller that is not traced.        controller.h
 *     2. For each section of the trace:                                            sections.h
 *          match operations across ranks and build the dependency graph;           ../matching.h, ../graph/
 *          charge each wait to the rank and activity that caused it;               blame.h
 *          add times and charges to one table of activity by period by rank.       table.h, tabulate.h
 *        From the table alone:
 *          decide which ranks can be compared with each other;                     peers.h
 *          find the extra time that stands out from the noise: the candidates.     detection.h
 *     3. Replay each section without each candidate's extra time, and keep the     what_if.h, findings.h
 *        candidates that slow the job enough: the findings.
 *        Say by what mechanism, and in which function, each comes about.           why/explain.h
 *        Then add what slows all ranks, and what the trace cannot show.            bottlenecks.h,
 *                                                                                  blind_spots.h
 *
 * The step summaries of a monitored run have no graph. They fill the same table, and the rest is as above.
 *                                                                                  summed/sums.h
 *
 * The caller owns the result, which borrows the trace. lib/report turns it into text, JSON or HTML.
 * docs/method.md explains the method to users. */
#ifndef TG_ANALYSIS_VERDICT_STRAGGLERS_H
#define TG_ANALYSIS_VERDICT_STRAGGLERS_H

#include "analysis/notices.h"
#include "analysis/verdict/sections.h"
#include "analysis/verdict/verdict.h"

/* These limit what the analysis uses, and do not change its result, except that step summaries are merged to
 * fit. Zero chooses the default. */
struct tg_resources {
    int64_t memory; /* the approximate limit for one section, in bytes */
    int threads;
};

/* How long one rank waited for another. */
struct tg_waiting_pair {
    int waiter, late;
    int64_t time;
};

struct tg_stragglers {
    const struct tg_trace *trace;
    struct tg_folding folding;
    struct tg_activity_table table;
    struct tg_peers peers;
    struct tg_sections sections;
    struct tg_verdict verdict;
    struct tg_notices notices;

    /* The rest are sums from the table, sorted as the reports show them. */
    struct tg_ranks ranks;                  /* the selected ranks */
    struct tg_shares critical_path;         /* time on it by activity, the longest first */
    TG_ARRAY(struct tg_waiting_pair) waits; /* the longest first, as many as the report draws */
    /* The part of `total_wait` that is not unexplained is the sum of the ranks' `caused`. */
    int64_t critical_time, total_wait, unexplained_wait;
    int64_t typical_length; /* of a period */
    size_t step_count;
    bool is_of_steps_only;   /* see training_steps.h */
    char *why_not_summaries; /* why those gave no verdict, so that the windows were judged; or NULL */
    /* by part: whether the selection holds the program's start or end. Otherwise what lies before or after
     * the main loop need not be set-up or wrap-up. */
    bool is_whole[TG_RUN_PART_COUNT];
};

/* Takes a zeroed struct, which needs tg_stragglers_free even after a failure. The struct points into itself,
 * so it must not be moved afterwards. Unless windows are chosen, it judges the trace's step summaries; and
 * its events if it has none, or if those give no verdict. */
bool tg_find_stragglers(struct tg_stragglers *result, const struct tg_trace *trace,
                        const struct tg_selection *chosen, struct tg_resources resources);

/* These do the same on one basis alone. If no summary is selected, the first leaves the struct zeroed. */
bool tg_judge_summaries(struct tg_stragglers *result, const struct tg_trace *trace,
                        const struct tg_selection *chosen, struct tg_resources resources);
bool tg_judge_events(struct tg_stragglers *result, const struct tg_trace *trace,
                     const struct tg_selection *chosen, struct tg_resources resources);
void tg_stragglers_free(struct tg_stragglers *result);

/* Returns the share of the critical path that `critical_path.items[index]` takes. */
static inline double tg_share_of_path(const struct tg_stragglers *result, size_t index)
{
    return (double)result->critical_path.items[index].time / (double)result->critical_time;
}

static inline const char *tg_name_of(const struct tg_stragglers *result, uint32_t activity)
{
    return tg_activity_name(&result->table.names, activity);
}

#endif
