#include "record/session.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/log.h"
#include "record/helpers.h"
#include "record/objects.h"
#include "record/record.h"
#include "record/thread.h"
#include "record/windows.h"

struct tg_slot *tg_session;
void (*_Atomic tg_session_drive_gather)(void);

static char **program_arguments;
static struct tg_slot
    *run_slot; /* the session's, or the one that it was started inside; NULL without `run` */
static bool starts_by_itself, launched_inside_slot;
static struct sigaction programs_signal_action;

static void on_trigger(int number, siginfo_t *info, void *context)
{
    tg_session->windows.triggered = true;
    if (programs_signal_action.sa_flags & SA_SIGINFO)
        programs_signal_action.sa_sigaction(number, info, context);
    else if (programs_signal_action.sa_handler != SIG_DFL && programs_signal_action.sa_handler != SIG_IGN)
        programs_signal_action.sa_handler(number);
}

static void after_fork(void)
{
    tg_session_drive_gather = NULL;
    tg_windows_set_collector(tg_session, NULL);
    tg_spool_forget();
    tg_members_after_fork();
    tg_ranges_after_fork();
    tg_thread_after_fork();
}

static void join(struct tg_slot *slot)
{
    static bool follows_forks, follows_trigger;
    tg_session = slot;
    if (!follows_forks)
        follows_forks = pthread_atfork(NULL, NULL, after_fork) == 0;
    if (slot->settings.trigger_signal && !follows_trigger) {
        struct sigaction action = {.sa_sigaction = on_trigger, .sa_flags = SA_SIGINFO | SA_RESTART};
        follows_trigger =
            sigaction((int)slot->settings.trigger_signal, &action, &programs_signal_action) == 0;
    }
}

/* The processes that this one starts will join it too. */
static void lead(struct tg_slot *slot)
{
    setenv(TG_SLOT_VARIABLE, tg_slot_name(slot), 1);
    tg_export_nccl_plugin(&slot->settings, tg_path_installed(TG_LIBRARY_FILE).text);
    join(slot);
}

static int has_started_mpi(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    if (info->dlpi_name[0] && !strstr(info->dlpi_name, "libmpi"))
        return 0;
    struct tg_object object = tg_object_read(info);
    int (*initialized)(int *), started = 0;
    *(void **)&initialized = tg_object_function(&object, "PMPI_Initialized");
    return initialized && initialized(&started) == 0 && started;
}

/* MPI can start without passing our wrappers, and a second MPI_Init in the slot would then abort the job. */
bool tg_mpi_was_started(void)
{
    return dl_iterate_phdr(has_started_mpi, NULL);
}

static void finish_if_owned(struct tg_slot *slot, bool succeeded)
{
    if (slot && slot->owner == getpid() && !slot->owner_waits && slot->job == TG_JOB_RUNNING)
        tg_helpers_finish(slot, succeeded);
}

void tg_session_finish(bool succeeded)
{
    if (!tg_session || tg_session->waiting)
        return;
    if (tg_session->link.host == TG_HOST_NOBODY && tg_mpi_was_started() &&
        tg_slot_claim_mpi(tg_session, TG_HOST_PROGRAM) && tg_session->launch.rank == 0 &&
        !tg_session->profiler)
        tg_log("the program's MPI calls were not recorded: its MPI is not Open MPI, or was linked before "
               "libtracegather, or was started by Fortran code that was loaded late");
    finish_if_owned(tg_session, succeeded);
    finish_if_owned(run_slot, succeeded);
}

static void on_program_exit(int status, void *unused)
{
    (void)unused;
    tg_session_finish((status & 0xff) == 0);
}

const struct tg_settings *tg_session_run_settings(void)
{
    return run_slot ? &run_slot->run_settings : NULL;
}

static void supersede(struct tg_slot *slot)
{
    slot->handover.superseded = true;
    tg_slot_wake_agent(slot);
    for (struct tg_agent_watch watch = {0}; !slot->handover.withdrawn && tg_agent_is_working(slot, &watch);)
        tg_sleep(TG_MILLISECOND);
}

