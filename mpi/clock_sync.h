/* Measures each rank's clock against that of its parent, by ping-pong, and puts the samples into the control
 * block.
 *
 * Ranks that read one clock have the lowest of them as their leader and parent, and need no pings. The
 * leaders form a wide tree under rank 0:
 *
 *     rank 0 --+-- leader of another clock --+-- further leaders, in a job with more than 65 clocks
 *              |                             +-- the other ranks on that clock
 *              +-- the other ranks on rank 0's clock */
#ifndef TG_MPI_CLOCK_SYNC_H
#define TG_MPI_CLOCK_SYNC_H

#include "runtime/control/control.h"
#include "symbols.h"

struct tg_clock_peer {
    uint64_t clock;
    int64_t rank;
};

struct tg_clock_sync {
    struct tg_control *control;
    MPI_Comm comm;
    /* The caller gives this room for every rank. The plan leaves this rank's children in it. */
    struct tg_clock_peer *peers;
    size_t child_count;
    int parent;
    bool shares_parents_clock, all_share_a_clock;
    int64_t first_at;
};

/* The first builds the tree, and the second takes one sample. Both are collective, and block. */
bool tg_clock_sync_plan(struct tg_clock_sync *sync);
bool tg_clock_sync_measure(struct tg_clock_sync *sync, bool is_last);

#endif
