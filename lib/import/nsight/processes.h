/* The processes of an export, and which of them are ranks.
 *
 * nsys follows a whole tree of processes, with its launchers, data loaders and compilers. While the tables
 * are read, each process collects what it did. That then decides whether it is a rank. */
#ifndef TG_IMPORT_NSIGHT_PROCESSES_H
#define TG_IMPORT_NSIGHT_PROCESSES_H

#include "import/nsight/database.h"
#include "import/rank_trace.h"

/* A global id has the thread in its low 24 bits, the process in the next 24, and the machine above them. */
#define TG_GLOBAL_ID_BITS 24

static inline uint32_t tg_thread_of_global_id(int64_t id)
{
    return (uint32_t)id & ((1U << TG_GLOBAL_ID_BITS) - 1);
}

struct tg_nsight_process {
    uint64_t key; /* This is its global id without the thread. */
    int64_t pid, mpi_rank;
    uint64_t next_of_rank; /* Another process with that rank has this index plus one. */
    int64_t events;        /* The profiler's own overhead is not counted. */
    int64_t end, lost[TG_LOSS_COUNT];
    int32_t device; /* This is the lowest that it gave work to, by its own numbering; or TG_NONE. */
    bool calls_mpi, has_comm_kernels, has_several_devices;
    int64_t gpu;   /* This is that device by the host's numbering. */
    int64_t place; /* It counts the file's ranks from 0, and is TG_NONE for any other process. */
};

/* A zeroed struct has none. */
struct tg_nsight_processes {
    TG_ARRAY(struct tg_nsight_process) each;
    struct tg_map index;
    size_t last; /* Most rows are of the same process as the row before. */
    size_t rank_count;
};

/* Adds the process if it is new. The pointer lasts until the next call. */
struct tg_nsight_process *tg_nsight_process(struct tg_nsight_processes *processes, int64_t global_id);

/* Sets each process's `gpu` and `place`, and `rank_count`. */
void tg_nsight_choose_ranks(struct tg_nsight_processes *processes, struct tg_database *database);

/* Adds what the export knows of one of the process's devices to its rank trace. */
void tg_nsight_describe_device(struct tg_database *database, int64_t pid, int32_t device,
                               struct tg_rank_trace *rank_trace);

void tg_nsight_processes_free(struct tg_nsight_processes *processes);

#endif
