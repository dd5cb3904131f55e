/* Cuts the time between two barriers at the ends of the main loop's iterations.
 *
 * The ranks' markers may lie at different places in an iteration, and a cut at those would put the same work
 * into different stretches. So a cut is made only where the ranks meet: where each ends a call at about the
 * time of the last rank's marker, and none is an iteration ahead.
 *
 *     rank 0   work  send* wait  |  work  send* wait  |         * marker
 *     rank 1   work ------ send* |  work ------ send* |         | cut */
#ifndef TG_ANALYSIS_VERDICT_CUTS_H
#define TG_ANALYSIS_VERDICT_CUTS_H

#include "analysis/verdict/main_loop.h"

struct tg_times {
    int64_t *items;
    size_t count, capacity;
};

/* Fills the empty `cuts` with a time for each rank of the job, for each cut. `call_ends` has the ends of all
 * calls by rank, ascending. Returns how many cuts were tried. */
size_t tg_cut_at_iterations(struct tg_times *cuts, const struct tg_main_loop *loop,
                            const struct tg_times *call_ends, struct tg_interval interval);

#endif
