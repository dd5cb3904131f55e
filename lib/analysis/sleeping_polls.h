/* Finds the threads that sleep between their tests for a message. Such a thread waits from its first test on,
 * just as one that spins does. Only samples can tell that from work between the tests. */
#ifndef TG_ANALYSIS_SLEEPING_POLLS_H
#define TG_ANALYSIS_SLEEPING_POLLS_H

#include "analysis/matches.h"

/* An endpoint that was tested for with pauses in between, and the tg_track_key of its thread. */
struct tg_polled_endpoint {
    uint64_t thread;
    uint32_t endpoint;
};

/* Moves `entered` back to `first_poll` in those of the rank's endpoints whose thread slept meanwhile. Returns
 * false if the trace is damaged. */
bool tg_wait_in_sleeping_polls(struct tg_matching *matching, const struct tg_selection *selection, int rank,
                               const struct tg_polled_endpoint *polled, size_t count);

#endif
