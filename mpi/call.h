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

/* The event that a call makes if it begins in a window. */
struct tg_call_event {
    uint64_t window_step;
    int64_t start, end;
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
    bool is_idle;         /* The call tested only requests that were complete already. */
};

#define TG_LIST(...) __VA_ARGS__

/* Defines a wrapper. Its body can use `call`, and `real`, which is the function that the wrapper hides.
 * The body is compiled twice. The fast copy serves a call outside any window that needs no lock, and the
 * compiler reduces it to very little. The general copy, any_FUNCTION, serves all other calls. */
#define TG_WRAPPER(function, parameters, arguments) \
    TG_ASSERT_CALL_IS_NAMED(function); \
    TG_INLINE int body_of_##function(struct tg_call *call, __typeof__(function) *real, TG_LIST parameters); \
    static void *_Atomic hidden_##function; \
    __attribute__((noinline)) static int any_##function parameters \
    { \
        if (!TG_LIKELY(hidden_##function)) \
            hidden_##function = tg_mpi_next(#function); \
        struct tg_call_event event; \
        struct tg_call call = tg_call_begin(TG_CALL_##function, &event); \
        return body_of_##function(&call, (__typeof__(function) *)hidden_##function, TG_LIST arguments); \
    } \
    TG_EXPORT int function parameters \
    { \
        void *real = hidden_##function; \
        if (!real || !tg_call_is_simple()) \
            return any_##function arguments; \
        struct tg_call call = tg_call_enter(TG_CALL_##function, tg_thread->live); \
        return body_of_##function(&call, (__typeof__(function) *)real, TG_LIST arguments); \
    } \
    TG_INLINE int body_of_##function(struct tg_call *call, __typeof__(function) *real, TG_LIST parameters)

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
TG_INLINE bool tg_call_is_simple(void)
{
    const struct tg_thread *thread = tg_thread;
    return tg_calls.following && !tg_calls.threaded && thread && thread->control == tg_session &&
           !atomic_load_explicit(&thread->control->windows.window_step, memory_order_relaxed);
}

/* A program that polls several requests makes one such call for each. So these calls add to the thread's
 * waits, where other calls replace them. */
TG_INLINE bool tg_is_single_poll(enum tg_call_name name)
{
    return name == TG_CALL_MPI_Test || name == TG_CALL_MPI_Iprobe || name == TG_CALL_MPI_Improbe;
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

/* Looks the communicator up before the real call, and keeps it alive: another thread may free it while
 * this one waits in it. The caller holds the lock. */
TG_INLINE const struct tg_comm *tg_call_hold(struct tg_call *call, MPI_Comm handle)
{
    if (!call->comm && (call->comm = tg_comm_find(handle)) && call->locks)
        call->comm->references++;
    return call->comm;
}

/* Returns the communicator after the real call, when it is safe to ask MPI about a new handle. */
TG_INLINE struct tg_comm *tg_call_comm(const struct tg_call *call, MPI_Comm handle)
{
    return TG_LIKELY(call->comm) ? call->comm : tg_comm_of(handle);
}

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
    /* A truncated receive has still taken its message. */
    return TG_LIKELY(result == MPI_SUCCESS) || result == MPI_ERR_TRUNCATE || result == MPI_ERR_IN_STATUS;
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

/* Leaves the call: it updates the live state, records the event and calls the progress engine. Returns the
 * real call's result. */
TG_INLINE int tg_call_end(struct tg_call *call)
{
    if (TG_LIKELY(call->followed)) {
        if (call->locks)
            tg_comm_release(call->comm);
        tg_calls_unlock(call);
        struct tg_live_thread *live = call->live;
        bool found_nothing = call->flags & TG_EVENT_EMPTY_POLL || call->is_idle;
        live->call = TG_NO_CALL;
        live->polling_call = found_nothing ? call->name : TG_NO_CALL;
        if (found_nothing) {
            live->polls++;
        } else {
            live->wait_count = 0;
            live->moves++;
        }
    }
    if (call->event)
        tg_call_record(call->event, call->name, call->flags);
    else
        tg_engine_progress_untimed();
    return call->result;
}

#endif
