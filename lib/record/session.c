#include "record/session.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "core/log.h"
#include "record/helpers.h"
#include "record/record.h"
#include "record/windows.h"

struct tg_slot *tg_session;
void (*_Atomic tg_session_drive_gather)(void);

static char **program_arguments;
static bool under_run, launched_inside_slot;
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
    tg_record_after_fork();
}

static void join(struct tg_slot *slot)
{
    tg_session = slot;
    pthread_atfork(NULL, NULL, after_fork);
    if (slot->settings.trigger_signal) {
        struct sigaction action = {.sa_sigaction = on_trigger, .sa_flags = SA_SIGINFO | SA_RESTART};
        sigaction((int)slot->settings.trigger_signal, &action, &programs_signal_action);
    }
}

/* MPI can start without passing our wrappers, and a second MPI_Init in the slot would then abort the job. */
static bool mpi_was_started(void)
{
    void *library = dlopen(TG_MPI_SONAME, RTLD_LAZY | RTLD_NOLOAD);
    int (*initialized)(int *) = NULL;
    *(void **)&initialized = dlsym(library ? library : RTLD_DEFAULT, "PMPI_Initialized");
    int started = 0;
    return initialized && initialized(&started) == 0 && started;
}

static void on_program_exit(int status, void *unused)
{
    (void)unused;
    if (!tg_session)
        return;
    if (tg_session->link.host == TG_HOST_NOBODY && mpi_was_started() &&
        tg_slot_claim_mpi(tg_session, TG_HOST_PROGRAM) && tg_session->launch.rank == 0)
        tg_log("the program's MPI calls were not recorded: they came from Fortran, or MPI was linked before "
               "libtracegather");
    if (tg_session->owner == getpid() && !tg_session->owner_waits)
        tg_helpers_finish(tg_session, (status & 0xff) == 0);
}

__attribute__((constructor)) static void on_load(int argc, char **argv)
{
    (void)argc;
    int saved_errno = errno;
    program_arguments = argv;
    /* Registered before the program's own handlers, so that it runs after them. */
    on_exit(on_program_exit, NULL);

    const char *name = getenv(TG_SLOT_VARIABLE);
    under_run = name != NULL;
    struct tg_slot *slot = name ? tg_slot_open(name) : NULL;
    if (slot) {
        struct tg_launch launch = tg_launch_detect();
        launched_inside_slot = launch.offers_mpi && launch.world_size > 1 && launch.job != slot->launch.job;
        if (!launched_inside_slot)
            join(slot);
    } else if (!name) {
        tg_export_injection(tg_path_installed(TG_LIBRARY_FILE).text);
    }
    errno = saved_errno;
}

static void start_without_run(void)
{
    static struct tg_settings settings;
    int used;
    if (!tg_settings_read(&settings, 0, NULL, &used)) {
        tg_log("the program runs untraced");
        return;
    }
    struct tg_slot *slot = settings.off ? NULL : tg_slot_create(&settings, program_arguments);
    if (!slot)
        return;
    if (slot->launch.rank == 0)
        tg_settings_check_variables();
    tg_helpers_start(slot);
    setenv(TG_SLOT_VARIABLE, tg_slot_name(slot), 1);
    tg_export_nccl_plugin(&settings, tg_path_installed(TG_LIBRARY_FILE).text);
    join(slot);
}

static void start(void)
{
    int saved_errno = errno;
    if (!under_run)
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
