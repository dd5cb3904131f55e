/* One rank's MPI calls that complete operations, reduced to what shows their repetition. The search for loops
 * (loops.h) needs them all at once, so only one rank's are held at a time, and only up to a limit.
 *
 * A zeroed list is empty. Its owner frees `each.items`. */
#ifndef TG_ANALYSIS_VERDICT_CALLS_H
#define TG_ANALYSIS_VERDICT_CALLS_H

#include "store/cursor.h"

struct tg_call {
    int64_t end;
    float work; /* the time outside MPI since the call before */
    /* These are hashes. `shape` is of the kind, the members and the peer. `detail` adds what tells the
     * places of a program apart: a collective's size or a message's tag. `size` is of the bytes. */
    uint32_t shape, detail, size;
};

struct tg_calls {
    TG_ARRAY(struct tg_call) each;
    bool are_too_many;
    int64_t first_start;
    int64_t polled; /* the time in unsuccessful polls since the last call */
};

/* Adds the event if it is such a call. The events must come in the cursor's order. */
void tg_calls_add(struct tg_calls *calls, const struct tg_item *item);

/* Empties the list, and keeps its memory. */
void tg_calls_clear(struct tg_calls *calls);

/* Returns the time from the end of one call to the end of a later one. */
static inline int64_t tg_time_between(const struct tg_calls *calls, size_t earlier, size_t later)
{
    return calls->each.items[later].end - calls->each.items[earlier].end;
}

#endif
