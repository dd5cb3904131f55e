/* Measures how much of its own time it loses to an observer: gaps SECONDS SLEEP_MS
 *
 * A step reads the clock in a loop for 5 ms, and then sleeps if asked to. A long interval between two
 * readings is an interruption. Waits for the core are subtracted, since they are another process's CPU time.
 * The CPU time of a sleep is added, since an observer can make each switch dearer. For every hundred steps
 * the program prints the share of the time that was lost. gaps.py is the same in Python. */
#include <fcntl.h>
#include <nvtx3/nvToolsExt.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    BURST_NS = 5000000,
    SHORTEST_GAP_NS = 1000,
    STEPS = 100,
};

static int64_t read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static int64_t runnable_ns(int schedstat)
{
    char line[128] = "";
    const char *second = pread(schedstat, line, sizeof line - 1, 0) > 0 ? strchr(line, ' ') : NULL;
    if (!second) {
        perror("schedstat");
        exit(1);
    }
    return atoll(second);
}

static int64_t lost_in_burst(int schedstat)
{
    int64_t began = read_clock(CLOCK_MONOTONIC), lost = runnable_ns(schedstat), last = began;
    for (int64_t now; last - began < BURST_NS; last = now) {
        now = read_clock(CLOCK_MONOTONIC);
        lost += now - last > SHORTEST_GAP_NS ? now - last : 0;
    }
    lost -= runnable_ns(schedstat);
    return lost + read_clock(CLOCK_MONOTONIC) - last;
}

static int64_t lost_in_sleep(long milliseconds)
{
    int64_t began = read_clock(CLOCK_THREAD_CPUTIME_ID);
    usleep(milliseconds * 1000);
    return read_clock(CLOCK_THREAD_CPUTIME_ID) - began;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    /* A sample copies the stack, so this one is made as deep as a real program's. */
    volatile char depth[64 << 10];
    for (size_t i = 0; i < sizeof depth; i++)
        depth[i] = 0;
    /* A process is sampled from its first event on. */
    nvtxMarkA("start");
    int schedstat = open("/proc/thread-self/schedstat", O_RDONLY);
    int64_t end = read_clock(CLOCK_MONOTONIC) + atoll(argv[1]) * 1000000000;
    long sleep_ms = atol(argv[2]);
    while (read_clock(CLOCK_MONOTONIC) < end) {
        int64_t lost = 0, began = read_clock(CLOCK_THREAD_CPUTIME_ID);
        for (int step = 0; step < STEPS; step++)
            lost += lost_in_burst(schedstat) + (sleep_ms ? lost_in_sleep(sleep_ms) : 0);
        printf("lost %f\n", (double)lost / (double)(read_clock(CLOCK_THREAD_CPUTIME_ID) - began));
    }
    return depth[0];
}
