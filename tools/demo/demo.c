/* A stand-in for a training job, with a planted straggler: one rank's data loader is slow. It knows nothing
 * of tracegather, only NVTX and MPI.
 *
 *     tracegather-demo [STEPS [SLOW_RANK [EXTRA_MILLISECONDS]]] */
#include <mpi.h>
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "gpu.h"

enum {
    HALO = 1024,
    GRADIENTS = 4096
};

static long argument(int argc, char **argv, int index, long fallback)
{
    return index < argc ? strtol(argv[index], NULL, 10) : fallback;
}

/* Work on the host is a sleep, so that the demo behaves alike on two cores and on many. */
static void work(const char *name, long milliseconds, bool on_gpu)
{
    nvtxRangePushA(name);
    if (!on_gpu || !gpu_work(milliseconds))
        usleep((useconds_t)(1000 * milliseconds));
    nvtxRangePop();
}

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    long steps = argument(argc, argv, 1, 24), slow_rank = argument(argc, argv, 2, 2 % size),
         extra = argument(argc, argv, 3, 15);
    bool on_gpu = gpu_open(rank);
    if (rank == 0)
        printf("demo: %ld steps on %d ranks, %s; rank %ld loses %ld ms a step in data_load\n", steps, size,
               on_gpu ? "on the GPU" : "without a GPU", slow_rank, extra);

    static float edge[HALO], halo[HALO], gradients[GRADIENTS];
    MPI_Barrier(MPI_COMM_WORLD);
    for (long step = 0; step < steps; step++) {
        nvtxRangePushA("step");
        work("data_load", 2 + (rank == slow_rank ? extra : 0), false);
        work("forward", 6, on_gpu);
        MPI_Sendrecv(edge, HALO, MPI_FLOAT, (rank + 1) % size, 0, halo, HALO, MPI_FLOAT,
                     (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        work("backward", 12, on_gpu);
        MPI_Allreduce(MPI_IN_PLACE, gradients, GRADIENTS, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
        work("optimizer", 2, on_gpu);
        nvtxRangePop();
    }
    MPI_Finalize();
    return 0;
}
