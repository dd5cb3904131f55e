/* A double of NCCL, for one calling thread. It pushes NCCL's NVTX ranges with their payloads, calls the
 * profiler plugin, and launches a kernel for each communicator of a group. A communicator is a pointer to its
 * id.
 *
 * NCCL_DOUBLE_RENDEZVOUS: a folder in which ranks tell each other when their kernels start, so that the
 * kernels of one operation end together. NCCL_DOUBLE_VERSION: the version to act as. Before 22500 payloads
 * have no communicator, and before 22600 a group's kernels are not sorted. NCCL_DOUBLE_SECOND_KERNEL: each
 * communicator of a group launches two kernels. NCCL_DOUBLE_COPY_ENGINE: all-gathers launch no kernel.
 * NCCL_DOUBLE_NO_CHANNELS: the profiler hears of an all-gather, but never of its channels. */
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gpu.h"
#include "nccl_profiler.h"

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

enum {
    MAX_ITEMS = 64,
    NUMBERS_OF_A_REPLAY = 100000,
    TRANSFER_TIME = 20000,
    WARM_UP_TIME = 500000000,
    CHANNEL_EVENTS = 64,
    ALL_GATHER = 4,
    SEND = 9,
    RECEIVE = 10
};

struct payload {
    uint64_t schema;
    size_t size;
    const void *data;
};

static struct communicator {
    uint64_t id;
    int size, comm_rank;
    bool launches_elsewhere;
    int collectives, messages[2][MAX_ITEMS];
    struct profiled_communicator *profiled;
} communicators[MAX_ITEMS];

static struct task {
    struct communicator *communicator;
    const char *kernel;
    int schema, peer, number;
    struct profiled_operation profiled;
} tasks[MAX_ITEMS];
static int communicator_count, task_count, group_depth;

int ncclGetVersion(int *version)
{
    const char *chosen = getenv("NCCL_DOUBLE_VERSION");
    *version = chosen ? (int)strtol(chosen, NULL, 10) : 22809;
    return 0;
}

static bool is_since(int version)
{
    int own;
    ncclGetVersion(&own);
    return own >= version;
}

static nvtxDomainHandle_t domain(void)
{
    static nvtxDomainHandle_t handle;
    return handle ? handle : (handle = nvtxDomainCreateA("NCCL"));
}

static void push(const char *function, const struct payload *payload)
{
    nvtxEventAttributes_t attributes = {NVTX_VERSION, sizeof attributes,
                                        .messageType = NVTX_MESSAGE_TYPE_REGISTERED};
    attributes.message.registered = nvtxDomainRegisterStringA(domain(), function);
    attributes.payloadType = payload ? (int32_t)0xDFBD0009 : 0;
    attributes.reserved0 = payload ? 1 : 0;
    attributes.payload.ullValue = (uintptr_t)payload;
    nvtxDomainRangePushEx(domain(), &attributes);
}

static void *tools_symbol(const char *variable, const char *name)
{
    void *library = getenv(variable) ? dlopen(getenv(variable), RTLD_NOW) : NULL;
    return library ? dlsym(library, name) : NULL;
}

/* Pops a range with a payload, as NVTX's payload extension does. CUDA 12's headers lack that extension. */
static void pop_with(const struct payload *payload)
{
    int (*functions[63])(nvtxDomainHandle_t, const struct payload *, size_t) = {0};
    size_t segment[] = {0, 63, (size_t)functions},
           module[6] = {3 | 48 << 16 | (size_t)2 << 32 | (size_t)0x103 << 48, 1, (size_t)segment};
    int (*initialize)(void *) = tools_symbol("NVTX_INJECTION64_PATH", "InitializeInjectionNvtxExtension");
    if (initialize && initialize(module) && functions[4])
        functions[4](domain(), payload, 1);
}

