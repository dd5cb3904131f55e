#include "record/helpers.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/log.h"
#include "record/windows.h"

/* Returns an errno value. With a lock the helper forks and its first process ends at once, so that the
 * program never has a child it did not start. Without one, this waits for the helper's end. */
static int run_helper(const struct tg_slot *slot, const char *program, const char *task, int lock)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    if (lock >= 0)
        posix_spawn_file_actions_adddup2(&actions, lock, TG_LOCK_DESCRIPTOR);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);

    /* Launchers signal every process of a job. Helpers end when the slot's owner has. */
    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

    pid_t child;
    char *arguments[] = {(char *)program, (char *)tg_slot_name(slot), (char *)task, NULL};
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

static void start_helper(struct tg_slot *slot, const char *name, const char *task)
{
    struct tg_path program = helper_path(name);
    int lock = slot->folder.text[0] ? tg_create_locked(tg_slot_file(slot, name).text) : -1;
    int cause = lock < 0 && slot->folder.text[0] ? errno : run_helper(slot, program.text, task, lock);
    if (lock >= 0)
        close(lock);
    if (cause && tg_slot_fail(slot))
        tg_log("cannot start %s: %s; this rank is not traced", program.text, strerror(cause));
}

bool tg_can_gather(const struct tg_slot *slot)
{
    return slot->launch.offers_mpi && slot->launch.world_size > 1 && !slot->settings.defer;
}

bool tg_gather_will_commit(const struct tg_slot *slot, bool program_drives_it)
{
    if (slot->settings.defer)
        return false;
    if (slot->launch.world_size == 1)
        return slot->link.writer == TG_WRITER_OPEN;
    if (slot->link.host == TG_HOST_PROGRAM)
        return program_drives_it && slot->link.state == TG_GATHER_RUNNING;
    return slot->link.state <= TG_GATHER_RUNNING && tg_is_locked(tg_slot_file(slot, TG_FILE_COURIER).text);
}

static bool was_started(const struct tg_slot *slot, const char *helper)
{
    return access(tg_slot_file(slot, helper).text, F_OK) == 0;
}

void tg_helpers_start(struct tg_slot *slot)
{
    if (!slot->folder.text[0])
        return;
    if (!was_started(slot, TG_FILE_AGENT))
        start_helper(slot, TG_FILE_AGENT, NULL);
    if (slot->settings.mpi == TG_MPI_AGENT && tg_can_gather(slot) && slot->link.host == TG_HOST_NOBODY &&
        !was_started(slot, TG_FILE_COURIER))
        start_helper(slot, TG_FILE_COURIER, NULL);
}

bool tg_await_roll(struct tg_slot *slot)
{
    struct tg_agent_watch watch = {0};
    while (slot->link.roll == TG_ROLL_BEING_CALLED && slot->job != TG_JOB_FAILED &&
           tg_agent_is_working(slot, &watch))
        tg_sleep(5 * TG_MILLISECOND);
    return slot->link.roll == TG_ROLL_ALL_PRESENT;
}

bool tg_agent_is_working(struct tg_slot *slot, struct tg_agent_watch *watch)
{
    int64_t now = tg_now();
    uint64_t pulse = slot->pulse;
    if (pulse != watch->pulse || watch->checked_at == 0) {
        *watch = (struct tg_agent_watch){pulse, now, 0, watch->gone};
    } else if (!watch->gone && now - watch->checked_at >= TG_MILLISECOND) {
        /* Capped, since time in which the whole job was suspended is not the agent's fault. */
        watch->stalled_for += TG_MIN(now - watch->checked_at, 100 * TG_MILLISECOND);
        watch->checked_at = now;
        watch->gone = watch->stalled_for > slot->settings.timeout ||
                      !tg_is_locked(tg_slot_file(slot, TG_FILE_AGENT).text);
    }
    return !watch->gone;
}

void tg_agent_report_loss(struct tg_slot *slot)
{
    bool is_stuck = tg_is_locked(tg_slot_file(slot, TG_FILE_AGENT).text);
    /* A file system that has stopped rank 0 stops the others too. */
    if (atomic_exchange(&slot->link.agent_lost, true) || slot->failed ||
        (is_stuck && slot->link.state == TG_GATHER_ABANDONED))
        return;
    if (is_stuck)
        tg_log(
            "the agent made no progress within --timeout: %s or %s may be too slow. The job does not wait; "
            "'tracegather merge' completes the trace later",
            slot->settings.output, slot->folder.text);
    else
        tg_log("the agent has died; this rank's events wait in %s until the job ends", slot->folder.text);
}

static void await_agent(struct tg_slot *slot)
{
    for (struct tg_agent_watch watch = {0}; tg_agent_is_working(slot, &watch);)
        tg_sleep(TG_MILLISECOND);
}

/* Another takes up the work of an agent that has died. Should that die too, `merge` tries again. */
static void replace_agent(struct tg_slot *slot)
{
    struct tg_path lock = tg_slot_file(slot, TG_FILE_AGENT);
    if (tg_is_locked(lock.text) || unlink(lock.text) != 0)
        return;
    if (slot->failed && slot->link.outbox_size == 0) {
        tg_remove_folder(slot->folder.text);
        return;
    }
    start_helper(slot, TG_FILE_AGENT, TG_TASK_RECOVER);
    await_agent(slot);
}

static bool needs_late_courier(const struct tg_slot *slot)
{
    /* Without a folder nothing shows whether the program used MPI, so only the user's word counts. */
    if (!slot->folder.text[0])
        return slot->settings.mpi == TG_MPI_AGENT;
    return slot->settings.mpi == TG_MPI_AUTO && slot->link.host == TG_HOST_NOBODY &&
           !was_started(slot, TG_FILE_COURIER);
}

void tg_helpers_finish(struct tg_slot *slot, bool succeeded)
{
    tg_windows_stop(slot);
    struct tg_path courier = tg_slot_file(slot, TG_FILE_COURIER);
    /* No collective after a failure: the other ranks may never come, and the job must end. */
    if (succeeded && tg_can_gather(slot) && needs_late_courier(slot)) {
        if (slot->launch.rank == 0 && !slot->failed)
            tg_log("the program did not use MPI, so its trace is gathered now; "
                   "--mpi agent would gather every window as it closes");
        start_helper(slot, TG_FILE_COURIER, NULL);
    }
    bool had_courier = was_started(slot, TG_FILE_COURIER);
    slot->job = succeeded ? TG_JOB_SUCCEEDED : TG_JOB_FAILED;
    tg_slot_wake_agent(slot);

    await_agent(slot);
    if (!slot->agent_finished)
        tg_agent_report_loss(slot);
    /* The launcher takes a rank that ends before its MPI_Finalize for a failed one. */
    while (tg_is_locked(courier.text))
        tg_sleep(TG_MILLISECOND);
    if (!slot->agent_finished)
        replace_agent(slot);
    if (succeeded && had_courier && !slot->link.courier_left && slot->link.host != TG_HOST_PROGRAM)
        run_helper(slot, helper_path(TG_FILE_COURIER).text, TG_TASK_SIGN_OFF, -1);
}
