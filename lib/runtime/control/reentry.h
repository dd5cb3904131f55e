/* Keeps a signal handler out of the recorder while its thread is in there. The handler would otherwise write
 * over half a record, or wait for a lock that its own thread holds.
 *
 * A thread marks itself as inside with one store. An entry point that finds the mark turns its caller away
 * (runtime/entry.h), and may leave work for the thread to do when it comes out. */
#ifndef TG_RUNTIME_CONTROL_REENTRY_H
#define TG_RUNTIME_CONTROL_REENTRY_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "core/hints.h"

struct tg_reentry {
    _Atomic uintptr_t frame; /* The thread came in at this address of its stack. It is 0 outside. */
    _Atomic uint32_t postponed_count;
    struct tg_postponed {
        void (*action)(uint64_t argument);
        uint64_t argument;
    } postponed[8];
};

extern TG_THREAD_LOCAL struct tg_reentry tg_reentry;

TG_INLINE bool tg_is_inside(void)
{
    return atomic_load_explicit(&tg_reentry.frame, memory_order_relaxed) != 0;
}

TG_INLINE void tg_mark_frame(const void *frame)
{
    atomic_signal_fence(memory_order_seq_cst);
    atomic_store_explicit(&tg_reentry.frame, (uintptr_t)frame, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
}

/* Marks the thread as inside, for code that may be reached from inside too. The result is for
 * tg_admit_handlers. */
TG_INLINE bool tg_bar_handlers(void)
{
    if (!TG_LIKELY(!tg_is_inside()))
        return false;
    tg_mark_frame(__builtin_frame_address(0));
    return true;
}

__attribute__((cold)) void tg_run_postponed(void);

TG_INLINE void tg_admit_handlers(bool barred)
{
    if (!barred)
        return;
    tg_mark_frame(0);
    if (!TG_LIKELY(atomic_load_explicit(&tg_reentry.postponed_count, memory_order_relaxed) == 0))
        tg_run_postponed();
}

/* Has the thread call `action` when it comes out. Returns false if too many actions wait already. */
bool tg_postpone(void (*action)(uint64_t argument), uint64_t argument);

/* Whether the mark is stale, because a handler has left the recorder by longjmp. `frame` is the caller's. */
bool tg_mark_is_stale(const void *frame);

#endif
