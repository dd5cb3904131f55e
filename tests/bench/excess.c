/* Programs that use NVTX to excess, for measure_bounded.py and the tests of bounded work.
 *
 *     excess WAY COUNT
 *
 * The build with MPI has further ways, for two or more ranks. */
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

static long count;

static void require(int condition)
{
    if (!condition)
        abort();
}

static const char *numbered(const char *word, long number)
{
    static _Thread_local char text[64];
    snprintf(text, sizeof text, "%s %ld", word, number);
    return text;
}

static nvtxEventAttributes_t named(const char *name)
{
    return (nvtxEventAttributes_t){NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                   .messageType = NVTX_MESSAGE_TYPE_ASCII, .message.ascii = name};
}

static void range(const char *name, unsigned microseconds)
{
    nvtxRangePushA(name);
    if (microseconds)
        usleep(microseconds);
    nvtxRangePop();
}

static void range_in(nvtxDomainHandle_t domain, nvtxEventAttributes_t attributes)
{
    nvtxDomainRangePushEx(domain, &attributes);
    nvtxDomainRangePop(domain);
}

static pthread_t start_thread(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 256 << 10);
    require(pthread_create(&thread, &attributes, run, argument) == 0);
    pthread_attr_destroy(&attributes);
    return thread;
}

/* The ranges of a second domain must not have to search past those that are never popped. */
static void pushes(void)
{
    nvtxDomainHandle_t other = nvtxDomainCreateA("other");
    for (long i = 0; i < count; i++) {
        nvtxRangePushA("leak");
        range_in(other, named("tidy"));
    }
}

static void starts(void)
{
    for (long i = 0; i < count; i++)
        nvtxRangeStartA("leak");
}

/* The first domain's ranges are popped from beneath the second's. */
static void nesting(void)
{
    nvtxDomainHandle_t domains[] = {nvtxDomainCreateA("first"), nvtxDomainCreateA("second")};
    nvtxEventAttributes_t attributes[] = {named("first"), named("second")};
    for (long i = 0; i < count; i++)
        require(nvtxDomainRangePushEx(domains[i / (count / 2)], &attributes[i / (count / 2)]) ==
                i % (count / 2));
    for (long i = 0; i < count; i++)
        require(nvtxDomainRangePop(domains[i / (count / 2)]) == count / 2 - 1 - i % (count / 2));
}

static void overlaps(void)
{
    nvtxRangeId_t *ids = calloc((size_t)count, sizeof *ids);
    require(ids != NULL);
    for (long i = 0; i < count; i++)
        ids[i] = nvtxRangeStartA("request");
    for (long i = 0; i < count; i++)
        nvtxRangeEnd(ids[i]);
    free(ids);
}

/* The ranges all begin at once, and end one by one throughout the run. */
static void backlog(void)
{
    nvtxRangeId_t ids[1000];
    for (int i = 0; i < 1000; i++)
        ids[i] = nvtxRangeStartA("request");
    for (int i = 0; i < 1000; i++) {
        for (long k = 0; k < count / 1000; k++)
            range("work", 0);
        nvtxRangeEnd(ids[i]);
    }
}

/* One name is costly although it occurs once, and another although each of its ranges is short. */
static void names(void)
{
    range("batch 0", 30000);
    for (long i = 1; i < count; i++) {
        range(numbered("batch", i), 0);
        /* Without its sleeps, this name would cost less than a batch that the scheduler has interrupted. */
        if (i % 10 == 0)
            range("layer 1", i % 10000 == 0 ? 1000 : 0);
    }
}

static void domains(void)
{
    for (long i = 0; i < count; i++) {
        nvtxDomainHandle_t domain = nvtxDomainCreateA(numbered("domain", i));
        require(domain == nvtxDomainCreateA(numbered("domain", i)));
        range_in(domain, named("work"));
        nvtxDomainDestroy(domain);
    }
}