/* `how` is "init", "split", "non-blocking", or "unseen" for a communicator that nothing announces. */
int double_add_communicator(const char *how, long id, long size, long comm_rank)
{
    struct communicator *added = &communicators[communicator_count++];
    *added = (struct communicator){(uint64_t)id, (int)size, (int)comm_rank, strcmp(how, "non-blocking") == 0};
    if (strcmp(how, "unseen") == 0)
        return 0;
    profiler_read_files();
    bool splits = strcmp(how, "split") == 0;
    push(splits ? "ncclCommSplit" : "ncclCommInitRankConfig", NULL);
    added->profiled = profiler_add(added->id, added->size, added->comm_rank);
    /* A split tells its parent's size and rank, and a non-blocking init has no id yet. */
    uint32_t init[6] = {added->launches_elsewhere ? 0 : (uint32_t)id, 0, (uint32_t)size, (uint32_t)comm_rank};
    uint32_t split[10] = {(uint32_t)id, 0, 99, 0, 60, 59};
    pop_with(splits ? &(struct payload){0x1000000 + 13, sizeof split, split}
                    : &(struct payload){0x1000000 + 11, sizeof init, init});
    return 0;
}

static void name_arrival(char path[4096], const struct task *task, int comm_rank, bool own)
{
    const struct communicator *communicator = task->communicator;
    bool is_message = task->schema == SEND || task->schema == RECEIVE;
    snprintf(path, 4096, "%s/%lu.%d.%d.%d.%d", getenv("NCCL_DOUBLE_RENDEZVOUS"), communicator->id, comm_rank,
             task->number,
             !is_message ? -1
             : own       ? task->peer
                         : communicator->comm_rank,
             is_message && (task->schema == SEND) == own);
}

static uint64_t await_arrival(const struct task *task, int comm_rank)
{
    char path[4096], text[32] = "";
    name_arrival(path, task, comm_rank, false);
    for (int waited = 0; readlink(path, text, sizeof text - 1) < 0; waited++, usleep(200))
        double_require(waited < 300000, "a member never came");
    return strtoul(text, NULL, 10);
}

static struct {
    bool is_next;
    struct task task;
    struct profiled_kernel *kernel;
} stalled;

/* The next call returns without waiting for the other ranks. To the profiler plugin, its kernel runs until
 * double_release. */
int double_stall(void)
{
    stalled.is_next = true;
    return 0;
}

/* Waits for that kernel, which must be one collective, as a synchronisation would. */
int double_release(void)
{
    uint64_t end = getenv("NCCL_DOUBLE_RENDEZVOUS") ? 0 : double_now();
    for (int comm_rank = 0; getenv("NCCL_DOUBLE_RENDEZVOUS") && comm_rank < stalled.task.communicator->size;
         comm_rank++) {
        uint64_t arrival = await_arrival(&stalled.task, comm_rank);
        end = arrival > end ? arrival : end;
    }
    profiler_end(stalled.kernel, end + TRANSFER_TIME);
    while (double_now() < end + TRANSFER_TIME)
        usleep(50);
    return 0;
}

static uint64_t end_of_warm_up(uint64_t start, void *unused)
{
    (void)unused;
    char path[4096], text[32];
    snprintf(path, sizeof path, "%s/warm", getenv("NCCL_DOUBLE_RENDEZVOUS"));
    snprintf(text, sizeof text, "%020lu", start + WARM_UP_TIME);
    double_require(symlink(text, path) == 0 || readlink(path, text, sizeof text - 1) > 0, "cannot meet");
    uint64_t end = strtoul(text, NULL, 10);
    return end > start ? end : start + 1;
}

/* Launches a long kernel that ends at one instant on all GPUs, which the first rank to come chooses. */
int double_warm_up(void)
{
    double_launch_shared("warm", end_of_warm_up, NULL);
    return 0;
}

static struct profiled_kernel *tell_profiler(uint64_t start, struct communicator *communicator,
                                             bool is_replay)
{
    struct profiled_operation operations[MAX_ITEMS];
    int count = 0;
    for (const struct task *task = tasks; task < tasks + task_count; task++)
        if (task->communicator == communicator)
            operations[count++] = task->profiled;
    return profiler_launch(communicator->profiled, operations, count, start, is_replay);
}

static int remove_communicators(bool aborts)
{
    while (communicator_count > 0)
        profiler_remove(communicators[--communicator_count].profiled, aborts);
    return 0;
}

int double_destroy(void)
{
    return remove_communicators(false);
}

