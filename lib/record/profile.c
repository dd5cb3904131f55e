#include "record/profile.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "core/clock.h"
#include "record/helpers.h"
#include "record/session.h"
#include "record/windows.h"

static bool is_this_rank(const struct tg_slot *slot, struct tg_launch launch)
{
    return slot && !slot->waiting && slot->job == TG_JOB_RUNNING && launch.rank == slot->launch.rank &&
           launch.world_size == slot->launch.world_size;
}

/* Otherwise the slot is some other process's, which this one merely inherited. */
static bool is_ours_to_change(const struct tg_slot *slot, struct tg_launch launch)
{
    if (!is_this_rank(slot, launch))
        return false;
    if (slot->profiler == getpid() || slot->owner == getpid())
        return true;
    return slot->of_run && (slot->profiler == 0 || kill(slot->profiler, 0) != 0);
}

static void hand_over(struct tg_slot *slot, const struct tg_settings *settings)
{
    struct tg_handover *handover = &slot->handover;
    handover->next = *settings;
    handover->discard = !slot->profiler && (slot->settings.capture == TG_CAPTURE_WHOLE_RUN ||
                                            slot->windows.closed_count == slot->windows.first_window);
    handover->requested = true;
    tg_slot_wake_agent(slot);
    struct tg_agent_watch watch = {0};
    while (handover->requested && tg_agent_is_working(slot, &watch))
        tg_sleep(TG_MILLISECOND);
    if (watch.gone) {
        tg_agent_report_loss(slot);
        tg_slot_fail(slot);
    }
}

static void change(struct tg_slot *slot, struct tg_settings *settings)
{
    tg_windows_cut(slot, true);
    tg_windows_close_cut(slot, false);
    /* The ranks have agreed on these, or may be about to. */
    if (slot->link.host != TG_HOST_NOBODY || slot->settings.mpi == TG_MPI_AGENT) {
        settings->mpi = slot->settings.mpi;
        settings->defer = slot->settings.defer;
    }
    if (slot->settings.capture == TG_CAPTURE_WHOLE_RUN ||
        strcmp(settings->output, slot->settings.output) != 0 ||
        strcmp(settings->ranks, slot->settings.ranks) != 0)
        hand_over(slot, settings);
    else
        tg_slot_apply(slot, settings);
}

struct tg_slot *tg_profile_begin(struct tg_settings *settings, struct tg_launch launch)
{
    struct tg_slot *slot = tg_session;
    if (is_ours_to_change(slot, launch)) {
        change(slot, settings);
    } else {
        /* A worker that runs its rank's code does not start that rank's profile again. */
        if (is_this_rank(slot, launch) &&
            (launch.world_size > 1 || strcmp(settings->output, slot->settings.output) == 0))
            return NULL;
        /* Should the slot be `run`'s, this profile replaces its recording as any other does. */
        if (slot && !slot->profiler && slot->settings.capture == TG_CAPTURE_WHOLE_RUN &&
            launch.world_size > 1)
            slot->handover.discard = true;
        if (!(slot = tg_session_become_rank(settings, launch)))
            return NULL;
        if (launch.offers_mpi && launch.local_size > 1)
            slot->link.roll = TG_ROLL_BEING_CALLED;
    }
    slot->profiler = getpid();
    slot->in_use = true;
    slot->rest = TG_AT_WORK;
    tg_windows_rewind(slot);
    if (tg_mpi_was_started())
        tg_slot_claim_mpi(slot, TG_HOST_PROGRAM);
    tg_helpers_start(slot);
    return slot;
}

bool tg_profile_await_commit(struct tg_slot *slot, int64_t patience, void (*drive)(void))
{
    /* A gather that has not moved since it last kept us waiting is not worth another wait. */
    static uint64_t stuck_at = UINT64_MAX;
    int64_t deadline = tg_now() + (slot->link.outbox_committed == stuck_at ? 0 : patience);
    int64_t closed = slot->windows.closed_count;
    uint64_t size = UINT64_MAX;
    for (struct tg_agent_watch watch = {0}; slot->link.outbox_committed < size; tg_sleep(TG_MILLISECOND)) {
        if (slot->failed || !tg_gather_will_commit(slot, tg_session_drive_gather != NULL) ||
            !tg_agent_is_working(slot, &watch))
            return false;
        if (slot->launch.world_size > 1 && tg_now() >= deadline) {
            stuck_at = slot->link.outbox_committed;
            return false;
        }
        if (size == UINT64_MAX && slot->windows.packed_count >= closed && slot->rest != TG_REST_REQUESTED)
            size = slot->link.outbox_size;
        drive();
    }
    return true;
}
