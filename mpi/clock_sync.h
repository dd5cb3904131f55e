/* Measures each rank's clock against a reference by ping-pong. Ranks on one clock follow the lowest of them;
 * those form a wide tree under rank 0. */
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
    struct tg_clock_peer *peers; /* room for every rank; then this rank's children */
    size_t child_count;
    int parent;
    bool shares_parents_clock, all_share_a_clock;
    int64_t first_at;
};

/* Both are collective, and block. */
bool tg_clock_sync_plan(struct tg_clock_sync *sync);
bool tg_clock_sync_measure(struct tg_clock_sync *sync, bool is_last);

#endif
