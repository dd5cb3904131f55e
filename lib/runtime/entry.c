#include "runtime/entry.h"

#include "runtime/thread.h"

/* It counts the events that were turned away while the session was starting. */
static _Atomic int64_t before_session;

bool tg_enter_after_longjmp(const void *frame)
{
    if (!tg_mark_is_stale(frame))
        return false;
    tg_mark_frame(frame);
    /* The thread may have written these to the spool and not noted so. It now writes them again. */
    if (tg_thread) {
        tg_thread->window_step = UINT64_MAX;
        tg_thread->communicator = 0;
    }
    return true;
}

static void count(int64_t events)
{
    if (tg_session && tg_session->windows.window_step)
        tg_session->shared.dropped[TG_DROP_REENTRY] += events;
}

static void count_those_before_session(uint64_t unused)
{
    (void)unused;
    count(atomic_exchange(&before_session, 0));
}

void tg_count_turned_away(void)
{
    if (tg_session)
        count(1);
    else if (before_session++ == 0)
        tg_postpone(count_those_before_session, 0);
}

bool tg_enter_now_or_soon(void (*action)(uint64_t argument), uint64_t argument)
{
    if (!tg_enter())
        return tg_postpone(action, argument);
    action(argument);
    tg_leave();
    return true;
}
