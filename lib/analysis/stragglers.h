/* Which rank slows the job, where, and at what cost. docs/stragglers.md gives the method and its thresholds.
 */
#ifndef TG_ANALYSIS_STRAGGLERS_H
#define TG_ANALYSIS_STRAGGLERS_H

#include "store/cursor.h"

enum tg_verdict {
    TG_VERDICT_NONE,
    TG_VERDICT_STRAGGLER,
    TG_VERDICT_IMBALANCE,
    TG_VERDICT_UNKNOWN,
};

struct tg_finding {
    TG_ARRAY(int) ranks; /* more than one for a delay that moves between them */
    TG_ARRAY(int64_t) steps;
    char *cause;
    bool persistent;
    int64_t delay; /* in each affected step; in a trace without steps, each time it happens */
    int64_t cost;
    double gain;
};

struct tg_rank_waits {
    int rank;
    int64_t waited, caused;
};

struct tg_stragglers {
    enum tg_verdict verdict;
    const char *reason; /* for an unknown verdict */
    int64_t matched, unmatched;
    int64_t wall_time;
    size_t step_count;
    TG_ARRAY(struct tg_finding) findings; /* the costliest first */
    TG_ARRAY(struct tg_rank_waits) ranks;
};

/* Takes a zeroed struct, which needs tg_stragglers_free even after a failure. */
bool tg_find_stragglers(struct tg_stragglers *result, const struct tg_trace *trace,
                        const struct tg_selection *selection);

void tg_stragglers_free(struct tg_stragglers *result);

#endif
