/* Takes a running thread's stacks through a perf event. At every period of the thread's CPU time, the kernel
 * copies its registers and the top of its stack to a ring, from which the agent unwinds them later. The
 * thread gets no signal, and no system call of its own is interrupted. */
#ifndef TG_AGENT_STACKS_PERF_H
#define TG_AGENT_STACKS_PERF_H

#include "agent/stacks/native.h"

/* A zeroed struct is closed. */
struct tg_perf {
    struct perf_event_mmap_page *ring;
    size_t size;
    int file; /* It becomes readable with each sample, if `wakes` was set. */
};

/* The ring holds `backlog` samples, or fewer if the user may not lock that much memory. Returns false, with
 * the cause in errno, if the system refuses. */
bool tg_perf_open(struct tg_perf *perf, pid_t thread, int64_t period, size_t backlog, bool wakes);

/* The next sample comes one new period from now, whatever part of the old one has passed. */
bool tg_perf_set_period(const struct tg_perf *perf, int64_t period);
void tg_perf_close(struct tg_perf *perf);

/* Takes the oldest sample off the ring, or returns false if there is none. `time` is on the clock of tg_now.
 */
bool tg_perf_next(struct tg_perf *perf, struct tg_address_space *space, struct tg_stack *stack,
                  int64_t *time);

#endif
