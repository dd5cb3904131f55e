/* Pairs the endpoints whose communicator is unknown, such as those of a custom all-reduce kernel.
 *
 * Each track, which is a stream or a worker thread, is assumed to serve one group of ranks. track_group.h
 * infers that group from the times. The track's operations are then matched with those that run on all other
 * members at the same instant. */
#ifndef TG_ANALYSIS_TIME_PAIRING_H
#define TG_ANALYSIS_TIME_PAIRING_H

#include "analysis/track_group.h"

/* Moves each endpoint that it pairs to a communicator of the inferred members, and counts the rest as
 * unmatched. `clock_error` is the widest bound of any rank's clock. */
void tg_pair_by_time(struct tg_matching *matching, const struct tg_timed_endpoint *endpoints, size_t count,
                     int64_t clock_error);

#endif
