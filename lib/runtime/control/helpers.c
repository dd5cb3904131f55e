#include "runtime/control/helpers.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/log.h"
#include "runtime/control/control_file.h"
#include "runtime/control/losses.h"
#include "runtime/control/windows.h"

/* Loading a helper from a busy shared file system can take long, however short --timeout is. */
#define SHORTEST_START_TIMEOUT (30 * TG_SECOND)

/* Killing a proxy may fail the job, so one that is merely short of a core must not be. */
#define SHORTEST_PROXY_TIMEOUT (5 * TG_SECOND)

/* Returns 0, or ETIMEDOUT after it has killed a child that did not end in time. */
static int reap(pid_t child, int64_t timeout)
{
    for (int64_t waited = 0, pause; waitpid(child, NULL, WNOHANG) == 0; waited += pause) {
        if (waited > timeout) {
            kill(child, SIGKILL);
            return ETIMEDOUT;
        }
        pause = TG_MIN(100 * TG_MICROSECOND + waited / 8, 10 * TG_MILLISECOND);
        tg_sleep(pause);
    }
    return 0;
}

/* Returns 0 or an errno value. A helper that is given a lock forks, and its first process ends at once, so
 * the program never has a child that it did not start. Without a lock, this waits for the helper to end. */
static int run_helper(const struct tg_control *control, const char *program, const char *mode, int lock)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    if (lock >= 0)
        posix_spawn_file_actions_adddup2(&actions, lock, TG_LOCK_DESCRIPTOR);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);

    /* Launchers signal every process of a job. Helpers block those signals, and end when the owner has
     * ended. */
    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

    pid_t child;
    char *arguments[] = {(char *)program, (char *)tg_control_name(control), (char *)mode, NULL};
    int cause = posix_spawn(&child, program, &actions, &attributes, arguments, environ);
    if (cause == 0)
        cause = reap(child, TG_MAX(control->settings.timeout, SHORTEST_START_TIMEOUT));
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return cause;
}

static struct tg_path helper_path(const char *name)
{
    return tg_path_installed(tg_path_format(TG_HELPER_PREFIX "%s", name).text);
}

static void start_helper(struct tg_control *control, const char *name, const char *mode)
{
    struct tg_path program = helper_path(name);
    int lock = tg_has_folder(control) ? tg_create_locked(tg_control_file(control, name).text) : -1;
    bool lock_failed = lock < 0 && tg_has_folder(control);
    int cause = lock_failed ? errno : run_helper(control, program.text, mode, lock);
    if (lock >= 0)
        close(lock);
    if (cause && tg_control_fail(control))
        tg_log("cannot start %s: %s; this rank is not traced", program.text, strerror(cause));
}

bool tg_gather_will_commit(const struct tg_control *control, bool can_drive_gather)
{
    const struct tg_states *states = &control->states;
    struct tg_delivery_plan plan = tg_control_delivery(control);
    if (plan.relays)
        return !control->agent.relay_is_closed;
    switch (plan.route) {
    case TG_ROUTE_DIRECT:
        return states->writer == TG_WRITER_OPEN;
    case TG_ROUTE_PROGRAM_CALLS:
    case TG_ROUTE_PROGRAM_THREAD:
        return can_drive_gather && states->gather == TG_GATHER_RUNNING;
    case TG_ROUTE_PROXY:
        return !tg_gather_has_ended(states->gather) && tg_control_file_is_locked(control, TG_FILE_PROXY);
    case TG_ROUTE_LATE_PROXY:
    case TG_ROUTE_NONE:
        break;
    }
    return false;
}

void tg_helpers_start(struct tg_control *control)
{
    struct tg_path *first_folder = &control->setup.rendezvous_folder;
    if (!first_folder->text[0])
        tg_copy_text(first_folder->text, sizeof first_folder->text,
                     tg_path_folder(control->settings.output).text);
    if (!tg_has_folder(control))
        return;
    if (!tg_control_has_file(control, TG_FILE_AGENT))
        start_helper(control, TG_FILE_AGENT, NULL);
    if (tg_control_delivery(control).route == TG_ROUTE_PROXY && !tg_control_has_file(control, TG_FILE_PROXY))
        start_helper(control, TG_FILE_PROXY, NULL);
}

static bool is_working(const struct tg_control *control, const char *helper, uint64_t heartbeat,
                       int64_t timeout, struct tg_helper_watch *watch)
{
    if (!watch->gone && tg_now() - watch->stall.checked_at >= TG_MILLISECOND) {
        int64_t stalled_for = tg_stalled_for(&watch->stall, heartbeat);
        watch->gone =
            stalled_for > timeout || (stalled_for > 0 && !tg_control_file_is_locked(control, helper));
    }
    return !watch->gone;
}

bool tg_agent_is_working(struct tg_control *control, struct tg_helper_watch *watch)
{
    return is_working(control, TG_FILE_AGENT, control->agent.heartbeat, control->settings.timeout, watch);
}

