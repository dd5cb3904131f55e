/* Adds to a trace the parts that lie beside it (parts.h). Both `tracegather merge` and agents at the end of a
 * job do this, many of them at once, so a merge holds the trace's lock. */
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
    /* An agent sets this to its rank's launch. It then leaves the work to rank 0, if that is still writing
     * the trace. */
    const struct tg_launch *launch;
    bool is_one_of_many; /* Other ranks or nodes merge too, so only the last bounds the clocks. */
    int64_t timeout;     /* This is how long to wait for a job that is still writing. */
    /* Finds further clock samples in the merged trace. */
    bool (*bound_clocks)(const struct tg_trace *trace, struct tg_clock_notes *samples);
    _Atomic uint64_t *heartbeat; /* It rises as the work goes on. */

    /* These are the results. */
    int64_t added_events;
    struct tg_trace **opened; /* If set, it gets the merged trace, before another merge can change it. */
};

/* Adds every part to the trace, and removes it. It is safe to repeat or interrupt. Returns true if the
 * packets are in the trace, or another process will put them there. */
bool tg_merge_parts(const char *trace, struct tg_merge *merge);

#endif