static struct tg_slot *create_rank(const struct tg_settings *settings, struct tg_launch launch, bool nested)
{
    struct tg_slot *slot = tg_slot_create(settings, launch, program_arguments);
    if (!slot)
        return NULL;
    if (nested) {
        supersede(run_slot);
        slot->of_run = slot->nested = true;
        slot->run_settings = run_slot->run_settings;
    }
    /* A thread notices the move by a position that it has not written before. */
    if (tg_session) {
        slot->windows.closed_count = slot->windows.first_window = tg_session->windows.closed_count + 1;
        tg_boards_move_own_comms(&tg_session->boards, &slot->boards);
    }
    return slot;
}

struct tg_slot *tg_session_become_rank(const struct tg_settings *settings, struct tg_launch launch)
{
    struct tg_slot *slot = tg_session;
    if (slot && slot->waiting && slot->owner == getpid() && !run_slot)
        tg_slot_end_waiting(slot, settings, launch);
    else if (!(slot = create_rank(settings, launch, run_slot && launch.world_size > 1)))
        return NULL;
    if (slot != tg_session && tg_session != run_slot && tg_session && !tg_session->waiting)
        finish_if_owned(tg_session, true);
    if (launch.world_size > 1)
        tg_log_set_rank(launch.rank);
    if (launch.rank == 0 && !run_slot)
        tg_settings_check_variables();
    lead(slot);
    tg_spool_abandon();
    tg_members_after_move();
    return slot;
}

/* A launcher that runs inside a slot starts ranks, where anything else starts workers. */
static bool is_another_rank(const struct tg_slot *slot, struct tg_launch launch)
{
    const struct tg_launch *own = &slot->variables;
    if (launch.world_size == 1)
        return !slot->of_run && launch.local_rank != own->local_rank;
    return launch.rank != own->rank || launch.world_size != own->world_size || launch.job != own->job;
}

static void enter(struct tg_slot *slot)
{
    struct tg_launch launch = tg_launch_detect();
    run_slot = slot->of_run ? slot : NULL;
    tg_boards_release_own(&slot->boards);
    if (!is_another_rank(slot, launch))
        join(slot);
    else if (launch.offers_mpi)
        launched_inside_slot = run_slot != NULL;
    else if (run_slot && tg_session_become_rank(&run_slot->run_settings, launch))
        tg_helpers_start(tg_session);
}

__attribute__((constructor)) static void on_load(int argc, char **argv)
{
    (void)argc;
    int saved_errno = errno;
    program_arguments = argv;
    /* Registered before the program's own handlers, so that it runs after them. */
    on_exit(on_program_exit, NULL);

    const char *name = getenv(TG_SLOT_VARIABLE);
    starts_by_itself = name == NULL;
    struct tg_slot *slot = name ? tg_slot_open(name) : NULL;
    if (slot)
        enter(slot);
    else if (!name)
        tg_export_injection(tg_path_installed(TG_LIBRARY_FILE).text);
    errno = saved_errno;
}

void tg_session_wait(void)
{
    starts_by_itself = launched_inside_slot = false;
    tg_export_injection(tg_path_installed(TG_LIBRARY_FILE).text);
    struct tg_slot *slot = tg_session ? NULL : tg_slot_create_waiting(program_arguments);
    if (slot)
        lead(slot);
}

static void start_without_run(void)
{
    static struct tg_settings settings;
    int used;
    if (!tg_settings_read(&settings, 0, NULL, &used))
        tg_log("the program runs untraced");
    else if (!settings.off && tg_session_become_rank(&settings, tg_launch_detect()))
        tg_helpers_start(tg_session);
}

static void start(void)
{
    int saved_errno = errno;
    if (starts_by_itself)
        start_without_run();
    else if (launched_inside_slot && tg_launch_detect().rank == 0)
        tg_log("these ranks were launched inside 'tracegather run' and are not traced; "
               "put the launcher first: mpirun -n N tracegather run -- PROGRAM");
    if (tg_session) {
        tg_session->in_use = true;
        if (tg_session->launch.world_size > 1)
            tg_log_set_rank(tg_session->launch.rank);
    }
    errno = saved_errno;
}

struct tg_slot *tg_session_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    return tg_session;
}