int double_abort(void)
{
    return remove_communicators(true);
}

static uint64_t end_of_kernel(uint64_t start, struct communicator *communicator, bool is_replay)
{
    struct profiled_kernel *profiled = tell_profiler(start, communicator, is_replay);
    const struct task *end = getenv("NCCL_DOUBLE_RENDEZVOUS") ? tasks + task_count : tasks;
    for (const struct task *task = tasks; task < end; task++) {
        char path[4096], text[32];
        name_arrival(path, task, task->communicator->comm_rank, true);
        snprintf(text, sizeof text, "%lu", start);
        double_require(task->communicator != communicator || symlink(text, path) == 0, "cannot meet");
    }
    if (stalled.is_next) {
        stalled = (__typeof__(stalled)){false, *tasks, profiled};
        return start + TRANSFER_TIME;
    }
    for (const struct task *task = tasks; task < end; task++) {
        for (int comm_rank = 0; task->communicator == communicator && comm_rank < task->communicator->size;
             comm_rank++) {
            uint64_t arrival = (task->schema != SEND && task->schema != RECEIVE) || comm_rank == task->peer
                                   ? await_arrival(task, comm_rank)
                                   : 0;
            start = arrival > start ? arrival : start;
        }
    }
    profiler_end(profiled, start + TRANSFER_TIME);
    return start + TRANSFER_TIME;
}

struct captured {
    struct communicator *communicator;
    struct task tasks[MAX_ITEMS];
    int count;
};

static uint64_t end_of_replay(uint64_t start, void *context)
{
    struct captured *captured = context;
    for (task_count = 0; task_count < captured->count; task_count++) {
        captured->tasks[task_count].number += NUMBERS_OF_A_REPLAY;
        tasks[task_count] = captured->tasks[task_count];
    }
    uint64_t end = end_of_kernel(start, captured->communicator, true);
    task_count = 0;
    return end;
}

static uint64_t end_of_launch(uint64_t start, void *communicator)
{
    return end_of_kernel(start, communicator, false);
}

static void capture(const struct task *task)
{
    static struct captured all[MAX_ITEMS];
    static int count;
    double_require(count < MAX_ITEMS, "too many captured kernels");
    struct captured *captured = &all[count++];
    *captured = (struct captured){task->communicator, .count = task_count};
    memcpy(captured->tasks, tasks, sizeof tasks);
    profiler_capture(task->communicator->profiled);
    double_launch_shared(task->kernel, end_of_replay, captured);
}

static void *launch(void *task)
{
    if (double_is_capturing()) {
        capture(task);
        return NULL;
    }
    double_launch_shared(((struct task *)task)->kernel, end_of_launch, ((struct task *)task)->communicator);
    return NULL;
}

/* Runs the all-gathers one by one, and leaves the other tasks. */
static void use_copy_engine(void)
{
    struct task all[MAX_ITEMS];
    int count = task_count, left = 0;
    memcpy(all, tasks, sizeof all);
    for (int i = 0; i < count; i++) {
        if (all[i].schema != ALL_GATHER) {
            all[left++] = all[i];
            continue;
        }
        tasks[0] = all[i];
        tasks[0].profiled.mask = 0;
        task_count = 1;
        double_copy_shared(end_of_launch, all[i].communicator);
    }
    memcpy(tasks, all, sizeof all);
    task_count = left;
}

static void launch_tasks(void)
{
    if (getenv("NCCL_DOUBLE_COPY_ENGINE"))
        use_copy_engine();
    for (bool launched[MAX_ITEMS] = {0};;) {
        struct task *next = NULL;
        for (struct task *task = tasks; task < tasks + task_count; task++)
            if (!launched[task->communicator - communicators] &&
                (!next || (is_since(22600) && task->communicator->id < next->communicator->id)))
                next = task;
        if (!next)
            break;
        launched[next->communicator - communicators] = true;
        pthread_t helper;
        if (!next->communicator->launches_elsewhere)
            launch(next);
        else if (pthread_create(&helper, NULL, launch, next) == 0)
            pthread_join(helper, NULL);
        /* The real NCCL launches a second kernel for a group on symmetric memory. */
        if (getenv("NCCL_DOUBLE_SECOND_KERNEL"))
            launch(next);
    }
    task_count = 0;
}

