/* On one rank, makes 100,000 polls that find nothing with each call in turn, and then lets the call succeed.
 * Last, a thread polls as often and ends. With any argument, it only polls between pieces of work of 2 us. */
#include <mpi.h>
#include <pthread.h>

#define WORLD MPI_COMM_WORLD

enum {
    POLLS = 100000,
    WAYS = 6,
    FIRST_PROBE = 4,
};

static MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
static MPI_Message message;

static int poll_once(int way)
{
    int done, indices[2];
    MPI_Status statuses[2];
    switch (way) {
    case 0:
        MPI_Test(&requests[1], &done, MPI_STATUS_IGNORE);
        break;
    case 1:
        MPI_Testany(2, requests, indices, &done, MPI_STATUS_IGNORE);
        break;
    case 2:
        MPI_Testall(2, requests, &done, statuses);
        break;
    case 3:
        MPI_Testsome(2, requests, &done, indices, statuses);
        break;
    case FIRST_PROBE:
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &done, MPI_STATUS_IGNORE);
        break;
    default:
        MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &done, &message, MPI_STATUS_IGNORE);
    }
    return done;
}

static void *poll_in_vain(void *way)
{
    for (int i = 0; i < POLLS; i++)
        poll_once(*(int *)way);
    return NULL;
}

static void poll_amid_work(void)
{
    for (int i = 0; i < 1000; i++) {
        for (double until = MPI_Wtime() + 2e-6; MPI_Wtime() < until;)
            continue;
        poll_once(FIRST_PROBE);
    }
}

int main(int argc, char **argv)
{
    int provided, in[WAYS], out[WAYS] = {0};
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &provided);
    if (argc > 1) {
        poll_amid_work();
        return MPI_Finalize();
    }
    for (int way = 0; way < WAYS; way++) {
        MPI_Request send;
        if (way < FIRST_PROBE)
            MPI_Irecv(in, WAYS, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[1]);
        poll_in_vain(&way);
        /* The send passes no wrapper, so the message ends the spin as another rank's would. */
        PMPI_Isend(out, way + 1, MPI_INT, 0, way, WORLD, &send);
        while (!poll_once(way))
            continue;
        if (way == FIRST_PROBE)
            MPI_Recv(in, WAYS, MPI_INT, 0, way, WORLD, MPI_STATUS_IGNORE);
        if (way > FIRST_PROBE)
            MPI_Mrecv(in, WAYS, MPI_INT, &message, MPI_STATUS_IGNORE);
        PMPI_Wait(&send, MPI_STATUS_IGNORE);
    }
    pthread_t thread;
    pthread_create(&thread, NULL, poll_in_vain, &(int){FIRST_PROBE});
    pthread_join(thread, NULL);
    return MPI_Finalize();
}
