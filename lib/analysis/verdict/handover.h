/* What a replay carries from one section to the next: the shifts of the waits that end in the next one's
 * first margin, and of each host thread where the two sections meet. */
#ifndef TG_ANALYSIS_VERDICT_HANDOVER_H
#define TG_ANALYSIS_VERDICT_HANDOVER_H

#include "analysis/graph/replay.h"

/* A location has a place for each of those waits, and then one for itself. */
struct tg_handover_range {
    size_t first, waits;
};

/* Says which shift is in which place. It is the same for every what-if, and has no places when zeroed. */
struct tg_handover {
    struct tg_map location_index; /* by a location's key */
    TG_ARRAY(struct tg_handover_range) locations;
    TG_ARRAY(int64_t) releases; /* by place */
};

/* `next_loaded` is where the next section's margin begins. */
struct tg_handover tg_plan_handover(const struct tg_job_graph *graph, int64_t next_loaded);
void tg_handover_free(struct tg_handover *handover);

/* The shifts by place, after a run. The caller frees them. */
int64_t *tg_hand_over_shifts(const struct tg_handover *handover, const struct tg_replay *replay);

/* Fills in one location's first shift and its waits' lags, with TG_UNSEEN where none was handed over.
 * Returns the least shift that was, or INT64_MAX. The location's savings must have been filled. */
int64_t tg_take_over_shifts(struct tg_replay *replay, uint32_t index, const struct tg_handover *handover,
                            const int64_t *shifts);

#endif
