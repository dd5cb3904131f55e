#include "core/launcher.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/map.h"
#include "core/text.h"

#define TORCHRUN "TORCHELASTIC_RUN_ID"

/* The innermost launcher comes first: torchrun may run under mpirun, and either of them inside a Slurm
 * step. */
static const struct {
    const char *rank, *size;
    const char *also_set; /* another variable that must be set, or NULL */
} launchers[] = {
    {"RANK", "WORLD_SIZE", TORCHRUN},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"RANK", "WORLD_SIZE"},
    {"PMI_RANK", "PMI_SIZE"},
    /* SLURM_NTASKS would not do, because a batch script has it too. */
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
};

/* This many rows at the end of `launchers` are variables that srun sets. */
#define SRUN_LAUNCHERS 2

/* These identify a job only if a launcher offers MPI. A process that starts MPI by itself, as importing
 * mpi4py does, sets them to values of its own. */
static const char *const mpi_job_variables[] = {"PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"};

static const char *const job_variables[] = {"SLURM_JOB_ID", "SLURM_RESTART_COUNT", TORCHRUN,
                                            "TORCHELASTIC_RESTART_COUNT"};

/* These do not identify a job of mpirun, which starts the ranks of its own node directly and the others in a
 * Slurm step. */
static const char *const step_variables[] = {"SLURM_STEP_ID"};

static int64_t number_in(const char *variable)
{
    const char *text = getenv(variable);
    int64_t number;
    return text && tg_parse_number(text, INT32_MAX, &number) ? number : -1;
}

static int count_local_ranks(void)
{
    int64_t count = number_in("OMPI_COMM_WORLD_LOCAL_SIZE");
    const char *tasks = count < 0 ? getenv("SLURM_GTIDS") : NULL;
    if (tasks)
        for (count = 1; *tasks; tasks++)
            if (*tasks == ',')
                count++;
    return (int)TG_MAX(count, 0);
}

/* A program that is run from the shell of `srun --pty` has the variables of a Slurm task, but no other task
 * runs it. A new step that is started from that shell inherits SLURM_PTY_PORT, but not the terminal. */
static bool is_in_slurms_interactive_shell(void)
{
    int terminal = getenv("SLURM_PTY_PORT") ? open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NOCTTY) : -1;
    if (terminal >= 0)
        close(terminal);
    return terminal >= 0 && getpgrp() != getsid(0);
}

static struct tg_launch read_launchers(void)
{
    struct tg_launch launch = {.world_size = 1,
                               .local_rank = (int)TG_MAX(number_in("LOCAL_RANK"), 0),
                               .local_size = count_local_ranks()};
    bool is_task = !is_in_slurms_interactive_shell();
    for (size_t i = 0; i < TG_COUNT(launchers) - (is_task ? 0 : SRUN_LAUNCHERS); i++) {
        int64_t rank = number_in(launchers[i].rank), size = number_in(launchers[i].size);
        if (rank >= 0 && rank < size && (!launchers[i].also_set || getenv(launchers[i].also_set))) {
            launch.rank = (int)rank;
            launch.world_size = (int)size;
            break;
        }
    }
    int64_t mpi_size = number_in("OMPI_COMM_WORLD_SIZE");
    if (mpi_size < 0 && is_task && getenv("PMIX_RANK"))
        mpi_size = number_in("SLURM_STEP_NUM_TASKS");
    /* torchrun numbers its ranks as it likes, and may start them again. */
    launch.offers_mpi = mpi_size == launch.world_size && !getenv(TORCHRUN);
    return launch;
}

static uint64_t hash_variables(uint64_t hash, const char *const *variables, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const char *text = getenv(variables[i]);
        hash = tg_hash_bytes(hash, text, text ? strlen(text) : 0);
    }
    return hash;
}

struct tg_launch tg_launch_detect(void)
{
    return tg_launch_detect_as(0, 0);
}

struct tg_launch tg_launch_detect_as(int rank, int world_size)
{
    struct tg_launch launch = read_launchers();
    if (world_size > launch.world_size || (world_size == launch.world_size && !launch.offers_mpi)) {
        launch.rank = rank;
        launch.world_size = world_size;
        launch.offers_mpi = false;
    }
    if (launch.offers_mpi)
        launch.job = hash_variables(0, mpi_job_variables, TG_COUNT(mpi_job_variables));
    /* Where mpirun reaches other nodes by ssh, their ranks have none of Slurm's variables. */
    bool by_mpirun = getenv("OMPI_COMM_WORLD_SIZE") != NULL;
    if (!launch.offers_mpi || !by_mpirun)
        launch.job = hash_variables(launch.job, job_variables, TG_COUNT(job_variables));
    if (!by_mpirun)
        launch.job = hash_variables(launch.job, step_variables, TG_COUNT(step_variables));
    launch.job_is_unique = launch.offers_mpi || launch.world_size == 1;
    if (launch.world_size == 1)
        launch.job = tg_hash_mix((uint64_t)getpid(), (uint64_t)(tg_now() + tg_clock_to_wall()));
    return launch;
}

struct tg_path tg_parts_folder(const char *trace, uint64_t job)
{
    return tg_path_format("%s" TG_PARTS_INFIX "%08x", trace, (unsigned)(job & UINT32_MAX));
}
