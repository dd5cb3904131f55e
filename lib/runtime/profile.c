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
    return control && !control->waiting && control->job == TG_JOB_RUNNING &&
           launch.rank == control->launch.rank && launch.world_size == control->launch.world_size;
}

/* Otherwise the control block is some other process's, which this one merely inherited. */
static bool is_ours_to_change(const struct tg_control *control, struct tg_launch launch)
{
    if (!is_this_rank(control, launch))
        return false;
    if (control->profiler == getpid() || control->owner == getpid())
        return true;
    return control->of_run && (control->profiler == 0 || kill(control->profiler, 0) != 0);
}

static void hand_over(struct tg_control *control, const struct tg_settings *settings)
{
    struct tg_handover *handover = &control->handover;
    handover->next = *settings;
    handover->discard =
        !control->profiler && (control->settings.capture == TG_CAPTURE_WHOLE_RUN ||
                               control->windows.closed_count == control->windows.first_window);
    handover->requested = true;
    tg_control_wake_agent(control);
    struct tg_agent_watch watch = {0};
    while (handover->requested && tg_agent_is_working(control, &watch))
        tg_sleep(TG_MILLISECOND);
    if (watch.gone) {
        tg_agent_report_loss(control);
        tg_control_fail(control);
    }
}

static void change(struct tg_control *control, struct tg_settings *settings)
{
    tg_windows_cut(control, true);
    tg_windows_close_cut(control, false);
    /* The ranks have agreed on these, or may be about to. */
    if (control->link.host != TG_HOST_NOBODY || control->settings.mpi == TG_MPI_AGENT) {
        settings->mpi = control->settings.mpi;
        settings->defer = control->settings.defer;
    }
    if (control->settings.capture == TG_CAPTURE_WHOLE_RUN ||
        strcmp(settings->output, control->settings.output) != 0 ||
        strcmp(settings->ranks, control->settings.ranks) != 0)
        hand_over(control, settings);
    else
        tg_control_apply(control, settings);
}

struct tg_control *tg_profile_begin(struct tg_settings *settings, struct tg_launch launch)
{
    struct tg_control *control = tg_session;
    if (is_ours_to_change(control, launch)) {
        change(control, settings);
    } else {
        /* A worker that runs its rank's code does not start that rank's profile again. */
        if (is_this_rank(control, launch) &&
            (launch.world_size > 1 || strcmp(settings->output, control->settings.output) == 0))
            return NULL;
        /* Should the control block be `run`'s, this profile replaces its recording as any other does. */
        if (control && !control->profiler && control->settings.capture == TG_CAPTURE_WHOLE_RUN &&
            launch.world_size > 1)
            control->handover.discard = true;
        if (!(control = tg_session_become_rank(settings, launch)))
            return NULL;
        if (launch.offers_mpi && launch.local_size > 1)
            control->link.rendezvous = TG_RENDEZVOUS_PENDING;
    }
    control->profiler = getpid();
    control->in_use = true;
    control->rest = TG_AT_WORK;
    tg_windows_rewind(control);
    if (tg_mpi_was_started())
        tg_control_claim_mpi(control, TG_HOST_PROGRAM);
    tg_helpers_start(control);
    return control;
}

bool tg_profile_await_commit(struct tg_control *control, int64_t timeout, void (*drive)(void))
{
    /* A gather that has not moved since it last kept us waiting is not worth another wait. */
    static uint64_t stuck_at = UINT64_MAX;
    int64_t deadline = tg_now() + (control->link.outbox_committed == stuck_at ? 0 : timeout);
    int64_t closed = control->windows.closed_count;
    uint64_t size = UINT64_MAX;
    for (struct tg_agent_watch watch = {0}; control->link.outbox_committed < size; tg_sleep(TG_MILLISECOND)) {
        if (control->failed || !tg_gather_will_commit(control, tg_session_drive_gather != NULL) ||
            !tg_agent_is_working(control, &watch))
            return false;
        if (control->launch.world_size > 1 && tg_now() >= deadline) {
            stuck_at = control->link.outbox_committed;
            return false;
        }
        if (size == UINT64_MAX && control->windows.packed_count >= closed &&
            control->rest != TG_REST_REQUESTED)
            size = control->link.outbox_size;
        drive();
    }
    return true;
}
