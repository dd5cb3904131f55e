/* Which rank slows the job, where, and at what cost. docs/stragglers.md gives the method and its thresholds.
 */
#ifndef TG_ANALYSIS_VERDICT_STRAGGLERS_H
#define TG_ANALYSIS_VERDICT_STRAGGLERS_H

#include "analysis/verdict/periods.h"

enum tg_verdict {
    TG_VERDICT_NONE,
    TG_VERDICT_STRAGGLER,
    TG_VERDICT_IMBALANCE,
    TG_VERDICT_UNKNOWN,
};

enum tg_scope {
    TG_SCOPE_RANKS,
    TG_SCOPE_HOST,   /* every rank of one host */
    TG_SCOPE_STAGE,  /* every rank of one pipeline stage */
    TG_SCOPE_MOVING, /* one of the ranks, and not always the same */
};

enum tg_cause_kind {
    TG_KIND_UNKNOWN,
    TG_KIND_SLOW_GPU,
    TG_KIND_MORE_WORK,
    TG_KIND_HOST_STALL,
    TG_KIND_SLOW_TRANSFER,
};

enum {
    TG_MOST_PARTS = 5
};

struct tg_share {
    uint32_t activity;
    int64_t time;
};

/* For qsort. */
int tg_largest_share_first(const void *left, const void *right);

struct tg_finding {
    TG_ARRAY(int) ranks;
    TG_ARRAY(int64_t) steps;
    enum tg_scope scope;
    enum tg_cause_kind kind;
    char *cause;
    struct tg_share parts[TG_MOST_PARTS]; /* of the delay, the largest first */
    size_t part_count;
    bool persistent;
    int64_t delay; /* in each affected step; in a trace without steps, each time it happens */
    int64_t cost;
    double gain;         /* from curing it alone */
    double gain_if_last; /* from curing it once the other findings are */
    double least_gain;   /* that makes it worth telling */
};

struct tg_rank_waits {
    int rank, stage; /* TG_NONE in a job without stages */
    int64_t waited, caused;
    int64_t on_critical_path;
    int64_t time[TG_TIME_CLASS_COUNT]; /* along the rank's own critical path */
};

struct tg_waiting_pair {
    int waiter, awaited;
    int64_t time;
};

struct tg_stragglers {
    const struct tg_trace *trace;
    struct tg_names names; /* of activities */
    enum tg_verdict verdict;
    const char *reason; /* for an unknown verdict */
    int64_t matched, unmatched;
    int64_t violations; /* operations that ended, by the clocks, before a rank that they need had come */
    size_t step_count;
    TG_ARRAY(struct tg_finding) findings; /* the costliest first */
    TG_ARRAY(struct tg_rank_waits) ranks;

    int64_t wall_time, replayed_time;
    double gain_of_all;
    int64_t critical_time;
    int64_t total_wait, unexplained_wait;    /* the rest is some rank's `caused` */
    TG_ARRAY(struct tg_waiting_pair) pairs;  /* the longest first */
    TG_ARRAY(struct tg_share) critical_path; /* the longest first */
    double *caused_by_cell;                  /* by period and rank */

    struct tg_periods periods;

    /* A trace that was judged in several sections keeps no matching and no graph. */
    size_t section_count;
    struct tg_selection worst_section; /* that of the longest period */
    size_t periods_before_worst;       /* those of earlier sections */
    struct tg_matching matching;
    struct tg_job_graph graph;
};

/* Takes a zeroed struct, which needs tg_stragglers_free even after a failure, and must stay where it is.
 * `memory` is about the most bytes to use, or 0 for the default. */
bool tg_find_stragglers(struct tg_stragglers *result, const struct tg_trace *trace,
                        const struct tg_selection *selection, int64_t memory);

/* The same, but it stops once it has the matching, the graph and the periods. */
bool tg_read_evidence(struct tg_stragglers *result, const struct tg_trace *trace,
                      const struct tg_selection *selection);

static inline double tg_share_of_path(const struct tg_stragglers *result, size_t index)
{
    return (double)result->critical_path.items[index].time / (double)result->critical_time;
}

void tg_stragglers_free(struct tg_stragglers *result);

#endif
