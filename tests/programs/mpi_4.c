/* Makes the calls that came with MPI 4, on two ranks. The argument chooses a family, and the program fails if
 * its MPI lacks that. With -DLIBRARY it is a function for a program that has started MPI. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#if MPI_VERSION < 4 && OMPI_MAJOR_VERSION < 5
#include <mpi-ext.h>
#define INIT(name) MPIX_##name##_init
#else
#define INIT(name) MPI_##name##_init
#define HAS_SESSIONS
#endif

#define WORLD MPI_COMM_WORLD

static int rank, in[256], out[256];
static MPI_Status statuses[4];

static void persistent(void)
{
    MPI_Request requests[4];
    out[0] = rank + 1;
    INIT(Allreduce)(out, in, 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &requests[0]);
    INIT(Bcast)(in + 8, 2, MPI_INT, 1, WORLD, MPI_INFO_NULL, &requests[1]);
    INIT(Alltoall)(out, 3, MPI_INT, in + 16, 3, MPI_INT, WORLD, MPI_INFO_NULL, &requests[2]);
    INIT(Barrier)(WORLD, MPI_INFO_NULL, &requests[3]);
    MPI_Startall(4, requests);
    MPI_Waitall(4, requests, statuses);
    /* The ranks may start them in different orders. */
    for (int i = 0; i < 4; i++)
        MPI_Start(&requests[rank ? 3 - i : i]);
    MPI_Waitall(4, requests, statuses);
    for (int i = 0; i < 4; i++)
        MPI_Request_free(&requests[i]);
}

#ifdef HAS_SESSIONS
static void partitioned(void)
{
    MPI_Request requests[2];
    out[0] = 3;
    for (int i = 0; i < 2; i++) {
        if (rank == 1)
            MPI_Psend_init(out, 4, 2 + i, MPI_INT, 0, 7, WORLD, MPI_INFO_NULL, &requests[i]);
        else
            MPI_Precv_init(in + 16 * (size_t)i, 4, 2 + i, MPI_INT, 1, 7, WORLD, MPI_INFO_NULL, &requests[i]);
    }
    for (int turn = 0; turn < 2; turn++) {
        MPI_Start(&requests[rank]);
        MPI_Start(&requests[1 - rank]);
        if (rank == 1) {
            MPI_Pready_list(2, (int[]){0, 3}, requests[1]);
            MPI_Pready_range(1, 2, requests[1]);
            for (int i = 0; i < 4; i++)
                MPI_Pready(i, requests[0]);
        }
        for (int arrived = 0; rank == 0 && !arrived;)
            MPI_Parrived(requests[0], 3, &arrived);
        MPI_Waitall(2, requests, statuses);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

static void slow_partitions(void)
{
    MPI_Request requests[2];
    MPI_Psend_init(out, 4, 8, MPI_INT, 1 - rank, 0, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(in, 4, 8, MPI_INT, 1 - rank, 0, WORLD, MPI_INFO_NULL, &requests[1]);
    for (int turn = 0; turn < 10; turn++) {
        MPI_Startall(2, requests);
        for (int partition = 0; partition < 4; partition++) {
            usleep(5000);
            MPI_Pready(partition, requests[0]);
        }
        MPI_Waitall(2, requests, statuses);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

static void use_a_session(void)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "tests", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_rank(comm, &rank);
    out[0] = rank + 1;
    MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, comm);
    MPI_Sendrecv(out, 2, MPI_INT, 1 - rank, 0, in + 1, 2, MPI_INT, 1 - rank, 0, comm, statuses);
    MPI_Group_free(&group);
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
}
#endif

#if MPI_VERSION >= 4
static void large(void)
{
    const MPI_Count counts[] = {1, 2};
    const MPI_Aint places[] = {0, 8};
    MPI_Request request;
    MPI_File file;
    MPI_Win win;
    int *memory;
    out[0] = rank + 1;
    MPI_Allreduce_c(out, in, 1, MPI_INT, MPI_SUM, WORLD);
    MPI_Allgatherv_c(out, rank + 1, MPI_INT, in + 8, counts, places, MPI_INT, WORLD);
    /* The two forms of a call share their messages. */
    MPI_Irecv_c(in + 32, 9, MPI_INT, 1 - rank, 0, WORLD, &request);
    MPI_Send(out, 3, MPI_INT, 1 - rank, 0, WORLD);
    MPI_Wait(&request, statuses);
    MPI_Isend_c(out, 4, MPI_INT, 1 - rank, 0, WORLD, &request);
    MPI_Recv(in + 32, 9, MPI_INT, 1 - rank, 0, WORLD, statuses);
    MPI_Wait(&request, statuses);
    MPI_Win_allocate_c(64, 4, MPI_INFO_NULL, WORLD, &memory, &win);
    MPI_Win_fence(0, win);
    MPI_Put_c(out, 5, MPI_INT, 1 - rank, 0, 5, MPI_INT, win);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
    MPI_File_open(WORLD, "../large", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_write_at_all_c(file, 24 * (MPI_Offset)rank, out, 6, MPI_INT, statuses);
    MPI_File_close(&file);
    /* A root that is alone moves nothing, so this count needs no memory. */
    MPI_Bcast_c(in, (MPI_Count)3 << 30, MPI_SHORT, 0, MPI_COMM_SELF);
}
#endif

static int run(const char *family)
{
    MPI_Comm_rank(WORLD, &rank);
    if (strcmp(family, "persistent") == 0)
        persistent();
#ifdef HAS_SESSIONS
    else if (strcmp(family, "partitioned") == 0)
        partitioned();
    else if (strcmp(family, "slow-partitions") == 0)
        slow_partitions();
    else if (strcmp(family, "session-in-world") == 0)
        use_a_session();
#endif
#if MPI_VERSION >= 4
    else if (strcmp(family, "large") == 0)
        large();
#endif
    else
        return 1;
    return 0;
}

#ifdef LIBRARY
int run_family(const char *family);
int run_family(const char *family)
{
    int initialized;
    MPI_Initialized(&initialized);
    return initialized ? run(family) : 1;
}
#else
int main(int argc, char **argv)
{
    int failed = 0;
    if (strcmp(argv[1], "session") != 0) {
        MPI_Init(&argc, &argv);
        failed = run(argv[1]);
        MPI_Finalize();
    }
#ifdef HAS_SESSIONS
    if (strcmp(argv[1], "session") == 0)
        use_a_session();
#endif
    if (rank == 0)
        printf("%d\n", in[0]);
    return failed;
}
#endif