bool tg_proxy_is_working(const struct tg_control *control, struct tg_helper_watch *watch)
{
    if (!tg_control_file_is_locked(control, TG_FILE_PROXY))
        return false;
    int64_t timeout = TG_MAX(control->settings.timeout, SHORTEST_PROXY_TIMEOUT);
    if (watch->gone || is_working(control, TG_FILE_PROXY, control->gather.proxy_heartbeat, timeout, watch))
        return !watch->gone;
    if (watch->stall.length > timeout && control->shared.proxy > 0)
        kill(control->shared.proxy, SIGKILL);
    return false;
}

void tg_agent_report_loss(struct tg_control *control)
{
    bool is_stuck = tg_control_file_is_locked(control, TG_FILE_AGENT);
    /* A file system that has stalled rank 0 stalls the other agents too, and rank 0 has reported it. */
    bool root_has_reported = is_stuck && control->states.gather == TG_GATHER_ABANDONED;
    if (atomic_exchange(&control->shared.agent_lost, true) || control->shared.failed || root_has_reported)
        return;
    if (is_stuck)
        tg_log(
            "the agent made no progress within --timeout: %s or %s may be too slow. The job does not wait; "
            "'tracegather merge' completes the trace later",
            control->settings.output, control->setup.folder.text);
    else
        tg_log("the agent has died; this rank's events wait in %s until the job ends",
               control->setup.folder.text);
}

static void await_agent(struct tg_control *control)
{
    for (struct tg_helper_watch watch = {0}; tg_agent_is_working(control, &watch);)
        tg_sleep(TG_MILLISECOND);
}

/* The launcher counts a rank as failed if it ends before the proxy's MPI_Finalize. */
static void await_proxy(struct tg_control *control)
{
    for (struct tg_helper_watch watch = {0}; tg_proxy_is_working(control, &watch);)
        tg_sleep(TG_MILLISECOND);
}

/* Starts a successor of an agent that has died. Should that die too, `merge` tries again. */
static void replace_agent(struct tg_control *control)
{
    struct tg_path lock = tg_control_file(control, TG_FILE_AGENT);
    if (tg_is_locked(lock.text) || unlink(lock.text) != 0)
        return;
    if (control->shared.failed && control->agent.outbox_size == 0) {
        tg_remove_folder(control->setup.folder.text);
        return;
    }
    start_helper(control, TG_FILE_AGENT, TG_MODE_RECOVER);
    await_agent(control);
}

static void start_late_proxy_if_due(struct tg_control *control, bool succeeded)
{
    /* The agent must find the proxy before it learns of the job's end, so the state does not show that
     * yet. */
    struct tg_delivery_facts facts = tg_control_delivery_facts(control);
    facts.job = succeeded ? TG_JOB_SUCCEEDED : TG_JOB_FAILED;
    if (tg_delivery_decide(&facts).route != TG_ROUTE_LATE_PROXY)
        return;
    start_helper(control, TG_FILE_PROXY, NULL);
}

/* Whether a proxy that has ended may have greeted the launcher without saying goodbye. */
static bool proxy_died_in_mpi(const struct tg_control *control)
{
    return !control->gather.proxy_left && control->states.mpi_owner != TG_MPI_OF_PROGRAM;
}

void tg_helpers_adopt(const struct tg_control *of_run, const struct tg_control *nested)
{
    struct tg_path name = tg_path_format(TG_FILE_NESTED "%s", basename(nested->setup.folder.text));
    (void)!symlink(nested->setup.folder.text, tg_control_file(of_run, name.text).text);
}

/* A launcher such as torchrun ends as soon as it has killed its ranks, and Slurm would then kill their agents
 * while they save the last events. */
static void await_nested_agents(const struct tg_control *control)
{
    DIR *folder = control->setup.owner_is_run ? opendir(control->setup.folder.text) : NULL;
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        if (strncmp(entry->d_name, TG_FILE_NESTED, strlen(TG_FILE_NESTED)) != 0)
            continue;
        struct tg_control *nested = tg_control_open_as_helper(tg_control_file(control, entry->d_name).text);
        if (nested && !tg_process_runs(nested->setup.owner)) {
            tg_control_wake_agent(nested);
            await_agent(nested);
        }
    }
    if (folder)
        closedir(folder);
}

void tg_helpers_finish(struct tg_control *control, bool succeeded)
{
    await_nested_agents(control);
    tg_windows_stop(control);
    start_late_proxy_if_due(control, succeeded);
    /* These are read now, because an agent that finishes removes the folder. */
    struct tg_delivery_facts facts = tg_control_delivery_facts(control);
    tg_states_end_job(&control->states, succeeded);
    tg_control_wake_agent(control);

    await_agent(control);
    if (!control->agent.finished)
        tg_agent_report_loss(control);
    await_proxy(control);
    facts.agent_is_gone = !control->agent.finished;
    if (tg_delivery_decide(&facts).fallback == TG_FALLBACK_SPOOL)
        replace_agent(control);
    tg_report_losses(control);
    if (succeeded && facts.proxy_was_started && proxy_died_in_mpi(control))
        run_helper(control, helper_path(TG_FILE_PROXY).text, TG_MODE_SIGN_OFF, -1);
}
