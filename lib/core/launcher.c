#include "core/launcher.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/map.h"
#include "core/text.h"

#define TORCHRUN "TORCHELASTIC_RUN_ID"
#define HYDRA_JOB_VARIABLE "TG_HYDRA_JOB"

enum launcher {
    BY_TORCHRUN,
    BY_MPIRUN,
    BY_FRAMEWORK,
    BY_PMI,
    BY_SRUN,
    BY_NOBODY,
};

/* The innermost launcher comes first: torchrun may run under mpirun, and either of them inside a Slurm
 * step. */
static const struct {
    const char *rank, *size;
} launchers[] = {
    [BY_TORCHRUN] = {"RANK", "WORLD_SIZE"},
    [BY_MPIRUN] = {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    [BY_FRAMEWORK] = {"RANK", "WORLD_SIZE"},
    [BY_PMI] = {"PMI_RANK", "PMI_SIZE"},
    /* SLURM_NTASKS would not do, because a batch script has it too. */
    [BY_SRUN] = {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
};

/* These identify a job only if a launcher offers MPI. A process that starts MPI by itself, as importing
 * mpi4py does, sets them to values of its own. */
static const char *const mpi_job_variables[] = {"PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"};

/* These identify a job only if it is one Slurm step. mpirun starts the ranks of its own node outside the
 * step, and a framework's nodes may each have a step or a job of their own. */
static const char *const step_variables[] = {"SLURM_JOB_ID", "SLURM_RESTART_COUNT", "SLURM_STEP_ID"};

/* Intel's launcher and Cray's name the job in these. */
static const char *const pmi_variables[] = {"I_MPI_HYDRA_UUID", "PALS_APID"};

/* TORCHELASTIC_RESTART_COUNT would not do, because each node counts only its own failures. */
static const char *const framework_variables[] = {TORCHRUN};

static int64_t number_in(const char *variable)
{
    const char *text = getenv(variable);
    int64_t number;
    return text && tg_parse_number(text, INT32_MAX, &number) ? number : -1;
}

static int count_local_ranks(void)
{
    int64_t count = number_in("OMPI_COMM_WORLD_LOCAL_SIZE");
    count = count < 0 ? number_in("MPI_LOCALNRANKS") : count;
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

static bool has_launched(enum launcher launcher, bool is_task)
{
    int64_t rank = number_in(launchers[launcher].rank), size = number_in(launchers[launcher].size);
    if (rank < 0 || rank >= size)
        return false;
    switch (launcher) {
    case BY_TORCHRUN:
        return getenv(TORCHRUN) != NULL;
    case BY_FRAMEWORK:
        /* Where srun has started every rank, RANK may be the batch script's, and the same on all of them. */
        return !is_task || size != number_in(launchers[BY_SRUN].size);
    case BY_MPIRUN:
        return true;
    default:
        return is_task;
    }
}

static struct tg_launch read_launchers(enum launcher *launcher)
{
    struct tg_launch launch = {.world_size = 1,
                               .local_rank = (int)TG_MAX(number_in("LOCAL_RANK"), 0),
                               .local_size = count_local_ranks()};
    bool is_task = !is_in_slurms_interactive_shell();
    for (*launcher = 0; *launcher != BY_NOBODY && !has_launched(*launcher, is_task);)
        ++*launcher;
    if (*launcher != BY_NOBODY) {
        launch.rank = (int)number_in(launchers[*launcher].rank);
        launch.world_size = (int)number_in(launchers[*launcher].size);
    }
    int64_t mpi_size = number_in("OMPI_COMM_WORLD_SIZE");
    if (mpi_size < 0 && is_task && getenv("PMIX_RANK"))
        mpi_size = number_in("SLURM_STEP_NUM_TASKS");
    /* torchrun numbers its ranks as it likes, and may start them again. */
    launch.offers_mpi = mpi_size == launch.world_size && !getenv(TORCHRUN);
    return launch;
}

static int parent_of(int process)
{
    char status[2048];
    tg_read_start_of(tg_path_format("/proc/%d/status", process).text, status, sizeof status);
    const char *line = strstr(status, "\nPPid:");
    return line ? (int)strtol(line + strlen("\nPPid:"), NULL, 10) : 0;
}

/* Returns a hash of the address at which this process, if it is one of Hydra's proxies, reaches mpiexec; or
 * 0. */
static uint64_t hydras_address_in(int process)
{
    FILE *words = fopen(tg_path_format("/proc/%d/cmdline", process).text, "re");
    char *word = NULL;
    uint64_t hash = 0;
    bool is_next = false;
    for (size_t size = 0; words && !hash && getdelim(&word, &size, '\0', words) > 0;) {
        hash = is_next ? tg_hash_bytes(0, word, strlen(word)) : 0;
        is_next = strcmp(word, "--control-port") == 0;
    }
    free(word);
    if (words)
        fclose(words);
    return hash;
}

/* MPICH's launcher, Hydra, names the job in no variable. Returns 0 under any other launcher. */
static uint64_t hydras_job(void)
{
    const char *inherited = getenv(HYDRA_JOB_VARIABLE);
    uint64_t job = inherited ? strtoull(inherited, NULL, 16) : 0;
    for (int process = getppid(); !job && process > 1 && getenv("MPI_LOCALNRANKS");
         process = parent_of(process))
        job = hydras_address_in(process);
    return job;
}

void tg_launch_export(void)
{
    char text[20];
    uint64_t job = hydras_job();
    snprintf(text, sizeof text, "%" PRIx64, job);
    if (job)
        setenv(HYDRA_JOB_VARIABLE, text, 0);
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
    enum launcher launcher;
    struct tg_launch launch = read_launchers(&launcher);
    if (world_size > launch.world_size)
        launcher = BY_FRAMEWORK;
    if (world_size > launch.world_size || (world_size == launch.world_size && !launch.offers_mpi)) {
        launch.rank = rank;
        launch.world_size = world_size;
        launch.offers_mpi = false;
    }
    if (launch.offers_mpi)
        launch.job = hash_variables(0, mpi_job_variables, TG_COUNT(mpi_job_variables));
    if (launcher == BY_PMI)
        launch.job = hash_variables(launch.job ^ hydras_job(), pmi_variables, TG_COUNT(pmi_variables));
    if (launcher == BY_PMI || launcher == BY_SRUN)
        launch.job = hash_variables(launch.job, step_variables, TG_COUNT(step_variables));
    else
        launch.job = hash_variables(launch.job, framework_variables, TG_COUNT(framework_variables));
    launch.job_is_unique = launch.offers_mpi || launch.world_size == 1;
    if (launch.world_size == 1)
        launch.job = tg_hash_mix((uint64_t)getpid(), (uint64_t)(tg_now() + tg_clock_to_wall()));
    return launch;
}

bool tg_launch_has_several_programs(void)
{
    return number_in("OMPI_NUM_APP_CTX") > 1 || number_in("SLURM_HET_SIZE") > 1;
}

bool tg_launch_kills_strays(void)
{
    /* A container's first process is the program or a small init, and its end is the end of all the others.
     */
    return getenv("SLURM_JOB_ID") != NULL || getppid() <= 1;
}

static bool is_of_a_rank(int process)
{
    FILE *variables = fopen(tg_path_format("/proc/%d/environ", process).text, "re");
    char *variable = NULL;
    bool found = false;
    for (size_t size = 0; variables && !found && getdelim(&variable, &size, '\0', variables) > 0;)
        found = strncmp(variable, "PMIX_RANK=", strlen("PMIX_RANK=")) == 0;
    free(variable);
    if (variables)
        fclose(variables);
    return found;
}

static bool is_shell(int process)
{
    static const char *const shells[] = {"sh",    "bash", "dash", "zsh",  "ksh",
                                         "ksh93", "csh",  "tcsh", "fish", "busybox"};
    struct tg_path program = {""};
    (void)!readlink(tg_path_format("/proc/%d/exe", process).text, program.text, sizeof program.text - 1);
    for (size_t i = 0; i < TG_COUNT(shells); i++)
        if (strcmp(basename(program.text), shells[i]) == 0)
            return true;
    return false;
}

bool tg_launch_is_by_script(int process)
{
    for (process = parent_of(process); process > 0 && is_of_a_rank(process); process = parent_of(process))
        if (is_shell(process))
            return true;
    return false;
}

struct tg_path tg_parts_folder(const char *trace, uint64_t job)
{
    return tg_path_format("%s" TG_PARTS_INFIX "%08x", trace, (unsigned)(job & UINT32_MAX));
}
