/* handlers WAY: records events in signal handlers, and prints how many events it has made in all. It is
 * linked to the library, and its allocator ends it if a handler allocates. */
#include <mpi.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tracegather.h"

static _Atomic long *made;
static _Thread_local volatile bool in_handler;
static char *page, long_name[40000];
static uint64_t span;
static sigjmp_buf landing;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *items, size_t size);
void __libc_free(void *items);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void refuse_handlers(void)
{
    if (in_handler)
        _exit(70);
}

#pragma GCC visibility push(default)
void *malloc(size_t size)
{
    refuse_handlers();
    return __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    refuse_handlers();
    return __libc_calloc(count, size);
}

void *realloc(void *items, size_t size)
{
    refuse_handlers();
    return __libc_realloc(items, size);
}

void free(void *items)
{
    if (items)
        refuse_handlers();
    __libc_free(items);
}
#pragma GCC visibility pop

/* NOLINTBEGIN(bugprone-signal-handler,cert-sig30-c): this is what the program tests */
static void range(const char *name)
{
    nvtxRangePushA(name);
    nvtxRangePop();
    ++*made;
}

static void record_each_kind(int number)
{
    (void)number;
    in_handler = true;
    range("tick");
    nvtxMarkA("tick");
    nvtxMarkW(L"tick");
    nvtxRangeEnd(nvtxRangeStartA("tick"));
    tracegather_push("tick");
    tracegather_counter("tick", 1);
    tracegather_pop();
    tracegather_range_end(tracegather_range_start("tick"));
    *made += 6;
    in_handler = false;
}

static void record_and_step(int number)
{
    record_each_kind(number);
    tracegather_step();
    ++*made;
}

static void record_what_takes_memory(int number)
{
    record_each_kind(number);
    in_handler = true;
    for (int depth = 0; depth < 40; depth++)
        nvtxRangePushA("deep");
    for (int depth = 0; depth < 40; depth++)
        nvtxRangePop();
    nvtxMarkA(long_name);
    nvtxDomainHandle_t domain = nvtxDomainCreateA("domain");
    nvtxDomainNameCategoryA(domain, 1, "category");
    nvtxDomainMarkEx(domain, &(nvtxEventAttributes_t){.messageType = NVTX_MESSAGE_TYPE_REGISTERED,
                                                      .message.registered =
                                                          nvtxDomainRegisterStringA(domain, "registered")});
    *made += 42;
    in_handler = false;
}

static void *raise_first(void *unused)
{
    raise(SIGALRM);
    return unused;
}

static void in_new_thread(void *(*run)(void *))
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, NULL) != 0 || pthread_join(thread, NULL) != 0)
        exit(71);
}

static void as_first_event(void)
{
    memset(long_name, 'x', sizeof long_name - 1);
    signal(SIGALRM, record_what_takes_memory);
    in_new_thread(raise_first);
}

/* The recorder faults when it reads this name, so the handler is sure to interrupt it. */
static void mark_through(void (*handler)(int))
{
    page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    signal(SIGSEGV, handler);
    nvtxMarkA(page);
    ++*made;
}

static void interrupt(int number)
{
    record_and_step(number);
    nvtxRangeEnd(span);
    tracegather_stop();
    mprotect(page, 4096, PROT_READ);
}

static void inside_recorder(void)
{
    span = nvtxRangeStartA("span");
    ++*made;
    mark_through(interrupt);
    nvtxMarkA("after");
}

static void jump(int number)
{
    siglongjmp(landing, number);
}

static void jumping_out(void)
{
    if (sigsetjmp(landing, 1) == 0)
        mark_through(jump);
    range("after");
}

/* NOLINTEND(bugprone-signal-handler,cert-sig30-c) */

static void set_timer(void (*handler)(int), long microseconds)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL);
}

static void *work(void *unused)
{
    for (int i = 0; i < 1000; i++)
        range("work");
    return unused;
}

static void under_timer(void)
{
    MPI_Init(NULL, NULL);
    set_timer(record_and_step, 200);
    for (int turn = 0; turn < 100; turn++) {
        work(NULL);
        in_new_thread(work);
        for (int i = 0; i < 1000; i++, ++*made)
            MPI_Barrier(MPI_COMM_WORLD);
        for (int i = 0; i < 20; i++, ++*made)
            tracegather_step();
        if (turn % 10 == 0 && fork() == 0) {
            set_timer(record_each_kind, 200);
            work(NULL);
            _exit(0);
        }
        wait(NULL);
    }
    set_timer(SIG_IGN, 0);
    MPI_Finalize();
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } ways[] = {{"first", as_first_event},
                {"inside", inside_recorder},
                {"jump", jumping_out},
                {"timer", under_timer}};
    made = mmap(NULL, sizeof *made, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    tracegather_start();
    /* NVTX's own start is not safe in a handler. */
    range("main");
    for (size_t i = 0; argc == 2 && i < sizeof ways / sizeof *ways; i++)
        if (strcmp(argv[1], ways[i].name) == 0)
            ways[i].run();
    printf("%ld\n", *made);
    return 0;
}