int ncclGroupStart(void)
{
    push(__func__, NULL);
    group_depth++;
    return nvtxDomainRangePop(domain()) < 0;
}

int ncclGroupEnd(void)
{
    push(__func__, NULL);
    if (--group_depth == 0)
        launch_tasks();
    return nvtxDomainRangePop(domain()) < 0;
}

static int call(const char *function, struct task task, const uint64_t *id, size_t count, int first,
                int second)
{
    uint64_t data[] = {*id, 4 * count, (uint32_t)first | (uint64_t)(uint32_t)second << 32};
    size_t skipped = is_since(22500) ? 0 : 1;
    push(function, &(struct payload){0x1000000 + (uint64_t)task.schema,
                                     (task.schema == ALL_GATHER ? 16 : 24) - 8 * skipped, data + skipped});
    for (task.communicator = communicators; task.communicator->id != *id; task.communicator++)
        double_require(task.communicator < communicators + communicator_count, "an unknown communicator");
    bool is_message = task.schema == SEND || task.schema == RECEIVE;
    task.peer = first;
    task.profiled = (struct profiled_operation){function + strlen("nccl"), count, first, profiler_mask()};
    if (task.schema == ALL_GATHER && getenv("NCCL_DOUBLE_NO_CHANNELS"))
        task.profiled.mask &= ~CHANNEL_EVENTS;
    task.number = is_message ? task.communicator->messages[task.schema == SEND ? 1 : 0][first]++
                             : task.communicator->collectives++;
    if (is_message || (count > 0 && task.communicator->size > 1))
        tasks[task_count++] = task;
    if (group_depth == 0)
        launch_tasks();
    return nvtxDomainRangePop(domain()) < 0;
}

#define GARBAGE 0x5a5a5a5a /* It fills the padding of a payload. */
#define OPERATION(function, parameters, number, name, first, second) \
    int function parameters \
    { \
        (void)buffer, (void)type, (void)stream; \
        return call(#function, \
                    (struct task){.kernel = name "24ncclDevKernelArgsStorageILm4096EE", .schema = (number)}, \
                    comm, count, first, second); \
    }
#define BUFFERS void *buffer, __attribute__((unused)) void *result, size_t count, int type
#define ENDING const uint64_t *comm, void *stream

/* clang-format off */
OPERATION(ncclAllGather, (BUFFERS, ENDING), 4, "_Z31ncclDevKernel_AllGather_RING_LL", GARBAGE, GARBAGE)
OPERATION(ncclAllReduce, (BUFFERS, int op, ENDING), 5, "_Z39ncclDevKernel_AllReduce_Sum_f32_RING_LL", op, GARBAGE)
OPERATION(ncclAllReduceConfig, (BUFFERS, int op, ENDING), 25, "_Z39ncclDevKernel_AllReduce_Sum_f32_RING_LL", op, GARBAGE)
OPERATION(ncclReduceConfig, (BUFFERS, int op, int root, ENDING), 27, "_Z36ncclDevKernel_Reduce_Sum_f32_RING_LL", root, op)
OPERATION(ncclBroadcast, (BUFFERS, int root, ENDING), 6, "_Z31ncclDevKernel_Broadcast_RING_LL", root, GARBAGE)
OPERATION(ncclReduceScatter, (BUFFERS, int op, ENDING), 7, "_Z43ncclDevKernel_ReduceScatter_Sum_f32_RING_LL", op, GARBAGE)
OPERATION(ncclReduce, (BUFFERS, int op, int root, ENDING), 8, "_Z36ncclDevKernel_Reduce_Sum_f32_RING_LL", root, op)
OPERATION(ncclSend, (void *buffer, size_t count, int type, int peer, ENDING), SEND, "_Z22ncclDevKernel_SendRecv", peer, GARBAGE)
OPERATION(ncclRecv, (void *buffer, size_t count, int type, int peer, ENDING), RECEIVE, "_Z22ncclDevKernel_SendRecv", peer, GARBAGE)
/* clang-format on */
