/* monitored-mpi: takes steps of 10 ms on two ranks, until the file `stop` exists. See
 * measure_monitor_cost.py.
 *
 * A step computes until the clock's next 10 ms, and then makes 12 exchanges and an all-reduce. After every
 * 100 steps each rank appends to the file `cpu.PID` its mean CPU time for all but the computing. A step in
 * which a rank lost its core is left out, since the other rank spins meanwhile. */
#include <mpi.h>
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define PERIOD 0.01
#define LOST_TIME 20e-6

enum {
    BLOCK = 100,
    EXCHANGES = 12,
    NUMBERS = 512,
};

static double read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void communicate(int peer)
{
    static double sent[NUMBERS], received[NUMBERS];
    for (int i = 0; i < EXCHANGES; i++) {
        MPI_Request request;
        MPI_Irecv(received, NUMBERS, MPI_DOUBLE, peer, i, MPI_COMM_WORLD, &request);
        MPI_Send(sent, NUMBERS, MPI_DOUBLE, peer, i, MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Allreduce(sent, received, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

/* Returns the CPU time after the computing, and sets `lost` if the rank was off its core then. */
static double take_step(int peer, int *lost)
{
    double due = (double)(long)(read_clock(CLOCK_MONOTONIC) / PERIOD + 1) * PERIOD;
    while (read_clock(CLOCK_MONOTONIC) < due)
        continue;
    double cpu = read_clock(CLOCK_THREAD_CPUTIME_ID);
    communicate(peer);
    nvtxRangePop();
    nvtxRangePushA("step");
    cpu = read_clock(CLOCK_THREAD_CPUTIME_ID) - cpu;
    *lost = read_clock(CLOCK_MONOTONIC) - due - cpu > LOST_TIME;
    return cpu;
}

int main(int argc, char **argv)
{
    int rank;
    char name[32];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    snprintf(name, sizeof name, "cpu.%d", (int)getpid());
    FILE *blocks = fopen(name, "w");
    if (!blocks)
        return 1;
    nvtxRangePushA("step");
    for (int stops = 0; !stops;) {
        double cpu[BLOCK], sum = 0;
        int lost[BLOCK + 1], count = 0;
        for (int step = 0; step < BLOCK; step++)
            cpu[step] = take_step(1 - rank, &lost[step]);
        lost[BLOCK] = access("stop", F_OK) == 0;
        MPI_Allreduce(MPI_IN_PLACE, lost, BLOCK + 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
        stops = lost[BLOCK];
        for (int step = 0; step < BLOCK; step++) {
            sum += lost[step] ? 0 : cpu[step];
            count += lost[step] ? 0 : 1;
        }
        if (count > 0)
            fprintf(blocks, "%f %.9f\n", read_clock(CLOCK_MONOTONIC), sum / count);
        fflush(blocks);
    }
    nvtxRangePop();
    fclose(blocks);
    MPI_Finalize();
    return 0;
}
