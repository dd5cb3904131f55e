/* Adds to a trace the parts that lie beside it. */
#ifndef TG_AGENT_RECOVERY_MERGE_H
#define TG_AGENT_RECOVERY_MERGE_H

#include <stdatomic.h>

#include "core/launcher.h"
#include "store/trace.h"

struct tg_clock_notes {
    struct tg_clock_note *items;
    size_t count, capacity;
};

struct tg_merge {
    /* Set for a rank at its job's end, which leaves the work to rank 0 if that has not closed the trace yet.
     */
    const struct tg_launch *launch;
    bool is_one_of_many;
    int64_t timeout; /* with a job that is still writing */
    /* Finds further clock samples in the merged trace. */
    bool (*bound_clocks)(const struct tg_trace *trace, struct tg_clock_notes *samples);
    _Atomic uint64_t *heartbeat; /* rises with the work */

    int64_t added_events;
    struct tg_trace **opened; /* if set, gets the merged trace before another merge can change it */
};

/* Adds every saved packet to the trace and removes it. Safe to repeat or interrupt. True if the packets are,
 * or will be, in the trace. */
bool tg_merge_parts(const char *trace, struct tg_merge *merge);

#endif
