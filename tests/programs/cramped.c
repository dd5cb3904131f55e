/* Programs that run short of something. The arguments are pairs of an action and its number, done in order:
 *
 *     cramped ranges 10 leak 0 ranges 5000 exit 3
 *
 * It is built plain, with MPI, and linked to the library, whose API then takes the place of NVTX. */
#include <fcntl.h>
#include <limits.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif
#ifdef WITH_API
#include "tracegather.h"
#endif

static char **next;
static void run_actions(void);

/* Standard I/O would need more stack than some of these programs have. */
static void say(const char *text)
{
    if (write(STDOUT_FILENO, text, strlen(text)) < 0)
        _exit(72);
}

static void ranges(long count)
{
    for (long i = 0; i < count; i++) {
#ifdef WITH_API
        tracegather_push("work");
        tracegather_pop();
#else
        nvtxRangePushA("work");
        nvtxRangePop();
#endif
    }
}

static void *thousand_ranges(void *unused)
{
    ranges(1000);
    return unused;
}

static void threads(long count)
{
    pthread_t started[64];
    for (long i = 0; i < count; i++)
        if (pthread_create(&started[i], NULL, thousand_ranges, NULL) != 0)
            exit(73);
    for (long i = 0; i < count; i++)
        pthread_join(started[i], NULL);
}

/* Each worker lives until all have recorded. */
static void workers(long count)
{
    pthread_barrier_t *all =
        mmap(NULL, sizeof *all, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(all, &shared, (unsigned)count);
    pid_t children[128];
    for (long i = 0; i < count; i++) {
        if ((children[i] = fork()) == 0) {
            ranges(1000);
            pthread_barrier_wait(all);
            _exit(0);
        }
        if (children[i] < 0) {
            while (i-- > 0)
                kill(children[i], SIGKILL);
            exit(74);
        }
    }
    for (int status; wait(&status) > 0;)
        if (status != 0)
            exit(75);
}

static void leak(long prints)
{
    int count = 0;
    while (open("/dev/null", O_RDONLY) >= 0)
        count++;
    if (prints)
        printf("%d descriptors\n", count);
}

static void allocate(long megabytes)
{
    static void *volatile memory;
    memory = malloc((size_t)megabytes << 20);
    say(memory ? "allocated\n" : "no memory\n");
}

static void *run_in_thread(void *unused)
{
    run_actions();
    return unused;
}

/* This and the next do the following actions, up to `back`, on a small stack. */
static void on_thread(long unused)
{
    (void)unused;
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN);
    if (pthread_create(&thread, &attributes, run_in_thread, NULL) != 0)
        exit(73);
    pthread_join(thread, NULL);
}

static void run_in_handler(int number)
{
    (void)number;
    run_actions();
}

/* The stack has this many bytes beside those that the kernel may need. */
static void in_handler(long size)
{
    size_t guard = (size_t)getpagesize(), usable = (size_t)(size + sysconf(_SC_MINSIGSTKSZ));
    char *stack = mmap(NULL, guard + usable, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mprotect(stack, guard, PROT_NONE) != 0 ||
        sigaltstack(&(stack_t){stack + guard, 0, usable}, NULL) != 0)
        exit(76);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = run_in_handler, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
}

static void limit_files(long bytes)
{
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = (rlim_t)bytes;
    setrlimit(RLIMIT_FSIZE, &limit);
}

static void reuse_stderr(long unused)
{
    (void)unused;
    close(STDERR_FILENO);
    if (creat("data", 0600) != STDERR_FILENO || write(STDERR_FILENO, "result\n", 7) != 7)
        exit(77);
}

static void list_closed_streams(long unused)
{
    (void)unused;
    int closed = 0;
    for (int stream = 0; stream <= STDERR_FILENO; stream++)
        closed |= (fcntl(stream, F_GETFD) < 0) << stream;
    exit(closed);
}

/* Creates the file "at.N", and waits for "go.N". */
static void meet(long number)
{
    char name[32];
    snprintf(name, sizeof name, "at.%ld", number);
    close(creat(name, 0600));
    snprintf(name, sizeof name, "go.%ld", number);
    for (int i = 0; access(name, F_OK) != 0; i++, usleep(5000))
        if (i == 20000)
            exit(78);
}

static void become_daemon(long unused)
{
    (void)unused;
    if (daemon(1, 0) != 0)
        exit(74);
}

static void end(long status)
{
    exit((int)status);
}

#ifdef WITH_MPI
static void init(long unused)
{
    (void)unused;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &(int){0});
}

/* The pauses give the gather a turn in each call. */
static void barriers(long count)
{
    for (long i = 0; i < count; i++, usleep(2000))
        MPI_Barrier(MPI_COMM_WORLD);
}

static void finalize(long unused)
{
    (void)unused;
    MPI_Finalize();
}
#endif

static void run_actions(void)
{
    static const struct {
        const char *name;
        void (*run)(long number);
    } actions[] = {
        {"ranges", ranges},
        {"threads", threads},
        {"workers", workers},
        {"leak", leak},
        {"allocate", allocate},
        {"on-thread", on_thread},
        {"in-handler", in_handler},
        {"limit-files", limit_files},
        {"reuse-stderr", reuse_stderr},
        {"exit-with-closed-streams", list_closed_streams},
        {"meet", meet},
        {"daemon", become_daemon},
        {"exit", end},
#ifdef WITH_MPI
        {"init", init},
        {"barriers", barriers},
        {"finalize", finalize},
#endif
    };
    while (*next) {
        const char *name = *next++;
        if (strcmp(name, "back") == 0)
            return;
        size_t i = 0;
        while (i < sizeof actions / sizeof *actions && strcmp(actions[i].name, name) != 0)
            i++;
        if (i == sizeof actions / sizeof *actions || !*next)
            exit(79);
        actions[i].run(strtol(*next++, NULL, 10));
    }
}

int main(int argc, char **argv)
{
    (void)argc;
    next = argv + 1;
    run_actions();
    say("done\n");
    return 0;
}
