#include "agent/guards.h"

#include <unistd.h>

#include "agent/recovery/parts.h"
#include "core/clock.h"
#include "core/log.h"
#include "runtime/control/helper_entry.h"
#include "runtime/control/helpers.h"

/* Whether the rank still counts on its proxy, if it has one. */
static bool needs_proxy(const struct tg_control *control)
{
    const struct tg_states *states = &control->states;
    bool gather_may_go_on = states->job != TG_JOB_FAILED && !tg_gather_has_ended(states->gather);
    return gather_may_go_on && states->mpi_owner != TG_MPI_OF_PROGRAM;
}

static bool proxy_seems_dead(const struct tg_control *control)
{
    return tg_control_has_file(control, TG_FILE_PROXY) &&
           !tg_control_file_is_locked(control, TG_FILE_PROXY) && !control->gather.proxy_left;
}

static bool proxy_has_died(const struct tg_control *control)
{
    if (!proxy_seems_dead(control) || !needs_proxy(control) || !tg_owner_is_alive(control))
        return false;
    /* A lock file is made a moment before it is locked, so one look is not enough. */
    tg_sleep(50 * TG_MILLISECOND);
    return proxy_seems_dead(control);
}

/* The parts folder is the sign by which the other ranks' proxies learn not to wait for this one. */
void tg_agent_follow_proxy(struct tg_agent *agent)
{
    const struct tg_control *control = agent->control;
    if (agent->proxy_is_lost || !proxy_has_died(control))
        return;
    agent->proxy_is_lost = true;
    if (access(tg_parts_folder(control->settings.output, control->agent.trace_id).text, F_OK) == 0)
        return;
    tg_log("the helper that carries the gather over MPI has died; the ranks keep their events until the job "
           "ends");
    int folder = tg_parts_make_folder(control->settings.output, control->agent.trace_id);
    if (folder >= 0)
        close(folder);
}

/* mpirun waits until every rank's standard error is closed. This closes ours if the rank has ended and the
 * agent has made no progress for --timeout. */
static void *release_launcher_if_stuck(void *context)
{
    struct tg_control *control = context;
    int64_t since = tg_now();
    for (uint64_t heartbeat = 0;
         tg_now() - since < control->settings.timeout || tg_owner_is_alive(control);) {
        tg_sleep(TG_MIN(control->settings.timeout / 4 + TG_MILLISECOND, TG_SECOND));
        since = heartbeat == control->agent.heartbeat ? since : tg_now();
        heartbeat = control->agent.heartbeat;
    }
    tg_agent_report_loss(control);
    dup2(STDOUT_FILENO, STDERR_FILENO);
    return NULL;
}

void tg_agent_guard_launcher(struct tg_control *control)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, release_launcher_if_stuck, control) == 0)
        pthread_detach(thread);
}
