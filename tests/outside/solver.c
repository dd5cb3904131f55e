#include <mpi.h>
#include <tracegather.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    for (int i = 0; i < 4; i++) {
        tracegather_step();
        tracegather_push("solve");
        MPI_Barrier(MPI_COMM_WORLD);
        tracegather_pop();
    }
    return MPI_Finalize();
}
