/* Looks at a rank's boards now and then, and so knows for how long each has stood still. The program reads no
 * clock for that. */
#ifndef TG_AGENT_WATCHDOG_OBSERVER_H
#define TG_AGENT_WATCHDOG_OBSERVER_H

#include "analysis/hang/state.h"
#include "runtime/control/control.h"

struct tg_stillness {
    uint64_t mark; /* any number that changes when the thing moves */
    int64_t since;
};

/* Zeroed but for the control block. */
struct tg_observer {
    const struct tg_control *control;
    struct tg_stillness rank, threads[TG_LIVE_THREADS], polls[TG_LIVE_THREADS], communicators[TG_LIVE_COMMS];
    struct tg_stillness first_timed_step;
    int64_t step, step_length;
    bool has_timed_a_second;
};

void tg_observer_look(struct tg_observer *observer, int64_t now);

/* When the latest silence began that has lasted since `limit`: the whole rank's, or that of a thread inside a
 * call. 0 if there is none. */
int64_t tg_observer_silent_since(const struct tg_observer *observer, int64_t now, int64_t limit);

/* As of the last look, which was `now`. */
struct tg_rank_state tg_observer_state(const struct tg_observer *observer, int64_t now);

#endif
