/* The observer looks at the rank's live state now and then, and so knows for how long each thread and
 * communicator has stood still. The program therefore reads no clock for the sake of `hang`. */
#ifndef TG_AGENT_WATCHDOG_OBSERVER_H
#define TG_AGENT_WATCHDOG_OBSERVER_H

#include "agent/watchdog/main_thread.h"
#include "analysis/hang/state.h"
#include "runtime/control/live_threads.h"

struct tg_stillness {
    uint64_t mark; /* It is any number that changes when the thing moves. */
    int64_t since;
};

struct tg_watched_thread {
    struct tg_live_entry entry;
    struct tg_stillness moves, polls;
};

/* Every field but the view's control block must be zero at first. */
struct tg_observer {
    struct tg_live_view view;
    TG_ARRAY(struct tg_watched_thread) threads; /* One for each entry whose page could be mapped. */
    struct tg_stillness rank, communicators[TG_LIVE_COMMS];
    struct tg_main_thread main_thread;
    struct tg_stillness first_timed_step;
    int64_t step, step_length;
    bool has_timed_a_second;
};

void tg_observer_look(struct tg_observer *observer, int64_t now);

/* Returns when the latest silence began that has lasted since `limit`, or 0 if there is none. A silence is
 * that of the whole rank, or of a thread inside a call. A rank that records nothing is always silent, so a
 * new silence also begins when a silent rank's main thread falls asleep. */
int64_t tg_observer_silent_since(const struct tg_observer *observer, int64_t now, int64_t limit);

/* Returns the rank's state for `hang`. `now` is the time of the last look. */
struct tg_rank_state tg_observer_state(const struct tg_observer *observer, int64_t now);

#endif
