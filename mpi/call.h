/* The frame of every MPI wrapper, from the call's entry to its event:
 *
 *     TG_WRAPPER(MPI_Send, (parameters), (arguments))
 *     {
 *         ... show in the live state what the call will wait for (waits.h) ...
 *         int result = real(arguments);
 *         if (tg_call_returned(call, result))
 *             ... number its operations and add them to the event (requests.h) ...
 *         return tg_call_end(call);
 *     }
 *
 * An operation is one rank's part in a message or a collective. Operations are numbered outside windows too,
 * so that the numbers agree between ranks whose windows differ. The call and its event lie on the wrapper's
 * stack until tg_call_end writes the event to the thread's block of the spool. */
#ifndef TG_MPI_CALL_H
#define TG_MPI_CALL_H

#include "engine.h"
#include "following.h"
#include "front/sites.h"
#include "runtime/polls.h"

/* The event that a call makes if it begins in a window. */
struct tg_call_event {
    uint64_t window_step;
    int64_t start, end;
    struct tg_caller caller;
    uint32_t operation_count, capacity;
    struct tg_spooled_operation *operations, few[4]; /* The heap takes over when `few` is full. */
};

/* The wrappers of frequent calls pass its address only to inline functions, so that it can stay in
 * registers. */
struct tg_call {
    struct tg_live_thread *live;
    struct tg_call_event *event; /* It is NULL if the call is not recorded. */
    struct tg_comm *comm;        /* tg_call_hold sets it, and takes a reference if `locks` is set. */
    int result;
    uint16_t name;
    uint8_t flags;
    bool followed, locks; /* These are tg_calls.following and tg_calls.threaded at the call's entry. */
    bool is_idle;   /* The call looked at nothing that was pending, and is treated like a failed poll. */
    bool ends_step; /* --step-range names this call. */
    const struct tg_new_arg *args; /* They are for the event, and must last until tg_call_end. */
    uint8_t arg_count;
};

/* The sources of calls that take counts are compiled a second time with TG_LARGE_COUNTS, which gives the
 * forms that end in _c. Those are recorded under the plain names. */
#ifdef TG_LARGE_COUNTS
typedef MPI_Count tg_count;
typedef MPI_Aint tg_displacement;
#define TG_WRAPPER(name, parameters, arguments) TG_RARE_WRAPPER_OF(name##_c, name, parameters, arguments)
#define TG_RARE_WRAPPER TG_WRAPPER
#else
typedef int tg_count, tg_displacement;
#define TG_WRAPPER(name, parameters, arguments) TG_FREQUENT_WRAPPER(name, parameters, arguments, wrap_##name)
#define TG_RARE_WRAPPER(name, parameters, arguments) TG_RARE_WRAPPER_OF(name, name, parameters, arguments)
#endif

#define TG_BODY(function, parameters) \
    TG_INLINE int body_of_##function(struct tg_call *call, int (*real)(TG_LIST parameters), \
                                     TG_LIST parameters)

