/* Shows in the thread's live state what a call is about to wait for, so that `hang` can tell if the call
 * never returns. Nothing here calls MPI, because the real call has not checked the arguments yet. */
#ifndef TG_MPI_WAITS_H
#define TG_MPI_WAITS_H

#include "call.h"

/* Adds one wait. A poll that is repeated adds its wait only once. */
TG_INLINE void tg_call_await(struct tg_call *call, struct tg_live_wait wait)
{
    uint8_t count = call->live->wait_count;
    for (uint8_t i = 0; tg_is_single_poll(call->name) && i < count; i++) {
        const struct tg_live_wait *shown = &call->live->waits[i];
        if (shown->sequence == wait.sequence && shown->peer == wait.peer && shown->kind == wait.kind &&
            shown->communicator == wait.communicator)
            return;
    }
    if (count < TG_LIVE_WAITS) {
        call->live->waits[count] = wait;
        call->live->wait_count = count + 1;
    }
}

/* Adds a collective to the communicator's history, and returns its wait. The root and the bytes are
 * TG_NONE unless all members must agree on them. The caller holds tg_calls_lock. */
TG_INLINE struct tg_live_wait tg_enter_collective(enum tg_call_name name, const struct tg_comm *comm,
                                                  enum tg_operation_kind kind, int root, int64_t bytes)
{
    int64_t sequence = comm->collectives + comm->children;
    if (comm->live_index != TG_NO_LIVE_COMM)
        tg_live_comm_enter(&tg_session->live_state.communicators[comm->live_index], sequence, name,
                           comm->is_inter ? TG_NONE : tg_comm_peer(comm, root),
                           comm->is_inter ? TG_NONE : bytes);
    return (struct tg_live_wait){sequence, TG_NONE, TG_NONE, comm->live_index, name, kind};
}

TG_INLINE void tg_await_collective(struct tg_call *call, uintptr_t key, enum tg_operation_kind kind, int root,
                                   int64_t bytes)
{
    if (!TG_LIKELY(call->followed))
        return;
    tg_calls_lock(call);
    const struct tg_comm *comm = tg_call_hold(call, key);
    if (comm)
        tg_call_await(call, tg_enter_collective(call->name, comm, kind, root, bytes));
    tg_calls_unlock(call);
}

TG_INLINE void tg_await_message(struct tg_call *call, MPI_Comm handle, enum tg_operation_kind kind, int rank,
                                int tag)
{
    if (!TG_LIKELY(call->followed) || rank == MPI_PROC_NULL)
        return;
    tg_calls_lock(call);
    const struct tg_comm *comm = tg_call_hold(call, TG_KEY(handle));
    if (comm)
        tg_call_await(call, (struct tg_live_wait){TG_NONE, tg_comm_peer(comm, rank),
                                                  tag == MPI_ANY_TAG ? TG_NONE : tag, comm->live_index,
                                                  call->name, kind});
    tg_calls_unlock(call);
}

#endif
