#include "runtime/session.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/log.h"
#include "core/stack.h"
#include "runtime/control/control_file.h"
#include "runtime/control/helpers.h"
#include "runtime/control/injection.h"
#include "runtime/control/live_threads.h"
#include "runtime/control/reentry.h"
#include "runtime/control/windows.h"
#include "runtime/garbage.h"
#include "runtime/members.h"
#include "runtime/objects.h"
#include "runtime/ptracer.h"
#include "runtime/ranges.h"
#include "runtime/thread.h"
#include "runtime/torch/startup.h"
#include "runtime/torch/steps.h"

static char **program_arguments;
/* The control block that `run` made, or NULL without `run`. It differs from tg_session in a rank that was
 * started under that control block. */
static struct tg_control *run_control;

static bool starts_by_itself;    /* No control block was inherited. */
static bool launched_inside_run; /* The user has put mpirun after `run`, where it cannot be traced. */
static bool lacks_its_rank;      /* The inherited control block is gone, or is on another node. */
static struct sigaction programs_signal_action;

static void on_trigger(int number, siginfo_t *info, void *context)
{
    tg_session->windows.triggered = true;
    if (programs_signal_action.sa_flags & SA_SIGINFO)
        programs_signal_action.sa_sigaction(number, info, context);
    else if (programs_signal_action.sa_handler != SIG_DFL && programs_signal_action.sa_handler != SIG_IGN)
        programs_signal_action.sa_handler(number);
}

/* Until the child has dropped its parent's spool, a signal handler would write in it. */
static TG_THREAD_LOCAL bool fork_bars_handlers;

static void begin_fork(void)
{
    fork_bars_handlers = tg_bar_handlers();
}

static void end_fork(void)
{
    tg_admit_handlers(fork_bars_handlers);
}

/* Calls each module's fork hook in the child, which keeps the control block but gets a spool of its own. */
static void after_fork(void)
{
    tg_session_drive_gather = NULL;
    tg_ptracer_after_fork(tg_session);
    tg_sources_after_fork();
    tg_spool_after_fork();
    tg_members_after_fork();
    tg_ranges_after_fork();
    tg_thread_after_fork();
    end_fork();
}

static void attach(struct tg_control *control)
{
    static bool follows_forks, follows_trigger;
    tg_session = control;
    if (!follows_forks)
        follows_forks = pthread_atfork(begin_fork, end_fork, after_fork) == 0;
    if (control->settings.trigger_signal && !follows_trigger) {
        struct sigaction action = {.sa_sigaction = on_trigger, .sa_flags = SA_SIGINFO | SA_RESTART};
        follows_trigger =
            sigaction((int)control->settings.trigger_signal, &action, &programs_signal_action) == 0;
    }
}

