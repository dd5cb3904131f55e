#include "runtime/control/helpers.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/log.h"
#include "runtime/control/windows.h"

/* Returns an errno value. With a lock the helper forks and its first process ends at once, so that the
 * program never has a child it did not start. Without one, this waits for the helper's end. */
static int run_helper(const struct tg_control *control, const char *program, const char *task, int lock)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    if (lock >= 0)
        posix_spawn_file_actions_adddup2(&actions, lock, TG_LOCK_DESCRIPTOR);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);

    /* Launchers signal every process of a job. Helpers end when the control block's owner has. */
    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

    pid_t child;
    char *arguments[] = {(char *)program, (char *)tg_control_name(control), (char *)task, NULL};
    int cause = posix_spawn(&child, program, &actions, &attributes, arguments, environ);
    while (cause == 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return cause;
}

static struct tg_path helper_path(const char *name)
{
    return tg_path_installed(tg_path_format(TG_HELPER_PREFIX "%s", name).text);
}

static void start_helper(struct tg_control *control, const char *name, const char *task)
{
    struct tg_path program = helper_path(name);
    int lock = control->folder.text[0] ? tg_create_locked(tg_control_file(control, name).text) : -1;
    int cause = lock < 0 && control->folder.text[0] ? errno : run_helper(control, program.text, task, lock);
    if (lock >= 0)
        close(lock);
    if (cause && tg_control_fail(control))
        tg_log("cannot start %s: %s; this rank is not traced", program.text, strerror(cause));
}

bool tg_can_gather(const struct tg_control *control)
{
    return control->launch.offers_mpi && control->launch.world_size > 1 && !control->settings.defer;
}

bool tg_gather_will_commit(const struct tg_control *control, bool program_drives_it)
{
    if (control->settings.defer)
        return false;
    if (control->launch.world_size == 1)
        return control->link.writer == TG_WRITER_OPEN;
    if (control->link.host == TG_HOST_PROGRAM)
        return program_drives_it && control->link.state == TG_GATHER_RUNNING;
    return control->link.state <= TG_GATHER_RUNNING &&
           tg_is_locked(tg_control_file(control, TG_FILE_PROXY).text);
}

static bool was_started(const struct tg_control *control, const char *helper)
{
    return access(tg_control_file(control, helper).text, F_OK) == 0;
}

void tg_helpers_start(struct tg_control *control)
{
    if (!control->folder.text[0])
        return;
    if (!was_started(control, TG_FILE_AGENT))
        start_helper(control, TG_FILE_AGENT, NULL);
    if (control->settings.mpi == TG_MPI_AGENT && tg_can_gather(control) &&
        control->link.host == TG_HOST_NOBODY && !was_started(control, TG_FILE_PROXY))
        start_helper(control, TG_FILE_PROXY, NULL);
}

bool tg_await_rendezvous(struct tg_control *control)
{
    struct tg_agent_watch watch = {0};
    while (control->link.rendezvous == TG_RENDEZVOUS_PENDING && control->job != TG_JOB_FAILED &&
           tg_agent_is_working(control, &watch))
        tg_sleep(5 * TG_MILLISECOND);
    return control->link.rendezvous == TG_RENDEZVOUS_ALL_PRESENT;
}

bool tg_agent_is_working(struct tg_control *control, struct tg_agent_watch *watch)
{
    int64_t now = tg_now();
    uint64_t heartbeat = control->heartbeat;
    if (heartbeat != watch->heartbeat || watch->checked_at == 0) {
        *watch = (struct tg_agent_watch){heartbeat, now, 0, watch->gone};
    } else if (!watch->gone && now - watch->checked_at >= TG_MILLISECOND) {
        /* Capped, since time in which the whole job was suspended is not the agent's fault. */
        watch->stalled_for += TG_MIN(now - watch->checked_at, 100 * TG_MILLISECOND);
        watch->checked_at = now;
        watch->gone = watch->stalled_for > control->settings.timeout ||
                      !tg_is_locked(tg_control_file(control, TG_FILE_AGENT).text);
    }
    return !watch->gone;
}

void tg_agent_report_loss(struct tg_control *control)
{
    bool is_stuck = tg_is_locked(tg_control_file(control, TG_FILE_AGENT).text);
    /* A file system that has stopped rank 0 stops the others too. */
    if (atomic_exchange(&control->link.agent_lost, true) || control->failed ||
        (is_stuck && control->link.state == TG_GATHER_ABANDONED))
        return;
    if (is_stuck)
        tg_log(
            "the agent made no progress within --timeout: %s or %s may be too slow. The job does not wait; "
            "'tracegather merge' completes the trace later",
            control->settings.output, control->folder.text);
    else
        tg_log("the agent has died; this rank's events wait in %s until the job ends", control->folder.text);
}

static void await_agent(struct tg_control *control)
{
    for (struct tg_agent_watch watch = {0}; tg_agent_is_working(control, &watch);)
        tg_sleep(TG_MILLISECOND);
}

/* Another takes up the work of an agent that has died. Should that die too, `merge` tries again. */
static void replace_agent(struct tg_control *control)
{
    struct tg_path lock = tg_control_file(control, TG_FILE_AGENT);
    if (tg_is_locked(lock.text) || unlink(lock.text) != 0)
        return;
    if (control->failed && control->link.outbox_size == 0) {
        tg_remove_folder(control->folder.text);
        return;
    }
    start_helper(control, TG_FILE_AGENT, TG_TASK_RECOVER);
    await_agent(control);
}

static bool needs_late_proxy(const struct tg_control *control)
{
    /* Without a folder nothing shows whether the program used MPI, so only the user's word counts. */
    if (!control->folder.text[0])
        return control->settings.mpi == TG_MPI_AGENT;
    return control->settings.mpi == TG_MPI_AUTO && control->link.host == TG_HOST_NOBODY &&
           !was_started(control, TG_FILE_PROXY);
}

void tg_helpers_finish(struct tg_control *control, bool succeeded)
{
    tg_windows_stop(control);
    struct tg_path proxy = tg_control_file(control, TG_FILE_PROXY);
    /* No collective after a failure: the other ranks may never come, and the job must end. */
    if (succeeded && tg_can_gather(control) && needs_late_proxy(control)) {
        if (control->launch.rank == 0 && !control->failed)
            tg_log("the program did not use MPI, so its trace is gathered now; "
                   "--mpi agent would gather every window as it closes");
        start_helper(control, TG_FILE_PROXY, NULL);
    }
    bool had_proxy = was_started(control, TG_FILE_PROXY);
    control->job = succeeded ? TG_JOB_SUCCEEDED : TG_JOB_FAILED;
    tg_control_wake_agent(control);

    await_agent(control);
    if (!control->agent_finished)
        tg_agent_report_loss(control);
    /* The launcher takes a rank that ends before its MPI_Finalize for a failed one. */
    while (tg_is_locked(proxy.text))
        tg_sleep(TG_MILLISECOND);
    if (!control->agent_finished)
        replace_agent(control);
    if (succeeded && had_proxy && !control->link.proxy_left && control->link.host != TG_HOST_PROGRAM)
        run_helper(control, helper_path(TG_FILE_PROXY).text, TG_TASK_SIGN_OFF, -1);
}
