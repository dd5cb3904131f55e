/* Lists its own interruptions, so that an observer's can be picked out: gaps SECONDS SLEEP_MS
 *
 * A step reads the clock in a loop for 5 ms, and then sleeps if asked to. It prints nanoseconds:
 *
 *     gap START LENGTH RUNNABLE    a long interval between two readings, and the wait for the core within it
 *     sleep CPU_TIME               the cost of a sleep, which an observer can raise
 *
 * gaps.py is the same in Python. */
#include <fcntl.h>
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    BURST_NS = 5000000,
    SHORTEST_GAP_NS = 1000,
};

static long long read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static long long runnable_ns(int schedstat)
{
    char line[128] = "";
    const char *second = pread(schedstat, line, sizeof line - 1, 0) > 0 ? strchr(line, ' ') : NULL;
    if (!second) {
        perror("schedstat");
        exit(1);
    }
    return atoll(second);
}

static void list_gaps(int schedstat)
{
    long long runnable = runnable_ns(schedstat), last = read_clock(CLOCK_MONOTONIC);
    for (long long now, end = last + BURST_NS; last < end; last = now) {
        now = read_clock(CLOCK_MONOTONIC);
        if (now - last > SHORTEST_GAP_NS) {
            long long before = runnable;
            runnable = runnable_ns(schedstat);
            printf("gap %lld %lld %lld\n", last, now - last, runnable - before);
            now = read_clock(CLOCK_MONOTONIC);
        }
    }
}

static void time_a_sleep(long milliseconds)
{
    long long began = read_clock(CLOCK_THREAD_CPUTIME_ID);
    usleep(milliseconds * 1000);
    printf("sleep %lld\n", read_clock(CLOCK_THREAD_CPUTIME_ID) - began);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    /* A sample copies the stack, so this one is made as deep as a real program's. */
    volatile char depth[64 << 10];
    for (size_t i = 0; i < sizeof depth; i++)
        depth[i] = 0;
    static char output[16 << 20];
    setvbuf(stdout, output, _IOFBF, sizeof output);
    /* A process is sampled from its first event on. */
    nvtxMarkA("start");
    int schedstat = open("/proc/thread-self/schedstat", O_RDONLY);
    long long end = read_clock(CLOCK_MONOTONIC) + atoll(argv[1]) * 1000000000;
    long sleep_ms = atol(argv[2]);
    while (read_clock(CLOCK_MONOTONIC) < end) {
        list_gaps(schedstat);
        if (sleep_ms > 0)
            time_a_sleep(sleep_ms);
    }
    return depth[0];
}
