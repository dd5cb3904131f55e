/* Pairs the sides whose communicator is unknown, such as those of a custom all-reduce kernel.
 *
 * A stream or a worker thread, here a lane, keeps to one group. A collective is running on all members at the
 * instant when the last one joins, so the members are the ranks that are in the same kind of operation
 * whenever the lane is. Groups that run in step pass that test together. They are told apart by their ends,
 * which follow their own last arrival and not the other group's. */
#ifndef TG_ANALYSIS_TIME_PAIRING_H
#define TG_ANALYSIS_TIME_PAIRING_H

#include "analysis/matching.h"

struct tg_timed_endpoint {
    uint64_t lane; /* the key of the track that completed it */
    uint32_t endpoint;
    uint32_t place; /* among the operations of its event */
    int32_t window;
    bool on_host;
};

/* Moves each side that it pairs to a communicator of the inferred members, and counts the rest as unmatched.
 */
void tg_pair_by_time(struct tg_matching *matching, const struct tg_timed_endpoint *endpoints, size_t count,
                     int64_t clock_error);

#endif
