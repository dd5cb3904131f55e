/* The unseen calls: those that can block, and of which we cannot tell for whom they wait. Their events have
 * no operation, by which the verdict knows not to trust their time. */
#include "call.h"
#include "core/log.h"
#include "front/words.h"

#define UNSEEN_AS(function, name, count) \
    TG_RARE_WRAPPER_OF(function, name, (TG_WORDS_##count(uintptr_t)), (TG_WORDS_##count())) \
    { \
        tg_call_returned(call, real(TG_WORDS_##count())); \
        return tg_call_end(call); \
    }
#define UNSEEN(function, count) UNSEEN_AS(function, function, count)

UNSEEN(MPI_Buffer_detach, 2)
UNSEEN_AS(MPI_Buffer_detach_c, MPI_Buffer_detach, 2)
UNSEEN(MPI_Comm_accept, 5)
UNSEEN(MPI_Comm_connect, 5)
UNSEEN(MPI_Comm_detach_buffer, 3)
UNSEEN_AS(MPI_Comm_detach_buffer_c, MPI_Comm_detach_buffer, 3)
UNSEEN(MPI_Comm_flush_buffer, 1)
UNSEEN(MPI_Comm_join, 2)
UNSEEN(MPI_Comm_set_info, 2)
UNSEEN(MPI_File_delete, 2)
UNSEEN(MPI_File_get_position_shared, 2)
UNSEEN(MPI_Lookup_name, 3)
UNSEEN(MPI_Publish_name, 3)
UNSEEN(MPI_Session_detach_buffer, 3)
UNSEEN_AS(MPI_Session_detach_buffer_c, MPI_Session_detach_buffer, 3)
UNSEEN(MPI_Session_flush_buffer, 1)
UNSEEN(MPI_Unpublish_name, 3)
UNSEEN(MPI_Win_set_info, 2)
UNSEEN(MPIX_Comm_agree, 2)
UNSEEN(MPIX_Comm_shrink, 2)
UNSEEN(MPIX_Stream_comm_create, 3)
UNSEEN(MPIX_Stream_comm_create_multiplex, 4)
UNSEEN(MPIX_Stream_recv, 9)
UNSEEN_AS(MPIX_Stream_recv_c, MPIX_Stream_recv, 9)
UNSEEN(MPIX_Stream_send, 8)
UNSEEN_AS(MPIX_Stream_send_c, MPIX_Stream_send, 8)
UNSEEN(MPIX_Threadcomm_finish, 1)
UNSEEN(MPIX_Threadcomm_free, 1)
UNSEEN(MPIX_Threadcomm_init, 3)
UNSEEN(MPIX_Threadcomm_start, 1)

/* The frame needs a parameter, which this call ignores. */
TG_RARE_WRAPPER(MPI_Buffer_flush, (uintptr_t unused), (unused))
{
    tg_call_returned(call, real(unused));
    return tg_call_end(call);
}

/* The launcher starts the processes of MPI_Comm_spawn without `run`, in a world of their own, so they are not
 * traced. They count as a loss. */
static int end_spawn(struct tg_call *call, int result, int root, MPI_Comm comm, int count,
                     const int *processes)
{
    tg_call_returned(call, result);
    tg_call_end(call);
    int rank = TG_NONE;
    /* The other ranks' arguments may be anything. */
    if (result != MPI_SUCCESS || !tg_session || !tg_mpi.Comm_rank || !tg_keeps_events(tg_session) ||
        tg_mpi.Comm_rank(comm, &rank) != MPI_SUCCESS || rank != root)
        return result;
    static _Atomic bool has_told;
    if (!atomic_exchange(&has_told, true))
        tg_log("the processes that %s starts are not traced", tg_call_name(call->name));
    for (int i = 0; i < count; i++)
        tg_record_dropped(TG_DROP_SPAWNED, processes[i]);
    return result;
}

TG_RARE_WRAPPER(MPI_Comm_spawn,
                (const char *command, char **arguments, int processes, MPI_Info info, int root, MPI_Comm comm,
                 MPI_Comm *children, int *errors),
                (command, arguments, processes, info, root, comm, children, errors))
{
    int result = real(command, arguments, processes, info, root, comm, children, errors);
    return end_spawn(call, result, root, comm, 1, &processes);
}

TG_RARE_WRAPPER(MPI_Comm_spawn_multiple,
                (int count, char **commands, char ***arguments, const int *processes, const MPI_Info *infos,
                 int root, MPI_Comm comm, MPI_Comm *children, int *errors),
                (count, commands, arguments, processes, infos, root, comm, children, errors))
{
    int result = real(count, commands, arguments, processes, infos, root, comm, children, errors);
    return end_spawn(call, result, root, comm, count, processes);
}