static void categories(void)
{
    for (long i = 0; i < count; i++)
        nvtxNameCategoryA((uint32_t)i + 1, numbered("category", i));
    nvtxEventAttributes_t attributes = named("work");
    while (attributes.category++ < count)
        range_in(NULL, attributes);
}

static void renames(void)
{
    uint32_t thread = (uint32_t)syscall(SYS_gettid);
    for (long i = 0; i < count; i++) {
        nvtxNameOsThreadA(thread, numbered("task", i));
        range("work", 0);
    }
}

static void *do_task(void *number)
{
    nvtxNameOsThreadA((uint32_t)syscall(SYS_gettid), numbered("task", *(long *)number));
    range(numbered("task", *(long *)number), 0);
    return NULL;
}

static void threads(void)
{
    for (long i = 0; i < count; i++)
        pthread_join(start_thread(do_task, &i), NULL);
}

#ifdef WITH_MPI
static int rank;
static pthread_barrier_t pool_is_idle;

static void *all_reduce(void *unused)
{
    int value = 1;
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return unused;
}

/* Rank 1 loads slowly, among ranges whose names never repeat. */
static void straggler(void)
{
    for (long step = 0; step < 20; step++) {
        nvtxRangePushA("step");
        for (long i = 0; i < count / 20; i++)
            range(numbered("sample", step * count + i), 0);
        range("data_load", rank == 1 ? 60000 : 0);
        all_reduce(NULL);
        nvtxRangePop();
    }
}

static void callers(void)
{
    for (long i = 0; i < count; i++)
        pthread_join(start_thread(all_reduce, NULL), NULL);
}

static void *idle(void *unused)
{
    nvtxRangePushA("await_task");
    pthread_barrier_wait(&pool_is_idle);
    pause();
    return unused;
}

static void announce(void)
{
    FILE *file = fopen(rank ? "stuck.1" : "stuck.0", "w");
    require(file && fprintf(file, "%d", getpid()) > 0 && fclose(file) == 0);
}

/* Rank 0 comes once the file "go" exists. So many values need both ranks to run until the end. */
static void late(void)
{
    int *values = calloc((size_t)count, sizeof *values);
    require(values != NULL);
    announce();
    while (rank == 0 && access("go", F_OK) != 0)
        usleep(10000);
    MPI_Allreduce(MPI_IN_PLACE, values, (int)count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    free(values);
    pause();
}

static void *load_and_reduce(void *unused)
{
    nvtxRangeEnd(nvtxRangeStartA("ended"));
    announce();
    if (rank == 1)
        range("data_load", 999000000);
    return all_reduce(unused);
}

/* A thread that starts after a large pool hangs. */
static void pool(void)
{
    pthread_barrier_init(&pool_is_idle, NULL, (unsigned)count + 1);
    for (long i = 0; i < count; i++)
        start_thread(idle, NULL);
    pthread_barrier_wait(&pool_is_idle);
    pthread_join(start_thread(load_and_reduce, NULL), NULL);
}

/* The same, where no file may grow beyond 2 MiB. */
static void cramped(void)
{
    require(setrlimit(RLIMIT_FSIZE, &(struct rlimit){2 << 20, 2 << 20}) == 0);
    pool();
}
#endif

#define WAY(name) \
    { \
#name, name \
    }

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } ways[] = {
        WAY(pushes),    WAY(starts),  WAY(nesting),    WAY(overlaps), WAY(backlog),
        WAY(names),     WAY(domains), WAY(categories), WAY(renames),  WAY(threads),
#ifdef WITH_MPI
        WAY(straggler), WAY(callers), WAY(pool),       WAY(cramped),  WAY(late),
#endif
    };
    size_t way = 0;
    while (argc == 3 && way < sizeof ways / sizeof *ways && strcmp(argv[1], ways[way].name) != 0)
        way++;
    if (argc != 3 || way == sizeof ways / sizeof *ways)
        return 2;
    count = strtol(argv[2], NULL, 10);
#ifdef WITH_MPI
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
#endif
    ways[way].run();
#ifdef WITH_MPI
    MPI_Finalize();
#endif
    return 0;
}
