/* Finds a trace's verdict.
 *
 *     communication -> periods -> for each section: matching, graph, blame -> table        periods, tabulate
 *     table -> peers -> comparisons -> candidates                                          candidates
 *     for each section: replay with the candidates cured -> findings, bottlenecks          findings
 */
#ifndef TG_ANALYSIS_VERDICT_STRAGGLERS_H
#define TG_ANALYSIS_VERDICT_STRAGGLERS_H

#include "analysis/verdict/sections.h"
#include "analysis/verdict/verdict.h"

/* Zeroed, these are the defaults. Neither changes the result. */
struct tg_resources {
    int64_t memory; /* about the most bytes for a section */
    int threads;
};

/* How long one rank waited for another. */
struct tg_waiting_pair {
    int waiter, late;
    int64_t time;
};

struct tg_stragglers {
    const struct tg_trace *trace;
    struct tg_activity_table table;
    struct tg_peers peers;
    struct tg_sections sections;
    struct tg_verdict verdict;

    /* These are the table's sums, in the order in which they are shown. */
    struct tg_ranks ranks;                               /* the selected ones */
    struct tg_shares critical_path;                      /* the longest first */
    TG_ARRAY(struct tg_waiting_pair) waits;              /* the same, up to as many as the report draws */
    int64_t critical_time, total_wait, unexplained_wait; /* the rest of the wait is some rank's `caused` */
    int64_t typical_length;                              /* of a period */
    size_t step_count;
};

/* Takes a zeroed struct, which needs tg_stragglers_free even after a failure, and must stay where it is. */
bool tg_find_stragglers(struct tg_stragglers *result, const struct tg_trace *trace,
                        const struct tg_selection *selection, struct tg_resources resources);
void tg_stragglers_free(struct tg_stragglers *result);

static inline double tg_share_of_path(const struct tg_stragglers *result, size_t index)
{
    return (double)result->critical_path.items[index].time / (double)result->critical_time;
}

static inline const char *tg_name_of(const struct tg_stragglers *result, uint32_t activity)
{
    return tg_activity_name(&result->table.names, activity);
}

#endif
