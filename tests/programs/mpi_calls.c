/* Makes every MPI call that is wrapped, on four ranks. The argument chooses a family. Sizes differ from call
 * to call, so that a test can tell them apart. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define NO_STATUS MPI_STATUS_IGNORE

static int rank, in[4096], out[4096];
static const int counts[] = {1, 2, 3, 4}, displs[] = {0, 16, 32, 48};

/* Makes the blocking call, and then the non-blocking one. */
#define BOTH(blocking, immediate, ...) \
    do { \
        MPI_Request request; \
        blocking(__VA_ARGS__); \
        immediate(__VA_ARGS__, &request); \
        MPI_Wait(&request, NO_STATUS); \
    } while (0)

static void collectives(void)
{
    const int mine[] = {rank + 1, rank + 1, rank + 1, rank + 1};
    const MPI_Datatype types[] = {MPI_INT, MPI_INT, MPI_INT, MPI_INT};
    MPI_Datatype pair;
    MPI_Type_vector(2, 1, 3, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    BOTH(MPI_Barrier, MPI_Ibarrier, WORLD);
    BOTH(MPI_Bcast, MPI_Ibcast, in, 5, pair, 1, WORLD);
    /* With MPI_IN_PLACE, the arguments that MPI ignores are garbage. */
    BOTH(MPI_Gather, MPI_Igather, rank == 2 ? MPI_IN_PLACE : out, rank == 2 ? 99 : 3,
         rank == 2 ? MPI_DATATYPE_NULL : MPI_INT, in, 3, MPI_INT, 2, WORLD);
    BOTH(MPI_Gatherv, MPI_Igatherv, out, rank + 1, MPI_INT, in, rank ? NULL : counts, rank ? NULL : displs,
         MPI_INT, 0, WORLD);
    BOTH(MPI_Scatter, MPI_Iscatter, out, 6, MPI_INT, rank == 3 ? MPI_IN_PLACE : in, rank == 3 ? 0 : 6,
         MPI_INT, 3, WORLD);
    BOTH(MPI_Scatterv, MPI_Iscatterv, out, counts, displs, MPI_INT, in, rank + 1, MPI_INT, 0, WORLD);
    BOTH(MPI_Allgather, MPI_Iallgather, MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 7, MPI_INT, WORLD);
    BOTH(MPI_Allgatherv, MPI_Iallgatherv, out, rank + 1, MPI_INT, in, counts, displs, MPI_INT, WORLD);
    BOTH(MPI_Alltoall, MPI_Ialltoall, out, 2, MPI_INT, in, 2, MPI_INT, WORLD);
    BOTH(MPI_Alltoallv, MPI_Ialltoallv, out, mine, displs, MPI_INT, in, counts, displs, MPI_INT, WORLD);
    BOTH(MPI_Alltoallw, MPI_Ialltoallw, out, counts, displs, types, in, mine, displs, types, WORLD);
    BOTH(MPI_Reduce, MPI_Ireduce, out, in, 9, MPI_INT, MPI_SUM, 1, WORLD);
    BOTH(MPI_Allreduce, MPI_Iallreduce, out, in, 11, MPI_DOUBLE, MPI_SUM, WORLD);
    BOTH(MPI_Reduce_scatter, MPI_Ireduce_scatter, out, in, counts, MPI_INT, MPI_SUM, WORLD);
    BOTH(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, out, in, 3, MPI_INT, MPI_SUM, WORLD);
    BOTH(MPI_Scan, MPI_Iscan, out, in, 13, MPI_INT, MPI_SUM, WORLD);
    BOTH(MPI_Exscan, MPI_Iexscan, out, in, 14, MPI_INT, MPI_SUM, WORLD);

    MPI_Comm ring;
    const int twos[] = {2, 2};
    const MPI_Aint wide_places[] = {0, 64};
    MPI_Cart_create(WORLD, 1, (int[]){4}, (int[]){1}, 0, &ring);
    BOTH(MPI_Neighbor_allgather, MPI_Ineighbor_allgather, out, 15, MPI_INT, in, 15, MPI_INT, ring);
    BOTH(MPI_Neighbor_allgatherv, MPI_Ineighbor_allgatherv, out, 2, MPI_INT, in, twos, displs, MPI_INT, ring);
    BOTH(MPI_Neighbor_alltoall, MPI_Ineighbor_alltoall, out, 8, MPI_INT, in, 8, MPI_INT, ring);
    BOTH(MPI_Neighbor_alltoallv, MPI_Ineighbor_alltoallv, out, twos, displs, MPI_INT, in, twos, displs,
         MPI_INT, ring);
    BOTH(MPI_Neighbor_alltoallw, MPI_Ineighbor_alltoallw, out, twos, wide_places, types, in, twos,
         wide_places, types, ring);
    MPI_Type_free(&pair);
}

static void send_all(int to)
{
    static char attached[4096];
    MPI_Request requests[40];
    MPI_Buffer_attach(attached, sizeof attached);
    /* The peer has posted the receives for the ready sends. */
    MPI_Recv(in, 0, MPI_INT, to, 0, WORLD, NO_STATUS);
    MPI_Rsend(out, 1, MPI_INT, to, 1, WORLD);
    MPI_Irsend(out, 2, MPI_INT, to, 2, WORLD, &requests[0]);
    MPI_Bsend(out, 3, MPI_INT, to, 3, WORLD);
    MPI_Ibsend(out, 4, MPI_INT, to, 4, WORLD, &requests[1]);
    MPI_Ssend(out, 5, MPI_INT, to, 5, WORLD);
    MPI_Issend(out, 6, MPI_INT, to, 6, WORLD, &requests[2]);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    for (int size = 7; size <= 14; size++)
        MPI_Send(out, size, MPI_INT, to, size <= 8 ? 7 : size, WORLD);
    MPI_Send_init(out, 15, MPI_INT, to, 15, WORLD, &requests[0]);
    for (int i = 0; i < 3; i++) {
        MPI_Start(&requests[0]);
        MPI_Wait(&requests[0], NO_STATUS);
    }
    MPI_Wait(&requests[0], NO_STATUS); /* The request is inactive. */
    MPI_Request_free(&requests[0]);
    for (int i = 0; i < 40; i++)
        MPI_Isend(out, 20 + i, MPI_INT, to, 20, WORLD, &requests[i]);
    MPI_Waitall(40, requests, MPI_STATUSES_IGNORE);
}

static void receive_all(int from)
{
    MPI_Request requests[40];
    MPI_Message message;
    MPI_Status status;
    int done, index, indices[2];
    MPI_Irecv(in, 99, MPI_INT, from, 7, WORLD, &requests[0]);
    MPI_Cancel(&requests[0]);
    MPI_Wait(&requests[0], NO_STATUS);

    MPI_Irecv(in, 99, MPI_INT, from, 1, WORLD, &requests[0]);
    MPI_Irecv(in + 100, 99, MPI_INT, from, 2, WORLD, &requests[1]);
    MPI_Send(out, 0, MPI_INT, from, 0, WORLD);
    MPI_Waitany(2, requests, &index, NO_STATUS);
    MPI_Waitsome(2, requests, &done, indices, MPI_STATUSES_IGNORE);
    for (int tag = 3; tag <= 6; tag++) {
        MPI_Recv(in, 99, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        if (status.MPI_SOURCE != from || status.MPI_TAG != tag)
            MPI_Abort(WORLD, 1);
    }
    /* Receives with one sender and one tag complete in the opposite order to their posts. */
    MPI_Irecv(in, 99, MPI_INT, MPI_ANY_SOURCE, 7, WORLD, &requests[0]);
    MPI_Irecv(in + 100, 99, MPI_INT, from, 7, WORLD, &requests[1]);
    MPI_Wait(&requests[1], NO_STATUS);
    for (done = 0; !done;)
        MPI_Test(&requests[0], &done, NO_STATUS);

    MPI_Probe(MPI_ANY_SOURCE, 9, WORLD, NO_STATUS);
    MPI_Recv(in, 99, MPI_INT, from, 9, WORLD, NO_STATUS);
    for (done = 0; !done;)
        MPI_Iprobe(from, 10, WORLD, &done, NO_STATUS);
    MPI_Mprobe(from, MPI_ANY_TAG, WORLD, &message, NO_STATUS);
    MPI_Mrecv(in, 99, MPI_INT, &message, NO_STATUS);
    for (done = 0; !done;)
        MPI_Improbe(from, 11, WORLD, &done, &message, NO_STATUS);
    MPI_Imrecv(in, 99, MPI_INT, &message, &requests[0]);
    for (done = 0; !done;)
        MPI_Testany(1, requests, &index, &done, NO_STATUS);
    MPI_Irecv(in, 99, MPI_INT, from, 12, WORLD, &requests[0]);
    for (done = 0; !done;)
        MPI_Testsome(1, requests, &done, indices, MPI_STATUSES_IGNORE);
    MPI_Irecv(in, 99, MPI_INT, from, 13, WORLD, &requests[0]);
    MPI_Irecv(in + 100, 99, MPI_INT, from, 14, WORLD, &requests[1]);
    for (done = 0; !done;)
        MPI_Testall(2, requests, &done, MPI_STATUSES_IGNORE);

    MPI_Recv_init(in, 99, MPI_INT, MPI_ANY_SOURCE, 15, WORLD, &requests[0]);
    for (int i = 0; i < 3; i++) {
        MPI_Startall(1, requests);
        MPI_Wait(&requests[0], NO_STATUS);
    }
    MPI_Request_free(&requests[0]);
    for (size_t i = 0; i < 40; i++)
        MPI_Irecv(in + 100 * i, 99, MPI_INT, from, 20, WORLD, &requests[i]);
    MPI_Waitall(40, requests, MPI_STATUSES_IGNORE);
}

static void messages(void)
{
    (rank % 2 == 0 ? send_all : receive_all)(rank ^ 1);
    MPI_Barrier(WORLD);
    MPI_Sendrecv(out, 70, MPI_INT, rank < 3 ? rank + 1 : MPI_PROC_NULL, 70, in, 99, MPI_INT,
                 rank > 0 ? rank - 1 : MPI_PROC_NULL, 70, WORLD, NO_STATUS);
    MPI_Sendrecv_replace(in, 71, MPI_INT, rank, 71, rank, 71, WORLD, NO_STATUS);
}

/* Reduces `size` bytes on the communicator, and frees it. */
static void use(MPI_Comm *comm, int size)
{
    if (*comm == MPI_COMM_NULL)
        return;
    MPI_Allreduce(out, in, size, MPI_BYTE, MPI_BOR, *comm);
    MPI_Comm_free(comm);
}

static void communicators(void)
{
    MPI_Comm a, b, by_parity, between;
    MPI_Group world, three;
    MPI_Request request;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, 3, (int[]){3, 0, 1}, &three);

    /* Two communicators have the same members, and the ranks use them in different orders. */
    MPI_Comm_dup(WORLD, &a);
    MPI_Comm_idup(WORLD, &b, &request);
    MPI_Wait(&request, NO_STATUS);
    if (rank == 0)
        MPI_Iallreduce(out, in + 100, 2, MPI_BYTE, MPI_BOR, b, &request);
    use(&a, 1);
    if (rank != 0)
        MPI_Iallreduce(out, in + 100, 2, MPI_BYTE, MPI_BOR, b, &request);
    MPI_Wait(&request, NO_STATUS);
    MPI_Comm_free(&b);

    MPI_Comm_create(WORLD, three, &a);
    use(&a, 3);
    if (rank != 2) {
        MPI_Comm_create_group(WORLD, three, 5, &a);
        MPI_Bcast(in, 4, MPI_BYTE, 0, a);
        MPI_Comm_free(&a);
    }
    MPI_Cart_create(WORLD, 2, (int[]){2, 2}, (int[]){0, 0}, 0, &a);
    MPI_Cart_sub(a, (int[]){0, 1}, &b);
    use(&b, 5);
    MPI_Comm_free(&a);

    MPI_Comm_split(WORLD, rank % 2, -rank, &by_parity); /* The groups are 2,0 and 3,1. */
    MPI_Sendrecv(out, 6, MPI_BYTE, rank / 2, 0, in, 6, MPI_BYTE, rank / 2, 0, by_parity, NO_STATUS);
    MPI_Intercomm_create(by_parity, 0, WORLD, 3 - rank % 2, 9, &between);
    MPI_Bcast(in, 7, MPI_BYTE, rank == 0 ? MPI_ROOT : rank == 2 ? MPI_PROC_NULL : 1, between);
    MPI_Intercomm_merge(between, rank % 2, &a);
    use(&a, 8);
    MPI_Comm_free(&between);
    use(&by_parity, 9);
}

/* Makes the calls that the families above leave out. */
static void rarities(void)
{
    MPI_Comm comm;
    int next = (rank + 1) % 4, previous = (rank + 3) % 4, weight = 1;
    MPI_Comm_dup_with_info(WORLD, MPI_INFO_NULL, &comm);
    MPI_Comm_disconnect(&comm);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm);
    /* The topologies are a star around rank 0, and a ring that is built in two ways. */
    MPI_Graph_create(WORLD, 4, (int[]){3, 4, 5, 6}, (int[]){1, 2, 3, 0, 0, 0}, 0, &comm);
    MPI_Neighbor_alltoall(out, 1, MPI_INT, in, 1, MPI_INT, comm);
    MPI_Dist_graph_create(WORLD, 1, &rank, (int[]){1}, &next, &weight, MPI_INFO_NULL, 0, &comm);
    MPI_Neighbor_alltoall(out, 2, MPI_INT, in, 2, MPI_INT, comm);
    MPI_Dist_graph_create_adjacent(WORLD, 1, &previous, &weight, 1, &next, &weight, MPI_INFO_NULL, 0, &comm);
    MPI_Neighbor_alltoall(out, 5, MPI_INT, in, 5, MPI_INT, comm);

    static char attached[1024];
    MPI_Request requests[6];
    MPI_Buffer_attach(attached, sizeof attached);
    for (size_t i = 0; i < 3; i++)
        MPI_Irecv(in + 10 * i, 9, MPI_INT, previous, 0, WORLD, &requests[i]);
    MPI_Barrier(WORLD);
    MPI_Bsend_init(out, 1, MPI_INT, next, 0, WORLD, &requests[3]);
    MPI_Ssend_init(out, 2, MPI_INT, next, 0, WORLD, &requests[4]);
    MPI_Rsend_init(out, 3, MPI_INT, next, 0, WORLD, &requests[5]);
    MPI_Startall(3, requests + 3);
    MPI_Waitall(6, requests, MPI_STATUSES_IGNORE);
    for (int i = 3; i < 6; i++)
        MPI_Request_free(&requests[i]);
}

