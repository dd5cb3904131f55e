/* Finds this process's rank and job before MPI starts, from the environment variables that its launcher set:
 * mpirun, MPICH's mpiexec, srun or torchrun. */
#ifndef TG_CORE_LAUNCHER_H
#define TG_CORE_LAUNCHER_H

#include <stdbool.h>
#include <stdint.h>

#include "core/files.h"

#define TG_PARTS_INFIX ".parts-"

struct tg_launch {
    int rank, world_size;
    int local_rank;     /* the rank within its node, if a framework numbers those; otherwise 0 */
    int local_size;     /* the ranks that an MPI launcher started on this node; 0 if unknown */
    bool offers_mpi;    /* Open MPI's MPI_Init would connect exactly these ranks */
    bool job_is_unique; /* no earlier job can have had the same `job` */
    uint64_t job;       /* an id that is equal on all ranks */
};

struct tg_launch tg_launch_detect(void);

/* This is tg_launch_detect for a process whose framework has given it a rank that the launcher may not know
 * of. */
struct tg_launch tg_launch_detect_as(int rank, int world_size);

/* Passes on to this process's children what they could not find out about the job once they are orphans. */
void tg_launch_export(void);

/* Whether the launcher was given a command for each of several groups of ranks. */
bool tg_launch_has_several_programs(void);

/* Whether the end of this process may kill all that it has started, as Slurm's cgroups and containers do. */
bool tg_launch_kills_strays(void);

/* Whether a shell that an MPI launcher has started for the rank waits for this process, and so may go on to
 * run another program. */
bool tg_launch_is_by_script(int process);

/* Returns the folder, beside a trace, for the packets that did not reach rank 0. */
struct tg_path tg_parts_folder(const char *trace, uint64_t job);

#endif
