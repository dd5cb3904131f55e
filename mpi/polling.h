/* The frame of the wrappers on which programs spin. Deep in a spin (runtime/polls.h) such a wrapper makes the
 * real call first, and does its usual work only if that has found something. */
#ifndef TG_MPI_POLLING_H
#define TG_MPI_POLLING_H

#include "call.h"

/* Defines a wrapper as TG_WRAPPER does. The caller also defines spin_FUNCTION, which is called with the
 * hidden function in its place when the poll may go untimed and `can_spin` holds. */
#define TG_POLL_WRAPPER(function, parameters, arguments, can_spin) \
    TG_INLINE int spin_##function(int (*real)(TG_LIST parameters), TG_LIST parameters); \
    static int poll_##function parameters; \
    TG_FREQUENT_WRAPPER(function, parameters, arguments, poll_##function); \
    static int poll_##function parameters \
    { \
        int (*real)(TG_LIST parameters) = hidden_##function; \
        if (tg_polls_may_go_untimed(tg_thread) && real && (can_spin)) \
            return spin_##function(real, TG_LIST arguments); \
        return wrap_##function arguments; \
    } \
    TG_BODY(function, parameters)

/* The thread shows as polling between its calls, so an untimed one need not show itself. */
TG_INLINE int tg_spin_on(void)
{
    struct tg_thread *thread = tg_thread;
    thread->live->polls++;
    tg_polls_add_untimed(thread);
    return MPI_SUCCESS;
}

/* Begins the call after the fact, when an untimed poll has found something. */
TG_INLINE struct tg_call tg_spin_end(enum tg_call_name name, struct tg_call_event *event)
{
    uint64_t window_step = tg_thread->polls.window_step;
    int64_t start = tg_polls_end_untimed(tg_thread);
    struct tg_call call = tg_call_begin_slowly(name, event);
    event->caller = TG_CALLER;
    if (call.event && event->window_step == window_step)
        event->start = start;
    return call;
}

#endif
