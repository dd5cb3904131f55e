/* The two halves of a wrapper that frees a communicator, an RMA window or a file. The object leaves the table
 * before the real call, because MPI can give its handle to another thread as soon as it is free. */
#ifndef TG_MPI_FREEING_H
#define TG_MPI_FREEING_H

#include "requests.h"

/* Returns NULL if the object is not known. */
static inline struct tg_comm *tg_call_detach(struct tg_call *call, uintptr_t key, enum tg_operation_kind kind)
{
    if (!call->followed)
        return NULL;
    tg_calls_lock(call);
    struct tg_comm *comm = tg_comm_detach(key);
    if (comm && tg_operation_class(kind) == TG_CLASS_COLLECTIVE)
        tg_call_await(call, tg_enter_collective(call->name, comm, kind, MPI_PROC_NULL, TG_NONE));
    tg_calls_unlock(call);
    return comm;
}

/* Takes the place of tg_call_returned. */
static inline void tg_call_freed(struct tg_call *call, int result, uintptr_t key, struct tg_comm *comm,
                                 enum tg_operation_kind kind)
{
    bool is_freed = tg_call_returned(call, result);
    if (comm && is_freed) {
        tg_operation_run(call, comm, tg_collective(kind, TG_NONE, 0), NULL);
        tg_comm_release(comm);
    } else if (comm) {
        tg_comm_attach(key, comm);
    }
}

#endif
