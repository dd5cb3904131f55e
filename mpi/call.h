/* One wrapped MPI call, from entry to its event:
 *
 *     TG_BEGIN_CALL(call, MPI_Send);
 *     ... show what it waits for (waits.h) ...
 *     int result = real(...);
 *     if (tg_call_returned(&call, result))
 *         ... add its operations ...
 *     return tg_call_end(&call);
 *
 * Operations are counted outside windows too, so that their numbers agree between ranks. */
#ifndef TG_MPI_CALL_H
#define TG_MPI_CALL_H

#include "communicators.h"
#include "hosting.h"
#include "record/thread.h"

struct tg_call {
    struct tg_thread_board *board;
    uint64_t position; /* 0 if the call is not recorded */
    int64_t start, end;
    int result;
    uint8_t name, flags;
    bool followed;
    uint32_t operation_count, capacity;
    struct tg_spooled_operation *operations, few[4];
};

extern struct tg_calls {
    bool following, threaded;
    pthread_mutex_t lock;
} tg_calls;

/* Declares `call`, and `real`: the function that this wrapper hides. */
#define TG_BEGIN_CALL(call, function) \
    static void *_Atomic hidden; \
    if (!TG_LIKELY(hidden)) \
        hidden = tg_mpi_next(#function); \
    __typeof__(function) *real = (__typeof__(function) *)hidden; \
    struct tg_call call; \
    tg_call_begin(&(call), TG_CALL_##function)

/* From MPI_Init to MPI_Finalize. */
void tg_calls_follow(bool follow);

/* The lock on communicators and requests, which is real only under MPI_THREAD_MULTIPLE. It is held from
 * tg_call_returned to tg_call_end. */
static inline void tg_calls_lock(void)
{
    if (tg_calls.threaded)
        pthread_mutex_lock(&tg_calls.lock);
}

static inline void tg_calls_unlock(void)
{
    if (tg_calls.threaded)
        pthread_mutex_unlock(&tg_calls.lock);
}

static inline void tg_call_begin(struct tg_call *call, enum tg_call_name name)
{
    call->name = name;
    call->followed = tg_calls.following;
    call->position = call->flags = 0;
    call->board = &tg_unread_board;
    if (!TG_LIKELY(call->followed))
        return;
    struct tg_thread *thread = tg_this_thread();
    uint64_t position = atomic_load_explicit(&tg_session->windows.position, memory_order_relaxed);
    if (!TG_LIKELY(thread)) {
        tg_record_dropped(TG_DROP_MEMORY, position != 0);
        return;
    }
    call->board = thread->board;
    call->board->call = name;
    call->board->wait_count = 0;
    if (!position)
        return;
    call->position = position;
    call->operation_count = 0;
    call->capacity = TG_COUNT(call->few);
    call->operations = call->few;
    call->start = tg_thread_stamp(thread, position);
}

/* Whether operations should be added: calls are being followed, and this one took effect. */
static inline bool tg_call_returned(struct tg_call *call, int result)
{
    if (call->position)
        call->end = tg_stamp();
    call->result = result;
    if (!TG_LIKELY(call->followed))
        return false;
    tg_calls_lock();
    /* A truncated receive has still taken its message. */
    return TG_LIKELY(result == MPI_SUCCESS) || result == MPI_ERR_TRUNCATE || result == MPI_ERR_IN_STATUS;
}

/* False, with the event counted as lost, if there is no memory for one more operation. */
bool tg_call_enlarge(struct tg_call *call);

static inline void tg_call_add(struct tg_call *call, const struct tg_comm *comm,
                               const struct tg_operation *operation, enum tg_phase phase)
{
    if (!call->position || (call->operation_count == call->capacity && !tg_call_enlarge(call)))
        return;
    /* Field by field: wider loads would stall on the stores that have just filled them. */
    struct tg_spooled_operation *added = &call->operations[call->operation_count++];
    added->operation = (struct tg_operation){.bytes = operation->bytes,
                                             .sequence = operation->sequence,
                                             .request = operation->request,
                                             .peer = operation->peer,
                                             .tag = operation->tag,
                                             .kind = operation->kind,
                                             .phase = phase};
    added->communicator = comm->id;
    added->members = comm->members;
}

/* Also gives the gather its turn. */
void tg_call_record(struct tg_call *call);

/* Records the event, gives the gather a turn, and returns the call's result. */
static inline int tg_call_end(struct tg_call *call)
{
    if (TG_LIKELY(call->followed)) {
        tg_calls_unlock();
        struct tg_thread_board *board = call->board;
        bool found_nothing = call->flags & TG_EVENT_EMPTY_POLL;
        board->call = TG_NO_CALL;
        board->polling_call = found_nothing ? call->name : TG_NO_CALL;
        ++*(found_nothing ? &board->polls : &board->moves);
    }
    if (call->position)
        tg_call_record(call);
    else
        tg_hosting_take_untimed_turn();
    return call->result;
}

#endif
