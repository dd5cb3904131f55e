/* Keeps the job from waiting for a helper that is dead or stuck. */
#include <unistd.h>

#include "agent/recovery/parts.h"
#include "agent/state.h"
#include "core/clock.h"
#include "core/log.h"
#include "runtime/control/helpers.h"

/* The parts folder is the sign by which the other ranks' proxies learn not to wait for this one. */
void tg_agent_follow_proxy(struct tg_agent *agent)
{
    struct tg_control *control = agent->control;
    struct tg_path lock = tg_control_file(control, TG_FILE_PROXY);
    if (agent->proxy_is_lost || control->job == TG_JOB_FAILED || control->link.host == TG_HOST_PROGRAM ||
        access(lock.text, F_OK) != 0 || tg_is_locked(lock.text) || control->link.proxy_left ||
        control->link.state > TG_GATHER_RUNNING || !tg_owner_is_alive(control))
        return;
    /* A lock file is made a moment before it is locked. */
    tg_sleep(50 * TG_MILLISECOND);
    if (tg_is_locked(lock.text) || control->link.proxy_left)
        return;
    agent->proxy_is_lost = true;
    if (access(tg_parts_folder(control->settings.output, control->trace_id).text, F_OK) == 0)
        return;
    tg_log("the helper that carries the gather over MPI has died; the ranks keep their events until the job "
           "ends");
    int folder = tg_parts_make_folder(control->settings.output, control->trace_id);
    if (folder >= 0)
        close(folder);
}

/* mpirun waits for the end of every rank's standard error. */
static void *release_launcher_if_stuck(void *context)
{
    struct tg_control *control = context;
    int64_t since = tg_now();
    for (uint64_t heartbeat = 0;
         tg_now() - since < control->settings.timeout || tg_owner_is_alive(control);) {
        tg_sleep(TG_MIN(control->settings.timeout / 4 + TG_MILLISECOND, TG_SECOND));
        since = heartbeat == control->heartbeat ? since : tg_now();
        heartbeat = control->heartbeat;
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
