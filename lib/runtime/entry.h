/* The frame of every entry point that the program may call from a signal handler (control/reentry.h):
 *
 *     if (tg_enter_to_record()) {
 *         ... record one event ...
 *         tg_leave();
 *     } */
#ifndef TG_RUNTIME_ENTRY_H
#define TG_RUNTIME_ENTRY_H

#include "runtime/control/reentry.h"

/* These are the slow paths of the inline functions. */
__attribute__((cold)) bool tg_enter_after_longjmp(const void *frame);
__attribute__((cold)) void tg_count_turned_away(void);

/* Returns false if the caller has interrupted the recorder on its own thread, and must keep out. */
TG_INLINE bool tg_enter(void)
{
    return TG_LIKELY(tg_bar_handlers()) || tg_enter_after_longjmp(__builtin_frame_address(0));
}

/* Does the same, and counts an event as dropped if the caller must keep out. */
TG_INLINE bool tg_enter_to_record(void)
{
    if (TG_LIKELY(tg_enter()))
        return true;
    tg_count_turned_away();
    return false;
}

TG_INLINE void tg_leave(void)
{
    tg_admit_handlers(true);
}

/* Calls `action` inside the frame. A caller that must keep out leaves it to the code that it has interrupted.
 * Returns false if even that fails. */
bool tg_enter_now_or_soon(void (*action)(uint64_t argument), uint64_t argument);

#endif
