/* The MPI job that tests/fixtures/nsight/record runs under nsys, and that a test also runs under our
 * recorder.
 *
 *     under-nsys calls                           on 4 ranks: each kind of call once
 *     under-nsys steps SLOW_RANK wait|test       a ring, in which that rank works 4 ms more in each step */
#include <dlfcn.h>
#include <mpi.h>
#include <nvtx3/nvToolsExt.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    ROOM = 100,
};

static double sent[ROOM], received[4 * ROOM];
static int rank, size, next, previous;

static void exchange_messages(MPI_Comm ring)
{
    MPI_Request requests[3];
    MPI_Irecv(received, ROOM, MPI_DOUBLE, previous, 1, ring, &requests[0]);
    MPI_Isend(sent, 10, MPI_DOUBLE, next, 1, ring, &requests[1]);
    MPI_Isend(sent, 11, MPI_DOUBLE, next, 2, ring, &requests[2]);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    MPI_Recv(received, ROOM, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, ring, MPI_STATUS_IGNORE);
    MPI_Barrier(ring);
    MPI_Sendrecv(sent, 12, MPI_DOUBLE, next, 3, received, ROOM, MPI_DOUBLE, previous, 3, ring,
                 MPI_STATUS_IGNORE);
    MPI_Sendrecv_replace(sent, 13, MPI_DOUBLE, rank ^ 1, 4, rank ^ 1, 4, ring, MPI_STATUS_IGNORE);
    MPI_Sendrecv(sent, 14, MPI_DOUBLE, rank == 0 ? 1 : MPI_PROC_NULL, 5, received, ROOM, MPI_DOUBLE,
                 rank == 1 ? 0 : MPI_PROC_NULL, 5, ring, MPI_STATUS_IGNORE);
    MPI_Send_init(sent, 15, MPI_DOUBLE, next, 6, ring, &requests[0]);
    MPI_Recv_init(received, ROOM, MPI_DOUBLE, previous, 6, ring, &requests[1]);
    for (int i = 0; i < 2; i++) {
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE); /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker) */
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

static void make_collectives(MPI_Comm comm)
{
    MPI_Request request;
    MPI_Allreduce(sent, received, 5, MPI_DOUBLE, MPI_SUM, comm);
    MPI_Bcast(sent, 7, MPI_DOUBLE, 1, comm);
    MPI_Reduce(sent, received, 3, MPI_DOUBLE, MPI_SUM, 0, comm);
    MPI_Allgather(sent, 2, MPI_DOUBLE, received, 2, MPI_DOUBLE, comm);
    MPI_Alltoall(sent, 4, MPI_DOUBLE, received, 4, MPI_DOUBLE, comm);
    MPI_Gather(sent, 6, MPI_DOUBLE, received, 6, MPI_DOUBLE, 1, comm);
    MPI_Scatter(sent, 8, MPI_DOUBLE, received, 8, MPI_DOUBLE, 0, comm);
    MPI_Scan(sent, received, 9, MPI_DOUBLE, MPI_SUM, comm);
    MPI_Reduce_scatter_block(sent, received, 2, MPI_DOUBLE, MPI_SUM, comm);
    MPI_Iallreduce(sent, received, 1, MPI_DOUBLE, MPI_SUM, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* With no communicator the real NCCL fails, but only after it has pushed its range and its payload. */
static void call_nccl(void)
{
    enum {
        FLOAT = 7
    };
    void *library = getenv("NCCL_LIBRARY") ? dlopen(getenv("NCCL_LIBRARY"), RTLD_NOW) : NULL;
    int (*send)(const void *, size_t, int, int, void *, void *) = library ? dlsym(library, "ncclSend") : NULL;
    if (send)
        send(sent, 25, FLOAT, next, NULL, NULL);
}

static void make_calls(void)
{
    MPI_Comm copy, half;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    exchange_messages(copy);
    /* The ranks count backwards in this one, and its handle is then used again for other members. */
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);
    make_collectives(half);
    MPI_Comm_free(&half);
    MPI_Comm_split(MPI_COMM_WORLD, rank / 2, rank, &half);
    MPI_Barrier(half);
    make_collectives(MPI_COMM_WORLD);
    call_nccl();
    nvtxNameCategoryA(3, "solver");
    nvtxMarkEx(&(nvtxEventAttributes_t){NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE, 3, NVTX_COLOR_ARGB,
                                        0xff00ff7f, NVTX_PAYLOAD_TYPE_DOUBLE, .payload.dValue = 0.5,
                                        .messageType = NVTX_MESSAGE_TYPE_ASCII, .message.ascii = "residual"});
    nvtxRangeEnd(nvtxRangeStartA("started and ended"));
    nvtxRangePushA("never popped");
}

static void work(const char *name, long milliseconds)
{
    nvtxRangePushA(name);
    nanosleep(&(struct timespec){0, milliseconds * 1000000}, NULL);
    nvtxRangePop();
}

static void make_steps(int slow_rank, int tests)
{
    const char *count = getenv("STEPS");
    for (long steps = count ? strtol(count, NULL, 10) : 30; steps > 0; steps--) {
        MPI_Request request;
        work("solve", 4);
        work("output", rank == slow_rank ? 6 : 2);
        MPI_Irecv(received, ROOM, MPI_DOUBLE, previous, 0, MPI_COMM_WORLD, &request);
        MPI_Send(sent, 10, MPI_DOUBLE, next, 0, MPI_COMM_WORLD);
        for (int is_done = !tests; !is_done;)
            MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Allreduce(sent, received, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    if (argc == 4)
        make_steps((int)strtol(argv[2], NULL, 10), strcmp(argv[3], "test") == 0);
    else
        make_calls();
    MPI_Finalize();
    return 0;
}