/* The processes that this one starts will attach to the control block too. */
static void attach_with_children(struct tg_control *control)
{
    setenv(TG_CONTROL_VARIABLE, tg_control_name(control), 1);
    tg_launch_export();
    tg_export_nccl_plugin(&control->settings, tg_path_installed(TG_LIBRARY_FILE).text);
    attach(control);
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

bool tg_mpi_was_started(void)
{
    return dl_iterate_phdr(has_started_mpi, NULL);
}

void tg_session_admit_agent(void)
{
    if (tg_session && !tg_mpi_was_started())
        tg_name_ptracer(tg_session);
}

static void finish_if_owned(struct tg_control *control, bool succeeded)
{
    if (!control || control->setup.owner != getpid() || control->setup.owner_is_run)
        return;
    if (tg_job_is_running(&control->states))
        tg_helpers_finish(control, succeeded);
}

/* Claims MPI for a program that has started it without passing our wrappers. Returns whether it has. */
static bool claim_unseen_mpi(struct tg_control *control)
{
    return control->states.mpi_owner == TG_MPI_UNCLAIMED && tg_mpi_was_started() &&
           tg_states_claim_mpi(&control->states, TG_MPI_OF_PROGRAM);
}

void tg_session_finish(bool succeeded)
{
    if (!tg_session || tg_session->setup.is_waiting)
        return;
    tg_torch_end_steps();
    tg_torch_explain_missing_hooks();
    if (claim_unseen_mpi(tg_session) && tg_session->launch.rank == 0 && !tg_session->program.profiler)
        tg_log("the program's MPI calls were not recorded: its MPI was linked before "
               "libtracegather, or LD_PRELOAD was dropped, or MPI was started by Fortran code that was "
               "loaded late");
    finish_if_owned(tg_session, succeeded);
    finish_if_owned(run_control, succeeded);
}

static void finish_at_exit(void *status)
{
    /* A window that is still open may be closed by another process, which cannot reach our sources. */
    tg_sources_deliver(TG_FINISH);
    tg_sources_await();
    tg_session_finish((*(int *)status & 0xff) == 0);
}

static void on_program_exit(int status, void *unused)
{
    (void)unused;
    tg_call_on_spare_stack(finish_at_exit, &status);
}

const struct tg_settings *tg_session_run_settings(void)
{
    return run_control ? &run_control->setup.run_settings : NULL;
}

static void supersede(struct tg_control *control)
{
    tg_states_supersede(&control->states);
    tg_control_wake_agent(control);
    for (struct tg_helper_watch watch = {0};
         control->states.tenure != TG_WITHDRAWN && tg_agent_is_working(control, &watch);)
        tg_sleep(TG_MILLISECOND);
}

static struct tg_control *create_rank(const struct tg_settings *settings, struct tg_launch launch,
                                      bool nested)
{
    struct tg_control *control = tg_control_create(settings, launch, program_arguments);
    if (!control)
        return NULL;
    if (nested) {
        supersede(run_control);
        tg_helpers_adopt(run_control, control);
        control->setup.is_under_run = control->setup.is_nested = true;
        control->setup.run_settings = run_control->setup.run_settings;
    }
    /* Window numbers go on, since a thread notices the new control block by a window_step that it has not
     * written before. */
    if (tg_session) {
        tg_windows_number_from(control, tg_session->windows.closed_count + 1);
        tg_live_move_own_comms(&tg_session->live_state, &control->live_state);
    }
    return control;
}

static bool is_own_waiting_block(const struct tg_control *control)
{
    return control && control->setup.is_waiting && control->setup.owner == getpid() && !run_control;
}

/* The control block of `run` outlives the ranks that supersede it, and a waiting control block has nothing to
 * finish. */
static bool ends_when_replaced(const struct tg_control *control)
{
    return control && control != run_control && !control->setup.is_waiting;
}

struct tg_control *tg_session_become_rank(const struct tg_settings *settings, struct tg_launch launch)
{
    struct tg_control *control = tg_session;
    if (is_own_waiting_block(control))
        tg_control_end_waiting(control, settings, launch);
    else if (!(control = create_rank(settings, launch, run_control && launch.world_size > 1)))
        return NULL;
    if (control != tg_session && ends_when_replaced(tg_session))
        finish_if_owned(tg_session, true);
    if (launch.world_size > 1)
        tg_log_set_rank(launch.rank);
    if (launch.rank == 0 && !run_control)
        tg_settings_check_variables();
    attach_with_children(control);
    tg_spool_abandon();
    tg_members_after_move();
    return control;
}

/* A process that has inherited a control block is a worker of that rank, unless a launcher has given it other
 * rank variables. */
static bool is_another_rank(const struct tg_control *control, struct tg_launch launch)
{
    const struct tg_launch *own = &control->setup.detected;
    if (launch.world_size == 1)
        return !control->setup.is_under_run && launch.local_rank != own->local_rank;
    return launch.rank != own->rank || launch.world_size != own->world_size || launch.job != own->job;
}

static void enter(struct tg_control *control)
{
    struct tg_launch launch = tg_launch_detect();
    run_control = control->setup.is_under_run ? control : NULL;
    tg_live_release_own(control);
    if (!is_another_rank(control, launch))
        attach(control);
    else if (launch.offers_mpi)
        launched_inside_run = run_control != NULL;
    else if (run_control && tg_session_become_rank(&run_control->setup.run_settings, launch))
        tg_helpers_start(tg_session);
}

__attribute__((constructor)) static void on_load(int argc, char **argv)
{
    (void)argc;
    int saved_errno = errno;
    program_arguments = argv;
    /* This is registered before the program's own exit handlers, so it runs after them. */
    on_exit(on_program_exit, NULL);

    const char *name = getenv(TG_CONTROL_VARIABLE);
    starts_by_itself = name == NULL;
    struct tg_control *control = name ? tg_control_open(name) : NULL;
    lacks_its_rank = name && !control;
    if (control)
        enter(control);
    else if (!name)
        tg_export_injection(tg_path_installed(TG_LIBRARY_FILE).text);
    tg_session_admit_agent();
    tg_torch_offer_hooks();
    errno = saved_errno;
}

void tg_session_wait(void)
{
    starts_by_itself = launched_inside_run = false;
    tg_export_injection(tg_path_installed(TG_LIBRARY_FILE).text);
    struct tg_control *control = tg_session ? NULL : tg_control_create_waiting(program_arguments);
    if (control)
        attach_with_children(control);
}

static void start_without_run(void)
{
    static struct tg_settings settings;
    int used;
    if (!tg_settings_read(&settings, 0, NULL, &used))
        tg_log("the program runs untraced");
    else if (!settings.off && tg_session_become_rank(&settings, tg_launch_detect()))
        tg_helpers_start(tg_session);
    tg_session_admit_agent();
}

static void start(void *unused)
{
    (void)unused;
    if (starts_by_itself)
        start_without_run();
    else if (launched_inside_run && tg_launch_detect().rank == 0)
        tg_log("these ranks were launched inside 'tracegather run' and are not traced; "
               "put the launcher first: mpirun -n N tracegather run -- PROGRAM");
    else if (lacks_its_rank && !tg_session)
        tg_log("process %d is not traced: the rank that started it has ended, or is out of its reach",
               getpid());
    if (tg_session) {
        tg_session->program.in_use = true;
        if (tg_session->launch.world_size > 1)
            tg_log_set_rank(tg_session->launch.rank);
        tg_follow_garbage_collections();
    }
}

static void start_with_room(void)
{
    tg_call_on_spare_stack(start, NULL);
}

struct tg_control *tg_session_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    bool barred = tg_bar_handlers();
    pthread_once(&once, start_with_room);
    tg_admit_handlers(barred);
    return tg_session;
}
