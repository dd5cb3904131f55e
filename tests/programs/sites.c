/* Makes MPI calls of each kind of wrapper, each from a line of its own. */
#include <mpi.h>
#include <stddef.h>

enum {
    MANY = 300
};

static void exchange(void)
{
    int sent = 0, received, sum, done;
    MPI_Request request;
    MPI_Irecv(&received, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
    for (int i = 0; i < 10000; i++)
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    MPI_Send(&sent, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
    for (done = 0; !done;)
        MPI_Testall(1, &request, &done, MPI_STATUSES_IGNORE);
    MPI_Allreduce(&received, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

int main(void)
{
    MPI_Comm copy;
    MPI_Request requests[MANY];
    MPI_Init(NULL, NULL);
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    for (int i = 0; i < 3; i++) {
        MPI_Barrier(copy);
        exchange();
        MPI_Barrier(MPI_COMM_WORLD);
    }
    for (int i = 0; i < MANY; i++)
        MPI_Ibarrier(copy, &requests[i]);
    MPI_Waitall(MANY, requests, MPI_STATUSES_IGNORE);
    MPI_Finalize();
    return 0;
}
