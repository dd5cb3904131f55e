#include "runtime/profile.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "core/clock.h"
#include "runtime/control/helpers.h"
#include "runtime/control/windows.h"
#include "runtime/session.h"

static bool is_this_rank(const struct tg_control *control, struct tg_launch launch)
{
    return control && !control->setup.is_waiting && tg_job_is_running(&control->states) &&
           launch.rank == control->launch.rank && launch.world_size == control->launch.world_size;
}

/* A process may merely have inherited the control block, which then belongs to another's profile. */
static bool is_ours_to_change(const struct tg_control *control, struct tg_launch launch)
{
    if (!is_this_rank(control, launch))
        return false;
    if (control->program.profiler == getpid() || control->setup.owner == getpid())
        return true;
    return control->setup.is_under_run &&
           (control->program.profiler == 0 || kill(control->program.profiler, 0) != 0);
}

static void hand_over(struct tg_control *control, const struct tg_settings *settings)
{
    control->program.next_settings = *settings;
    bool has_windows = control->windows.closed_count != control->windows.first_window;
    control->program.discards_trace =
        !control->program.profiler && (control->capture.is_continuous || !has_windows);
    tg_states_request_handover(&control->states);
    tg_control_wake_agent(control);
    struct tg_helper_watch watch = {0};
    while (control->states.handover == TG_HANDOVER_REQUESTED && tg_agent_is_working(control, &watch))
        tg_sleep(TG_MILLISECOND);
    if (watch.gone) {
        tg_agent_report_loss(control);
        tg_control_fail(control);
    }
}

/* `run` records the whole run only for want of a profile. */
static bool records_by_default(const struct tg_control *control)
{
    return control && !control->program.profiler && control->capture.is_continuous;
}

static bool needs_another_trace(const struct tg_control *control, const struct tg_settings *settings)
{
    bool monitors = settings->capture == TG_CAPTURE_MONITOR;
    return records_by_default(control) || monitors != tg_is_monitored(control) ||
           strcmp(settings->output, control->settings.output) != 0 ||
           strcmp(settings->ranks, control->settings.ranks) != 0;
}

static void change(struct tg_control *control, struct tg_settings *settings)
{
    tg_windows_cut(control, true);
    bool hands_over = needs_another_trace(control, settings);
    /* A monitored trace that goes on keeps its one window (tg_windows_resume). */
    if (hands_over || !tg_is_monitored(control))
        tg_windows_close_cut(control, false);
    tg_sources_await();
    if (tg_control_delivery(control).mode_is_fixed) {
        settings->mpi = control->settings.mpi;
        settings->defer = control->settings.defer;
    }
    if (hands_over)
        hand_over(control, settings);
    else
        tg_control_apply(control, settings);
}

/* A worker, such as a data loader's, may run its rank's code again. It must not restart the rank's
 * profile. */
static bool is_worker_of_profile(const struct tg_control *control, const struct tg_settings *settings,
                                 struct tg_launch launch)
{
    return is_this_rank(control, launch) &&
           (launch.world_size > 1 || strcmp(settings->output, control->settings.output) == 0);
}

static struct tg_control *begin_as_new_rank(struct tg_control *inherited, const struct tg_settings *settings,
                                            struct tg_launch launch)
{
    if (is_worker_of_profile(inherited, settings, launch))
        return NULL;
    if (records_by_default(inherited) && launch.world_size > 1)
        inherited->program.discards_trace = true;
    return tg_session_become_rank(settings, launch);
}

struct tg_control *tg_profile_begin(struct tg_settings *settings, struct tg_launch launch)
{
    struct tg_control *control = tg_session;
    if (is_ours_to_change(control, launch))
        change(control, settings);
    else
        control = begin_as_new_rank(control, settings, launch);
    if (!control)
        return NULL;
    control->program.profiler = getpid();
    control->program.in_use = true;
    tg_states_become_busy(&control->states);
    tg_windows_rewind(control);
    if (tg_mpi_was_started())
        tg_states_claim_mpi(&control->states, TG_MPI_OF_PROGRAM);
    tg_helpers_start(control);
    tg_session_admit_agent();
    return control;
}

bool tg_profile_await_commit(struct tg_control *control, int64_t timeout, void (*drive)(void))
{
    /* A gather that has not moved since it last kept us waiting is not worth another wait. */
    static uint64_t stuck_at = UINT64_MAX;
    int64_t deadline = tg_now() + (tg_outbox_committed(control) == stuck_at ? 0 : timeout);
    /* A large job's relay holds packets back for longer than a rank should wait. */
    if (tg_control_delivery(control).relays && tg_relay_interval(control->launch.world_size) > TG_SECOND)
        return false;
    int64_t closed = control->windows.closed_count;
    uint64_t size = UINT64_MAX;
    for (struct tg_helper_watch watch = {0}; tg_outbox_committed(control) < size; tg_sleep(TG_MILLISECOND)) {
        if (control->shared.failed || !tg_gather_will_commit(control, tg_session_drive_gather != NULL) ||
            !tg_agent_is_working(control, &watch))
            return false;
        if (control->launch.world_size > 1 && tg_now() >= deadline) {
            stuck_at = tg_outbox_committed(control);
            return false;
        }
        bool is_packed = control->agent.packed_windows >= closed && control->states.idle != TG_IDLE_REQUESTED;
        if (size == UINT64_MAX && is_packed)
            size = control->agent.outbox_size;
        drive();
    }
    return true;
}
