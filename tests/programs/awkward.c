/* Legal MPI programs of two ranks that a tracer easily gets wrong. The argument chooses one. Afterwards
 * rank 1 sends messages of two and three integers with tag 7, whose sequence numbers show whether the
 * earlier messages were counted. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int rank, values[16];
static MPI_Comm copy;
static MPI_Request request;

static void send(int count, MPI_Comm comm)
{
    MPI_Send(values, count, MPI_INT, 0, 7, comm);
}

static void *receive_from_copy(void *unused)
{
    MPI_Sendrecv(&rank, 1, MPI_INT, 1, 1, values, 1, MPI_INT, 1, 7, copy, MPI_STATUS_IGNORE);
    return unused;
}

/* Frees a communicator that another thread is using. Rank 1 tells the main thread when that thread is
 * inside its call. */
static void free_in_use(void)
{
    pthread_t thread;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Comm handle = copy;
    if (rank == 0 && pthread_create(&thread, NULL, receive_from_copy, NULL) != 0)
        return;
    if (rank == 1)
        MPI_Recv(values, 1, MPI_INT, 0, 1, copy, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        MPI_Comm_free(&handle);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        pthread_join(thread, NULL);
    else
        send(1, copy);
}

static void *await_request(void *unused)
{
    MPI_Request handle = request;
    MPI_Wait(&handle, MPI_STATUS_IGNORE);
    return unused;
}

static void cancel_from_elsewhere(void)
{
    pthread_t thread;
    if (rank == 0 && MPI_Irecv(values, 1, MPI_INT, 1, 7, MPI_COMM_WORLD, &request) == MPI_SUCCESS &&
        pthread_create(&thread, NULL, await_request, NULL) == 0) {
        MPI_Request handle = request;
        usleep(50000);
        MPI_Cancel(&handle);
        pthread_join(thread, NULL);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

static void free_after_arrival(void)
{
    for (int cancels = 0; cancels < 2; cancels++) {
        if (rank == 1) {
            send(1, MPI_COMM_WORLD);
            continue;
        }
        MPI_Irecv(values, 1, MPI_INT, cancels ? 1 : MPI_ANY_SOURCE, 7, MPI_COMM_WORLD, &request);
        for (int done = 0; !done;)
            MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
        if (cancels)
            MPI_Cancel(&request);
        MPI_Request_free(&request);
    }
}

/* The ranks first use their two new communicators in opposite orders. */
static void mpi_4(void)
{
#if OMPI_MAJOR_VERSION >= 5 || MPI_VERSION >= 4
    MPI_Comm copies[2];
    MPI_Request requests[2];
    MPI_Isendrecv(values, 1, MPI_INT, 1 - rank, 7, values + 1, 4, MPI_INT, 1 - rank, 7, MPI_COMM_WORLD,
                  &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < 2; i++) {
        MPI_Comm_idup_with_info(MPI_COMM_WORLD, MPI_INFO_NULL, &copies[i], &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    for (int i = 0; i < 2; i++) {
        if (rank == 1)
            MPI_Isend(values, 1 + i, MPI_INT, 0, 7, copies[i], &requests[i]);
        else
            MPI_Irecv(values + 8 * i, 8, MPI_INT, 1, 7, copies[1 - i], &requests[i]);
    }
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
#else
    puts("too old");
#endif
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } ways[] = {{"free-in-use", free_in_use},
                {"cancel", cancel_from_elsewhere},
                {"free-after-arrival", free_after_arrival},
                {"mpi-4", mpi_4}};
    int level;
    if (argc < 2)
        return puts("usage: awkward WAY") < 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++)
        if (strcmp(argv[1], ways[i].name) == 0)
            ways[i].run();
    for (int count = 2; count <= 3; count++) {
        if (rank == 1)
            send(count, MPI_COMM_WORLD);
        else
            MPI_Recv(values, 8, MPI_INT, 1, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    return MPI_Finalize();
}
