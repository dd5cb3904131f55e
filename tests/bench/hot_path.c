/* hot-path LOOP COUNT: runs one of the loops below, and prints nanoseconds. See measure_recorder.py. */
#include <dlfcn.h>
#include <mpi.h>
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static double read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static void read_clock_twice(long count)
{
    struct timespec now;
    for (long i = 0; i < 2 * count; i++)
        clock_gettime(CLOCK_MONOTONIC, &now);
}

static void push_and_pop(long count)
{
    static const char *const names[] = {"data_load", "forward", "backward", "optimizer_step"};
    for (long i = 0; i < count; i++) {
        nvtxRangePushA(names[i % 4]);
        nvtxRangePop();
    }
}

static void exchange(long count)
{
    double sent = 0, received;
    for (long i = 0; i < count; i += 3) {
        MPI_Request request;
        MPI_Irecv(&received, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, &request);
        MPI_Send(&sent, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

static void reduce(long count)
{
    double own = 0, sum;
    for (long i = 0; i < count; i++)
        MPI_Allreduce(&own, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static void call(const char *name)
{
    void (*function)(void) = (void (*)(void))dlsym(RTLD_DEFAULT, name);
    if (!function)
        exit(1);
    function();
}

static double pause_after(long count)
{
    call("tracegather_start");
    push_and_pop(count);
    double start = read_clock(CLOCK_MONOTONIC);
    call("tracegather_stop");
    return read_clock(CLOCK_MONOTONIC) - start;
}

static double cost_of_each(void (*loop)(long count), long count)
{
    loop(3);
    double start = read_clock(CLOCK_THREAD_CPUTIME_ID);
    loop(count);
    return (read_clock(CLOCK_THREAD_CPUTIME_ID) - start) / (double)count;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(long count);
    } loops[] = {
        {"clock", read_clock_twice}, {"nvtx", push_and_pop}, {"exchange", exchange}, {"reduce", reduce}};
    if (argc != 3)
        return 2;
    long count = strtol(argv[2], NULL, 10);
    MPI_Init(NULL, NULL);
    if (strcmp(argv[1], "pause") == 0)
        printf("ns: %f\n", pause_after(count));
    for (size_t i = 0; i < sizeof loops / sizeof *loops; i++)
        if (strcmp(argv[1], loops[i].name) == 0)
            printf("ns: %f\n", cost_of_each(loops[i].run, count));
    return MPI_Finalize();
}
