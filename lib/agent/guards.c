/* Keeps the job from waiting for a helper that is dead or stuck. */
#include <unistd.h>

#include "agent/state.h"
#include "core/clock.h"
#include "core/log.h"
#include "record/helpers.h"
#include "store/parts.h"

/* The parts folder is the sign by which the other ranks' couriers learn not to wait for this one. */
void tg_agent_follow_courier(struct tg_agent *agent)
{
    struct tg_slot *slot = agent->slot;
    struct tg_path lock = tg_slot_file(slot, TG_FILE_COURIER);
    if (agent->courier_is_lost || slot->job == TG_JOB_FAILED || slot->link.host == TG_HOST_PROGRAM ||
        access(lock.text, F_OK) != 0 || tg_is_locked(lock.text) || slot->link.courier_left ||
        slot->link.state > TG_GATHER_RUNNING || !tg_owner_is_alive(slot))
        return;
    /* A lock file is made a moment before it is locked. */
    tg_sleep(50 * TG_MILLISECOND);
    if (tg_is_locked(lock.text) || slot->link.courier_left)
        return;
    agent->courier_is_lost = true;
    if (access(tg_parts_folder(slot->settings.output, slot->trace_id).text, F_OK) == 0)
        return;
    tg_log("the helper that carries the gather over MPI has died; the ranks keep their events until the job "
           "ends");
    int folder = tg_parts_make_folder(slot->settings.output, slot->trace_id);
    if (folder >= 0)
        close(folder);
}

/* mpirun waits for the end of every rank's standard error. */
static void *release_launcher_if_stuck(void *context)
{
    struct tg_slot *slot = context;
    int64_t since = tg_now();
    for (uint64_t pulse = 0; tg_now() - since < slot->settings.timeout || tg_owner_is_alive(slot);) {
        tg_sleep(TG_MIN(slot->settings.timeout / 4 + TG_MILLISECOND, TG_SECOND));
        since = pulse == slot->pulse ? since : tg_now();
        pulse = slot->pulse;
    }
    tg_agent_report_loss(slot);
    dup2(STDOUT_FILENO, STDERR_FILENO);
    return NULL;
}

void tg_agent_guard_launcher(struct tg_slot *slot)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, release_launcher_if_stuck, slot) == 0)
        pthread_detach(thread);
}
