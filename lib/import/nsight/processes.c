#include "import/nsight/processes.h"

#include <stdio.h>

#include "core/text.h"
#include "import/text.h"

struct tg_nsight_process *tg_nsight_process(struct tg_nsight_processes *processes, int64_t global_id)
{
    uint64_t key = (uint64_t)global_id >> TG_GLOBAL_ID_BITS;
    if (processes->each.count == 0 || processes->each.items[processes->last].key != key) {
        uint64_t *index_plus_one = tg_map_add(&processes->index, key);
        if (*index_plus_one == 0)
            *index_plus_one =
                1 + TG_APPEND(processes->each,
                              (struct tg_nsight_process){.key = key,
                                                         .pid = tg_thread_of_global_id((int64_t)key),
                                                         .mpi_rank = TG_NONE,
                                                         .end = INT64_MIN,
                                                         .device = TG_NONE,
                                                         .place = TG_NONE});
        processes->last = *index_plus_one - 1;
    }
    return &processes->each.items[processes->last];
}

/* With CUDA_VISIBLE_DEVICES, each process may call its own GPU device 0. */
static int64_t gpu_of(struct tg_database *database, int64_t pid, int32_t device)
{
    int64_t gpu = device;
    sqlite3_stmt *query = tg_database_select(database, "TARGET_INFO_CUDA_DEVICE", "| pid cudaId gpuId", "");
    while (tg_database_next(database, query))
        if (sqlite3_column_int64(query, 0) == pid && sqlite3_column_int64(query, 1) == device)
            gpu = tg_column_integer(query, 2, gpu);
    return gpu;
}

void tg_nsight_describe_device(struct tg_database *database, int64_t pid, int32_t device,
                               struct tg_rank_trace *rank_trace)
{
    int64_t gpu = gpu_of(database, pid, device);
    sqlite3_stmt *query = tg_database_select(database, "TARGET_INFO_GPU", "| id name uuid busLocation", "");
    while (tg_database_next(database, query)) {
        if (tg_column_integer(query, 0, TG_NONE) != gpu)
            continue;
        struct tg_device_note note = {.device = device};
        const char *uuid = tg_column_text(query, 2);
        tg_copy_text(note.name, sizeof note.name, tg_column_text(query, 1));
        snprintf(note.uuid, sizeof note.uuid, "%s%.40s", !*uuid || tg_starts_with(uuid, "GPU-") ? "" : "GPU-",
                 uuid);
        tg_copy_text(note.bus_id, sizeof note.bus_id, tg_column_text(query, 3));
        TG_APPEND(rank_trace->devices, note);
    }
}

/* The ranks of a file are its processes with the strongest of these signs. */
enum sign {
    NO_SIGN,
    HAS_EVENTS,
    USES_GPU,
    CALLS_MPI,
};

static enum sign sign_of(const struct tg_nsight_process *process, const struct tg_map *communicating_gpus)
{
    /* A process that computes alone on the GPU of one that communicates is its helper, such as a loader. */
    bool helps = !process->has_comm_kernels && tg_map_find(communicating_gpus, (uint64_t)process->gpu);
    if (process->calls_mpi || (process->mpi_rank != TG_NONE && process->events > 0))
        return CALLS_MPI;
    if (process->device != TG_NONE && !helps)
        return USES_GPU;
    return process->events > 0 ? HAS_EVENTS : NO_SIGN;
}

static int by_gpu_and_pid(const void *left, const void *right)
{
    const struct tg_nsight_process *a = *(struct tg_nsight_process *const *)left,
                                   *b = *(struct tg_nsight_process *const *)right;
    return a->gpu != b->gpu ? TG_COMPARE(a->gpu, b->gpu) : TG_COMPARE(a->key, b->key);
}

void tg_nsight_choose_ranks(struct tg_nsight_processes *processes, struct tg_database *database)
{
    struct tg_map communicating_gpus = {0};
    struct tg_nsight_process *each = processes->each.items;
    for (size_t i = 0; i < processes->each.count; i++) {
        each[i].gpu = each[i].device == TG_NONE ? TG_NONE : gpu_of(database, each[i].pid, each[i].device);
        if (each[i].has_comm_kernels)
            tg_map_add(&communicating_gpus, (uint64_t)each[i].gpu);
    }
    enum sign strongest = HAS_EVENTS;
    for (size_t i = 0; i < processes->each.count; i++)
        strongest = TG_MAX(strongest, sign_of(&each[i], &communicating_gpus));
    TG_ARRAY(struct tg_nsight_process *) ranks = {0};
    for (size_t i = 0; i < processes->each.count; i++)
        if (sign_of(&each[i], &communicating_gpus) == strongest)
            TG_APPEND(ranks, &each[i]);
    TG_SORT(ranks, by_gpu_and_pid);
    for (size_t i = 0; i < ranks.count; i++)
        ranks.items[i]->place = (int64_t)i;
    processes->rank_count = ranks.count;
    free(ranks.items);
    tg_map_free(&communicating_gpus);
}

void tg_nsight_processes_free(struct tg_nsight_processes *processes)
{
    free(processes->each.items);
    tg_map_free(&processes->index);
}
