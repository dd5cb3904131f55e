/* Makes thousands of calls that a signal or a stop would interrupt, on two threads, with work between them.
 * It prints how many it made, how many failed, and how many signals came. */
#include <nvtx3/nvToolsExt.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <time.h>

#define ROUNDS 500

static atomic_int calls, failures, signals;

static void count_signal(int number)
{
    (void)number;
    signals++;
}

static void count_call(int result)
{
    calls++;
    if (result != 0)
        failures++;
}

static void *wait_often(void *unused)
{
    const struct timespec moment = {.tv_nsec = 200000};
    struct epoll_event event;
    int nothing = epoll_create1(0);
    volatile double sum = 0;
    for (int round = 0; round < ROUNDS; round++) {
        for (int term = 0; term < 50000; term++)
            sum = sum + term;
        count_call(nanosleep(&moment, NULL));
        count_call(ppoll(NULL, 0, &moment, NULL));
        /* Unlike the others, this call fails even after a mere stop, such as a debugger's. */
        count_call(epoll_wait(nothing, &event, 1, 1));
    }
    return unused;
}

int main(void)
{
    const struct sigaction action = {.sa_handler = count_signal};
    for (int number = 1; number <= SIGRTMAX; number++)
        sigaction(number, &action, NULL);
    /* A process is sampled from its first event on. */
    nvtxMarkA("start");
    pthread_t thread;
    if (pthread_create(&thread, NULL, wait_often, NULL) != 0)
        return 1;
    wait_often(NULL);
    pthread_join(thread, NULL);
    printf("%d calls, %d failures, %d signals\n", calls, failures, signals);
    return 0;
}
