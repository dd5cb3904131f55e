/* Merges a thread's unsuccessful polls while they follow each other closely.
 *
 *     polls     | | | | | | | | | | | | |   any other call
 *     events    | [ one event, count=12 ]   |
 *
 * Polls with a little work between them are merged too, but marked so.
 *
 * The first poll is recorded at once, so that a lone one never waits for the thread's next call. In a long
 * series most polls do not even read the clock, which costs more than they do. */
#ifndef TG_RUNTIME_POLLS_H
#define TG_RUNTIME_POLLS_H

#include "runtime/thread.h"

/* Returns false if the poll begins a series, and the caller must record it. */
bool tg_polls_merge(struct tg_thread *thread, uint64_t window_step, enum tg_call_name call, int64_t start,
                    int64_t end);

/* Records the merged polls, if there are any. */
void tg_polls_end(struct tg_thread *thread);

/* Whether the next poll may go untimed. It is then reported by one of the two functions below. */
TG_INLINE bool tg_polls_may_go_untimed(const struct tg_thread *thread)
{
    return thread && thread->polls.untimed_left > 0 && thread->live->moves == thread->polls.moves &&
           atomic_load_explicit(&tg_session->windows.window_step, memory_order_relaxed) ==
               thread->polls.window_step;
}

TG_INLINE void tg_polls_add_untimed(struct tg_thread *thread)
{
    thread->polls.untimed_left--;
    thread->polls.untimed++;
}

/* Ends the series with an untimed poll that found something. Returns the time that stands for its start. */
int64_t tg_polls_end_untimed(struct tg_thread *thread);

#endif
