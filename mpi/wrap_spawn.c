/* The launcher starts the processes of MPI_Comm_spawn without `run`, in a world of their own, so they are not
 * traced. These wrappers count them as a loss, and say so. */
#include "core/log.h"
#include "runtime/record.h"
#include "symbols.h"

static void count_untraced(const char *call, int root, MPI_Comm comm, int count, const int *processes)
{
    int rank = TG_NONE;
    if (!tg_session || !tg_mpi.Comm_rank || !tg_keeps_events(tg_session))
        return;
    /* The other ranks' arguments may be anything. */
    if (tg_mpi.Comm_rank(comm, &rank) != MPI_SUCCESS || rank != root)
        return;
    static _Atomic bool has_told;
    if (!atomic_exchange(&has_told, true))
        tg_log("the processes that %s starts are not traced", call);
    for (int i = 0; i < count; i++)
        tg_record_dropped(TG_DROP_SPAWNED, processes[i]);
}

TG_EXPORT int MPI_Comm_spawn(const char *command, char *arguments[], int processes, MPI_Info info, int root,
                             MPI_Comm comm, MPI_Comm *children, int errors[])
{
    __typeof__(MPI_Comm_spawn) *real = (__typeof__(MPI_Comm_spawn) *)tg_mpi_next(__func__);
    int result = real(command, arguments, processes, info, root, comm, children, errors);
    if (result == MPI_SUCCESS)
        count_untraced(__func__, root, comm, 1, &processes);
    return result;
}

TG_EXPORT int MPI_Comm_spawn_multiple(int count, char *commands[], char **arguments[], const int processes[],
                                      const MPI_Info infos[], int root, MPI_Comm comm, MPI_Comm *children,
                                      int errors[])
{
    __typeof__(MPI_Comm_spawn_multiple) *real = (__typeof__(MPI_Comm_spawn_multiple) *)tg_mpi_next(__func__);
    int result = real(count, commands, arguments, processes, infos, root, comm, children, errors);
    if (result == MPI_SUCCESS)
        count_untraced(__func__, root, comm, count, processes);
    return result;
}
