/* One wrapped MPI call, from entry to its event:
 *
 *     TG_BEGIN_CALL(call, MPI_Send);
 *     int result = real(...);
 *     if (tg_call_returned(&call, result))
 *         ... add its operations ...
 *     return tg_call_end(&call);
 *
 * Operations are counted outside windows too, so that their numbers agree between ranks. */
#ifndef TG_MPI_CALL_H
#define TG_MPI_CALL_H

#include "communicators.h"

struct tg_call {
    const char *name;
    uint64_t position; /* 0 if the call is not recorded */
    int64_t start, end;
    int result;
    uint8_t flags;
    bool followed;
    uint32_t operation_count, capacity;
    struct tg_spooled_operation *operations, few[4];
};

/* Declares `call`, and `real`: the function that this wrapper hides. */
#define TG_BEGIN_CALL(call, function) \
    static void *_Atomic hidden; \
    if (!hidden) \
        hidden = tg_mpi_next(#function); \
    __typeof__(function) *real = (__typeof__(function) *)hidden; \
    struct tg_call call; \
    tg_call_begin(&(call), #function)

void tg_call_begin(struct tg_call *call, const char *name);

/* Whether operations should be added: calls are being followed, and this one took effect. */
bool tg_call_returned(struct tg_call *call, int result);

void tg_call_add(struct tg_call *call, struct tg_comm *comm, struct tg_operation operation);

/* Records the event, gives the gather a turn, and returns the call's result. */
int tg_call_end(struct tg_call *call);

/* The lock on communicators and requests, which is real only under MPI_THREAD_MULTIPLE. It is held from
 * tg_call_returned to tg_call_end. */
void tg_calls_lock(void);
void tg_calls_unlock(void);

/* From MPI_Init to MPI_Finalize. */
void tg_calls_follow(bool follow);

int64_t tg_bytes_of(int count, MPI_Datatype type);

#endif
