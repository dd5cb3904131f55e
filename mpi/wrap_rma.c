/* The wrappers of the one-sided calls that take counts: those that make an RMA window, and those that move
 * data. wrap_epochs.c has the synchronisation. */
#include "requests.h"

static void create(struct tg_call *call, struct tg_comm *base, MPI_Win handle, int64_t bytes)
{
    struct tg_comm *win = tg_comm_derive(base);
    if (!win)
        return;
    tg_enter_collective(call->name, win, TG_WIN_CREATE, MPI_PROC_NULL, TG_NONE);
    tg_operation_run(call, win, tg_collective(TG_WIN_CREATE, TG_NONE, bytes), NULL);
    tg_comm_attach(TG_WIN_KEY(handle), win);
}

#define WRAP_CREATION(function, parameters, arguments, bytes) \
    TG_WRAP_ON_COMM(TG_RARE_WRAPPER, function, parameters, arguments, \
                    tg_await_collective(call, TG_KEY(comm), TG_WIN_CREATE, MPI_PROC_NULL, TG_NONE), \
                    create(call, known, *win, bytes))

#define WRAP_ALLOCATION(function) \
    WRAP_CREATION( \
        function, \
        (MPI_Aint size, tg_displacement unit, MPI_Info info, MPI_Comm comm, void *base, MPI_Win *win), \
        (size, unit, info, comm, base, win), size)

WRAP_CREATION(MPI_Win_create,
              (void *base, MPI_Aint size, tg_displacement unit, MPI_Info info, MPI_Comm comm, MPI_Win *win),
              (base, size, unit, info, comm, win), size)
WRAP_ALLOCATION(MPI_Win_allocate)
WRAP_ALLOCATION(MPI_Win_allocate_shared)

struct access {
    enum tg_operation_kind kind;
    int rank;
    int64_t count;
    MPI_Datatype type;
};

/* `request` is NULL for a call that has none. */
static int end_access(struct tg_call *call, int result, MPI_Win handle, struct access access,
                      const MPI_Request *request)
{
    struct tg_comm *win = tg_call_returned(call, result) ? tg_comm_find(TG_WIN_KEY(handle)) : NULL;
    if (win && access.rank != MPI_PROC_NULL) {
        struct tg_operation operation =
            tg_message(win, access.kind, access.rank, MPI_ANY_TAG, tg_bytes_of(access.count, access.type));
        if (request)
            tg_operation_post(call, win, operation, *request);
        else
            tg_operation_run(call, win, operation, NULL);
    }
    return tg_call_end(call);
}

#define TARGET_PARAMETERS int rank, MPI_Aint displacement, tg_count count, MPI_Datatype type
#define TARGET_ARGUMENTS rank, displacement, count, type
#define ORIGIN_PARAMETERS(pointer) pointer origin, tg_count origin_count, MPI_Datatype origin_type
#define ORIGIN_ARGUMENTS origin, origin_count, origin_type

/* The parameters are those before the window. */
#define WRAP_ACCESS(plain, with_request, parameters, arguments, kind) \
    TG_RARE_WRAPPER(plain, (TG_LIST parameters, MPI_Win win), (TG_LIST arguments, win)) \
    { \
        return end_access(call, real(TG_LIST arguments, win), win, (struct access){kind, rank, count, type}, \
                          NULL); \
    } \
    TG_RARE_WRAPPER(with_request, (TG_LIST parameters, MPI_Win win, MPI_Request * request), \
                    (TG_LIST arguments, win, request)) \
    { \
        return end_access(call, real(TG_LIST arguments, win, request), win, \
                          (struct access){kind, rank, count, type}, request); \
    }

#define FETCHING (op == tg_mpi.no_op ? TG_GET : TG_ACCUMULATE)

WRAP_ACCESS(MPI_Put, MPI_Rput, (ORIGIN_PARAMETERS(const void *), TARGET_PARAMETERS),
            (ORIGIN_ARGUMENTS, TARGET_ARGUMENTS), TG_PUT)
WRAP_ACCESS(MPI_Get, MPI_Rget, (ORIGIN_PARAMETERS(void *), TARGET_PARAMETERS),
            (ORIGIN_ARGUMENTS, TARGET_ARGUMENTS), TG_GET)
WRAP_ACCESS(MPI_Accumulate, MPI_Raccumulate, (ORIGIN_PARAMETERS(const void *), TARGET_PARAMETERS, MPI_Op op),
            (ORIGIN_ARGUMENTS, TARGET_ARGUMENTS, op), TG_ACCUMULATE)
WRAP_ACCESS(MPI_Get_accumulate, MPI_Rget_accumulate,
            (ORIGIN_PARAMETERS(const void *), void *result, tg_count result_count, MPI_Datatype result_type,
             TARGET_PARAMETERS, MPI_Op op),
            (ORIGIN_ARGUMENTS, result, result_count, result_type, TARGET_ARGUMENTS, op), FETCHING)

#ifndef TG_LARGE_COUNTS
WRAP_CREATION(MPI_Win_create_dynamic, (MPI_Info info, MPI_Comm comm, MPI_Win *win), (info, comm, win), 0)

TG_RARE_WRAPPER(MPI_Fetch_and_op,
                (const void *origin, void *result, MPI_Datatype type, int rank, MPI_Aint displacement,
                 MPI_Op op, MPI_Win win),
                (origin, result, type, rank, displacement, op, win))
{
    return end_access(call, real(origin, result, type, rank, displacement, op, win), win,
                      (struct access){FETCHING, rank, 1, type}, NULL);
}

TG_RARE_WRAPPER(MPI_Compare_and_swap,
                (const void *origin, const void *expected, void *result, MPI_Datatype type, int rank,
                 MPI_Aint displacement, MPI_Win win),
                (origin, expected, result, type, rank, displacement, win))
{
    return end_access(call, real(origin, expected, result, type, rank, displacement, win), win,
                      (struct access){TG_ACCUMULATE, rank, 1, type}, NULL);
}
#endif
