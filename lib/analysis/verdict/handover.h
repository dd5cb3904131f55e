/* Carries a replay from one section to the next (sections.h). A displacement is a point's replayed time less
 * its recorded time.
 *
 *     this section   ... owned ..................... )
 *     next section                [ first margin     [ owned ...
 *                                   ^     ^     ^    ^
 *                                   ends of waits    the border
 *
 * The next section needs the displacement of each wait that ends in its first margin, and of each host thread
 * at the border. A tg_handover is the layout of those displacements, and serves all what-ifs. Each what-if
 * has its own array of them. */
#ifndef TG_ANALYSIS_VERDICT_HANDOVER_H
#define TG_ANALYSIS_VERDICT_HANDOVER_H

#include "analysis/graph/replay.h"

/* One location's part of the array: a displacement for each of `waits` waits, and then its own displacement
 * at the border. */
struct tg_handover_location {
    size_t first, waits;
};

/* A zeroed handover is empty, which suits the first section. */
struct tg_handover {
    struct tg_map location_index; /* by a location's key */
    TG_ARRAY(struct tg_handover_location) locations;
    TG_ARRAY(int64_t) releases; /* the recorded time of each displacement in the array */
};

/* `next_loaded` is the time at which the next section's first margin begins. */
struct tg_handover tg_plan_handover(const struct tg_job_graph *graph, int64_t next_loaded);
void tg_handover_free(struct tg_handover *handover);

/* Returns the array of displacements, once the replay has run. The caller frees it. */
int64_t *tg_hand_over_displacements(const struct tg_handover *handover, const struct tg_replay *replay);

/* Sets the replay's first displacement and lags for location `index`, with TG_UNSEEN where nothing was handed
 * over. Returns the smallest displacement that was handed over, or INT64_MAX. The location's savings must be
 * filled in already. */
int64_t tg_take_over_displacements(struct tg_replay *replay, uint32_t index,
                                   const struct tg_handover *handover, const int64_t *displacements);

#endif
