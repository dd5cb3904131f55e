/* The wrappers that synchronise one-sided communication: fences, active-target epochs, locks and flushes.
 *
 * An active-target epoch is recorded as the signals that it implies (core/model.h). An origin may wait for
 * the target's post in MPI_Win_start or only in MPI_Win_complete, so the first probes and the second
 * receives.
 *
 *     target   MPI_Win_post --exposed--+------------------+     +--> MPI_Win_wait
 *     origin                           MPI_Win_start  ...  MPI_Win_complete --accessed */
#include "freeing.h"

/* `describe` runs once the call has taken effect. It can use `known`, the struct tg_comm of `win`. */
#define WRAP(function, parameters, arguments, await, describe) \
    TG_RARE_WRAPPER(function, parameters, arguments) \
    { \
        (await); \
        struct tg_comm *known = \
            tg_call_returned(call, real arguments) ? tg_comm_find(TG_WIN_KEY(win)) : NULL; \
        if (known) \
            (describe); \
        return tg_call_end(call); \
    }

WRAP(MPI_Win_fence, (int mode, MPI_Win win), (mode, win),
     tg_await_collective(call, TG_WIN_KEY(win), TG_FENCE, MPI_PROC_NULL, TG_NONE),
     tg_operation_run(call, known, tg_collective(TG_FENCE, TG_NONE, 0), NULL))

TG_RARE_WRAPPER(MPI_Win_free, (MPI_Win * win), (win))
{
    uintptr_t key = win ? TG_WIN_KEY(*win) : 0;
    struct tg_comm *freed = tg_call_detach(call, key, TG_WIN_FREE);
    tg_call_freed(call, real(win), key, freed, TG_WIN_FREE);
    return tg_call_end(call);
}

static void add_signals(struct tg_call *call, struct tg_comm *win, struct tg_rank_list peers,
                        enum tg_operation_kind kind, int tag)
{
    for (int i = 0; i < peers.count; i++) {
        struct tg_operation signal = {.kind = kind, .peer = peers.ranks[i], .tag = tag, .sequence = TG_NONE};
        if (kind == TG_PROBE)
            tg_operation_resolve(win, &signal, NULL, false);
        tg_operation_run(call, win, signal, NULL);
    }
}

static void open_epoch(struct tg_call *call, struct tg_comm *win, MPI_Group group, struct tg_rank_list *peers,
                       enum tg_operation_kind kind)
{
    if (tg_ranks_of_group(group, peers))
        add_signals(call, win, *peers, kind, TG_TAG_EXPOSED);
    else if (call->event)
        tg_record_dropped(TG_DROP_MEMORY, 1);
}

static void end_access(struct tg_call *call, struct tg_comm *win)
{
    add_signals(call, win, win->rma.targets, TG_RECEIVE, TG_TAG_EXPOSED);
    add_signals(call, win, win->rma.targets, TG_SEND, TG_TAG_ACCESSED);
    win->rma.targets.count = 0;
}

static void end_exposure(struct tg_call *call, struct tg_comm *win, bool is_done)
{
    if (!is_done) {
        call->flags = TG_EVENT_EMPTY_POLL;
        return;
    }
    add_signals(call, win, win->rma.origins, TG_RECEIVE, TG_TAG_ACCESSED);
    win->rma.origins.count = 0;
}

static void await_origins(struct tg_call *call, MPI_Win handle)
{
    if (!call->followed)
        return;
    tg_calls_lock(call);
    const struct tg_comm *win = tg_comm_find(TG_WIN_KEY(handle));
    for (int i = 0; win && i < win->rma.origins.count; i++)
        tg_call_await(call, (struct tg_live_wait){TG_NONE, win->rma.origins.ranks[i], TG_NONE,
                                                  win->live_index, call->name, TG_RECEIVE});
    tg_calls_unlock(call);
}

WRAP(MPI_Win_post, (MPI_Group group, int mode, MPI_Win win), (group, mode, win), TG_NOTHING_AWAITED,
     open_epoch(call, known, group, &known->rma.origins, TG_SEND))
WRAP(MPI_Win_start, (MPI_Group group, int mode, MPI_Win win), (group, mode, win), TG_NOTHING_AWAITED,
     open_epoch(call, known, group, &known->rma.targets, TG_PROBE))
WRAP(MPI_Win_complete, (MPI_Win win), (win), TG_NOTHING_AWAITED, end_access(call, known))
WRAP(MPI_Win_wait, (MPI_Win win), (win), await_origins(call, win), end_exposure(call, known, true))
WRAP(MPI_Win_test, (MPI_Win win, int *done), (win, done), await_origins(call, win),
     end_exposure(call, known, *done))

/* It waits for nobody itself, but programs spin on it while they watch a flag in the RMA window. */
WRAP(MPI_Win_sync, (MPI_Win win), (win), TG_NOTHING_AWAITED, call->is_idle = true)

/* A `rank` of MPI_ANY_SOURCE stands for all members. */
static void add_passive(struct tg_call *call, struct tg_comm *win, enum tg_operation_kind kind, int rank,
                        bool is_exclusive)
{
    if (rank != MPI_PROC_NULL)
        tg_operation_run(call, win,
                         tg_message(win, kind, rank, is_exclusive ? TG_TAG_EXCLUSIVE : MPI_ANY_TAG, 0), NULL);
}

static void lock(struct tg_call *call, struct tg_comm *win, int rank, bool is_exclusive)
{
    if (is_exclusive)
        tg_map_try_add(&win->rma.exclusive_locks, (uint32_t)rank);
    add_passive(call, win, TG_LOCK, rank, is_exclusive);
}

static void unlock(struct tg_call *call, struct tg_comm *win, int rank)
{
    add_passive(call, win, TG_UNLOCK, rank, tg_map_find(&win->rma.exclusive_locks, (uint32_t)rank) != NULL);
    tg_map_remove(&win->rma.exclusive_locks, (uint32_t)rank);
}

WRAP(MPI_Win_lock, (int type, int rank, int mode, MPI_Win win), (type, rank, mode, win), TG_NOTHING_AWAITED,
     lock(call, known, rank, type == MPI_LOCK_EXCLUSIVE))
WRAP(MPI_Win_unlock, (int rank, MPI_Win win), (rank, win), TG_NOTHING_AWAITED, unlock(call, known, rank))
WRAP(MPI_Win_lock_all, (int mode, MPI_Win win), (mode, win), TG_NOTHING_AWAITED,
     add_passive(call, known, TG_LOCK, MPI_ANY_SOURCE, false))
WRAP(MPI_Win_unlock_all, (MPI_Win win), (win), TG_NOTHING_AWAITED,
     add_passive(call, known, TG_UNLOCK, MPI_ANY_SOURCE, false))

#define WRAP_FLUSH(function) \
    WRAP(function, (int rank, MPI_Win win), (rank, win), TG_NOTHING_AWAITED, \
         add_passive(call, known, TG_WIN_FLUSH, rank, false)) \
    WRAP(function##_all, (MPI_Win win), (win), TG_NOTHING_AWAITED, \
         add_passive(call, known, TG_WIN_FLUSH, MPI_ANY_SOURCE, false))

WRAP_FLUSH(MPI_Win_flush)
WRAP_FLUSH(MPI_Win_flush_local)