static void *exchange(void *tag)
{
    for (int i = 0, sent = 0, received; i < 200; i++) {
        MPI_Request requests[2];
        MPI_Irecv(&received, 1, MPI_INT, rank ^ 1, *(int *)tag, WORLD, &requests[0]);
        MPI_Isend(&sent, 1, MPI_INT, rank ^ 1, *(int *)tag, WORLD, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    return NULL;
}

static void threads(void)
{
    pthread_t other;
    pthread_create(&other, NULL, exchange, &(int){1});
    exchange(&(int){2});
    pthread_join(other, NULL);
}

/* Uses more tags than the wrappers keep sequence numbers for. */
static void tags(void)
{
    for (int tag = 0; tag < 140000; tag++)
        MPI_Sendrecv(out, 1, MPI_INT, rank, tag, in, 1, MPI_INT, rank, tag, WORLD, NO_STATUS);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } families[] = {{"collectives", collectives}, {"messages", messages}, {"communicators", communicators},
                    {"rarities", rarities},       {"threads", threads},   {"tags", tags}};
    const char *chosen = argc > 1 ? argv[1] : "";
    int provided;
    MPI_Init_thread(&argc, &argv, strcmp(chosen, "threads") == 0 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE,
                    &provided);
    MPI_Comm_rank(WORLD, &rank);
    for (size_t i = 0; i < sizeof families / sizeof *families; i++)
        if (strcmp(chosen, families[i].name) == 0)
            families[i].run();
    return MPI_Finalize();
}
