/* This process's place in the job, as its launcher's variables tell it before MPI starts. */
#ifndef TG_CORE_LAUNCHER_H
#define TG_CORE_LAUNCHER_H

#include <stdbool.h>
#include <stdint.h>

#include "core/files.h"

#define TG_PARTS_INFIX ".parts-"

struct tg_launch {
    int rank, world_size;
    int local_rank;     /* as a framework numbers the ranks of a node; 0 if none does */
    int local_size;     /* the ranks that an MPI launcher started on this node; 0 if unknown */
    bool offers_mpi;    /* MPI_Init would join these ranks */
    bool job_is_unique; /* no earlier job can have had the same `job` */
    uint64_t job;       /* equal on all ranks */
};

struct tg_launch tg_launch_detect(void);

/* The same, for a process whose framework has given it a place that the launcher may not know of. */
struct tg_launch tg_launch_detect_as(int rank, int world_size);

/* The folder beside a trace for the packets that did not reach rank 0. */
struct tg_path tg_parts_folder(const char *trace, uint64_t job);

#endif