/* Defines any_FUNCTION, the copy of a wrapper that can serve any call. */
#define TG_GENERAL_COPY(function, name, parameters, arguments, begin) \
    TG_ASSERT_CALL_IS_NAMED(name); \
    TG_CHECK_PROTOTYPE(function, parameters) \
    TG_BODY(function, parameters); \
    static int (*_Atomic hidden_##function)(TG_LIST parameters); \
    __attribute__((noinline)) static int any_##function parameters \
    { \
        if (!TG_LIKELY(hidden_##function)) \
            hidden_##function = (int (*)(TG_LIST parameters))tg_mpi_next(#function); \
        struct tg_call_event event; \
        struct tg_call call = begin(TG_CALL_##name, &event); \
        if (call.event) \
            event.caller = TG_CALLER; \
        return body_of_##function(&call, hidden_##function, TG_LIST arguments); \
    }

/* Defines a wrapper. Its body can use `call`, and `real`, which is the function that the wrapper hides.
 * The body is compiled twice. The fast copy serves a call outside any window that needs no lock, and the
 * compiler reduces it to very little. The general copy serves all other calls. Calls arrive at `entry`, which
 * is wrap_FUNCTION or leads to it. */
#define TG_FREQUENT_WRAPPER(function, parameters, arguments, entry) \
    TG_GENERAL_COPY(function, function, parameters, arguments, tg_call_begin) \
    __attribute__((noinline)) static int wrap_##function parameters \
    { \
        int (*real)(TG_LIST parameters) = hidden_##function; \
        if (!real || !tg_call_is_simple(TG_CALL_##function)) \
            return any_##function arguments; \
        struct tg_call call = tg_call_enter(TG_CALL_##function, tg_thread->live); \
        return body_of_##function(&call, real, TG_LIST arguments); \
    } \
    TG_REGISTER_WRAPPER(TG_ABI, function, entry); \
    TG_BODY(function, parameters)

/* A call that is slow or seldom made has only the general copy, which keeps the library small. */
#define TG_RARE_WRAPPER_OF(function, name, parameters, arguments) \
    TG_GENERAL_COPY(function, name, parameters, arguments, tg_call_begin_slowly) \
    TG_REGISTER_WRAPPER(TG_ABI, function, any_##function); \
    TG_BODY(function, parameters)

/* Defines a wrapper with one of the macros above, for a call with a parameter `comm`. `await` runs before the
 * real call, and shows what it will wait for. `describe` runs once the call has taken effect, and adds its
 * operation. It can use `known`, the struct tg_comm of `comm`. */
#define TG_WRAP_ON_COMM(WRAPPER, function, parameters, arguments, await, describe) \
    WRAPPER(function, parameters, arguments) \
    { \
        (await); \
        struct tg_comm *known = tg_call_returned(call, real arguments) ? tg_call_comm(call, comm) : NULL; \
        if (known) \
            (describe); \
        return tg_call_end(call); \
    }

#define TG_NOTHING_AWAITED ((void)0)

/* A call that is not followed keeps its argument, since nothing will read its status. */
#define TG_STATUS_OR(own, call, status) ((call)->followed && (status) == MPI_STATUS_IGNORE ? (own) : (status))

/* Locks the communicators and the requests, if the program has MPI_THREAD_MULTIPLE. A wrapper holds this
 * lock from tg_call_returned to tg_call_end, and never during the real call. */
TG_INLINE void tg_calls_lock(const struct tg_call *call)
{
    if (call->locks)
        pthread_mutex_lock(&tg_calls.lock);
}

TG_INLINE void tg_calls_unlock(const struct tg_call *call)
{
    if (call->locks)
        pthread_mutex_unlock(&tg_calls.lock);
}

/* Whether the fast copy of a wrapper can serve this call. */
TG_INLINE bool tg_call_is_simple(enum tg_call_name name)
{
    const struct tg_thread *thread = tg_thread;
    return tg_calls.following && !tg_calls.threaded && thread && thread->control == tg_session &&
           name != tg_calls.step_call && !thread->polls.is_pending &&
           !atomic_load_explicit(&thread->control->windows.window_step, memory_order_relaxed);
}

/* A program that polls several requests makes one such call for each. So these calls add to the thread's
 * waits, where other calls replace them. */
TG_INLINE bool tg_is_single_poll(enum tg_call_name name)
{
    return name == TG_CALL_MPI_Test || name == TG_CALL_MPI_Iprobe || name == TG_CALL_MPI_Improbe;
}

/* Whether the call can find nothing. */
TG_INLINE bool tg_is_poll(enum tg_call_name name)
{
    return tg_is_single_poll(name) || name == TG_CALL_MPI_Testall || name == TG_CALL_MPI_Testany ||
           name == TG_CALL_MPI_Testsome || name == TG_CALL_MPI_Win_test || name == TG_CALL_MPI_Win_sync ||
           name == TG_CALL_MPI_Parrived || name == TG_CALL_MPI_Request_get_status ||
           name == TG_CALL_MPI_Request_get_status_all || name == TG_CALL_MPI_Request_get_status_any ||
           name == TG_CALL_MPI_Request_get_status_some;
}

/* Shows in the live state that the thread is inside this call. */
TG_INLINE struct tg_call tg_call_enter(enum tg_call_name name, struct tg_live_thread *live)
{
    live->call = name;
    if (!tg_is_single_poll(name))
        live->wait_count = 0;
    return (struct tg_call){.live = live, .name = name, .followed = true};
}

/* Enters a call in the general copy of a wrapper, and starts its event if a window is open. */
TG_INLINE struct tg_call tg_call_begin(enum tg_call_name name, struct tg_call_event *event)
{
    if (!TG_LIKELY(tg_calls.following))
        return (struct tg_call){.live = &tg_spare_live_thread, .name = name};
    struct tg_thread *thread = tg_this_thread();
    uint64_t window_step = atomic_load_explicit(&tg_session->windows.window_step, memory_order_relaxed);
    struct tg_call call = tg_call_enter(name, thread ? thread->live : &tg_spare_live_thread);
    call.locks = tg_calls.threaded;
    call.ends_step = name == tg_calls.step_call;
    if (!TG_LIKELY(!thread || !thread->polls.is_pending) && !(window_step && tg_is_poll(name)))
        tg_polls_end(thread);
    if (window_step && !TG_LIKELY(thread)) {
        tg_record_dropped(TG_DROP_MEMORY, 1);
    } else if (window_step) {
        call.event = event;
        event->window_step = window_step;
        event->operation_count = 0;
        event->capacity = TG_COUNT(event->few);
        event->operations = event->few;
        event->start = tg_thread_stamp(thread, window_step);
    }
    return call;
}

/* This is tg_call_begin out of line. */
struct tg_call tg_call_begin_slowly(enum tg_call_name name, struct tg_call_event *event);

/* Looks the communicator up before the real call, and keeps it alive: another thread may free it while
 * this one waits in it. The caller holds the lock. */
TG_INLINE const struct tg_comm *tg_call_hold(struct tg_call *call, uintptr_t key)
{
    if (!call->comm && (call->comm = tg_comm_find(key)) && call->locks)
        call->comm->references++;
    return call->comm;
}

/* Returns the communicator after the real call, when it is safe to ask MPI about a new handle. */
TG_INLINE struct tg_comm *tg_call_comm(const struct tg_call *call, MPI_Comm handle)
{
    return TG_LIKELY(call->comm) ? call->comm : tg_comm_of(handle);
}

/* Whether a call that failed has still completed something, as a truncated receive has taken its message. */
bool tg_error_leaves_an_effect(int result);

/* Notes the real call's result and takes the lock. Returns whether the wrapper should add operations,
 * which it should if the call is followed and took effect. */
TG_INLINE bool tg_call_returned(struct tg_call *call, int result)
{
    if (call->event)
        call->event->end = tg_stamp();
    call->result = result;
    if (!TG_LIKELY(call->followed))
        return false;
    tg_calls_lock(call);
    return TG_LIKELY(result == MPI_SUCCESS) || tg_error_leaves_an_effect(result);
}

/* Copies field by field, because a vector load of fields that were just stored one by one stalls the CPU. */
TG_INLINE void tg_operation_copy(struct tg_operation *to, const struct tg_operation *from)
{
    to->bytes = from->bytes;
    to->sequence = from->sequence;
    to->request = from->request;
    to->peer = from->peer;
    to->tag = from->tag;
    to->kind = from->kind;
}

/* Makes room for more operations. If memory runs out, it counts the event as dropped and returns false. */
bool tg_call_enlarge(struct tg_call_event *event);

/* Adds an operation to the call's event, if the call has one. */
TG_INLINE void tg_call_add(struct tg_call *call, const struct tg_comm *comm,
                           const struct tg_operation *operation, enum tg_phase phase)
{
    struct tg_call_event *event = call->event;
    if (event && event->operation_count == event->capacity && !tg_call_enlarge(event))
        call->event = event = NULL;
    if (!event)
        return;
    struct tg_spooled_operation *added = &event->operations[event->operation_count++];
    tg_operation_copy(&added->operation, operation);
    added->operation.phase = phase;
    added->communicator = comm->id;
    added->members = comm->members;
}

/* Writes the event to the spool, and then calls the progress engine. */
void tg_call_record(struct tg_call_event *event, enum tg_call_name name, uint8_t flags);
void tg_call_record_with_args(struct tg_call_event *event, struct tg_label label);

/* Does the same for a poll that found nothing, unless it can be merged with the thread's last ones. */
void tg_call_record_poll(struct tg_call_event *event, enum tg_call_name name, uint8_t flags);

void tg_call_begin_step(void);

/* Leaves the call: it updates the live state, records the event and calls the progress engine. Returns the
 * real call's result. */
TG_INLINE int tg_call_end(struct tg_call *call)
{
    bool found_nothing = call->flags & TG_EVENT_EMPTY_POLL || call->is_idle;
    if (TG_LIKELY(call->followed)) {
        if (call->locks)
            tg_comm_release(call->comm);
        tg_calls_unlock(call);
        struct tg_live_thread *live = call->live;
        live->call = TG_NO_CALL;
        live->polling_call = found_nothing ? call->name : TG_NO_CALL;
        if (found_nothing) {
            live->polls++;
        } else {
            live->wait_count = 0;
            live->moves++;
        }
    }
    if (call->event && tg_is_poll(call->name) && !found_nothing && tg_thread->polls.is_pending)
        tg_polls_end(tg_thread);
    if (!call->event)
        tg_engine_progress_untimed();
    else if (found_nothing)
        tg_call_record_poll(call->event, call->name, call->flags);
    else if (call->arg_count > 0)
        tg_call_record_with_args(call->event,
                                 (struct tg_label){tg_call_name(call->name), call->args, call->arg_count});
    else
        tg_call_record(call->event, call->name, call->flags);
    if (call->ends_step && !found_nothing)
        tg_call_begin_step();
    return call->result;
}

#endif
