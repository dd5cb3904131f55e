#include "agent/ending.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "agent/recovery/clocks.h"
#include "agent/recovery/manifest.h"
#include "agent/recovery/merge.h"
#include "agent/recovery/orphans.h"
#include "agent/recovery/parts.h"
#include "core/log.h"
#include "runtime/control/losses.h"
#include "runtime/control/rendezvous.h"

static bool may_merge(const struct tg_control *control, const char *parts)
{
    enum tg_fallback fallback = tg_control_delivery(control).fallback;
    if (fallback == TG_FALLBACK_MERGE_IF_LAST)
        return tg_parts_count(parts) == (size_t)control->launch.world_size;
    return fallback == TG_FALLBACK_MERGE_AT_EXIT;
}

static void merge_or_advise(const struct tg_agent *agent, const char *trace, const struct tg_launch *launch)
{
    struct tg_control *control = agent->control;
    struct tg_merge merge = {.launch = launch,
                             .is_one_of_many = true,
                             .bound_clocks = tg_bound_clocks,
                             .heartbeat = &control->agent.heartbeat};
    if (may_merge(control, tg_parts_folder(trace, launch->job).text) && tg_merge_parts(trace, &merge))
        return;
    bool last_rank_will_merge = agent->proxy_is_lost && control->states.job == TG_JOB_SUCCEEDED;
    /* After a complete gather, rank 0 knows nothing of what this rank has recorded since. */
    bool speaks_for_job = launch->rank == 0 || control->states.gather == TG_GATHER_DONE;
    if (speaks_for_job && !last_rank_will_merge && !tg_root_has_failed(&control->states))
        tg_log("to complete the trace, run: tracegather merge %s", trace);
}

/* Returns whether the spool folder may be removed. If the job has no trace at all, the user hears of that
 * from rank 0, and from one rank of each other node. */
static bool report_unsaved(const struct tg_agent *agent, const char *parts, bool has_trace)
{
    const struct tg_control *control = agent->control;
    const char *local_rank = getenv("LOCAL_RANK");
    if (!has_trace && !agent->works_for_merge) {
        if (local_rank && strcmp(local_rank, "0") == 0 && control->launch.rank != 0)
            tg_log("cannot write in %s: %s; this node's events are lost", parts, strerror(errno));
        return true;
    }
    if (agent->works_for_merge || !tg_root_has_failed(&control->states))
        tg_log("cannot write in %s: %s; this rank's last events stay in %s, for 'tracegather merge' on this "
               "node",
               parts, strerror(errno), control->setup.folder.text);
    return false;
}

static bool locate_trace(const struct tg_control *control, const struct tg_agent_trace *of,
                         struct tg_path *trace)
{
    if (tg_agent_has_joined(control, of) &&
        tg_parts_find_by_inode(of->path, control->agent.joined_inode, trace))
        return true;
    return tg_parts_locate_trace(of->path, &of->launch, control->setup.started, trace);
}

/* In a short job, rank 0 may begin the trace after other ranks have ended. A rank that has failed waits only
 * briefly, since its launcher waits for it. */
static bool await_trace(struct tg_control *control, const struct tg_agent_trace *of, struct tg_path *trace)
{
    int64_t deadline = control->setup.started +
                       (control->states.job == TG_JOB_SUCCEEDED ? TG_ROOTS_TIME_TO_BEGIN : TG_SECOND);
    for (int64_t pause = 10 * TG_MILLISECOND; tg_now() < deadline;
         pause = TG_MIN(2 * pause, 250 * TG_MILLISECOND)) {
        tg_sleep(TG_MIN(pause, control->settings.timeout / 2));
        control->agent.heartbeat++;
        if (locate_trace(control, of, trace))
            return true;
    }
    return false;
}

static bool save_the_rest(const struct tg_agent *agent, const struct tg_agent_trace *of)
{
    struct tg_control *control = agent->control;
    struct tg_launch launch = of->launch;
    struct tg_part part = {.launch = &launch,
                           .outbox = agent->packer.outbox,
                           .first = TG_MAX(of->first, tg_outbox_committed(control)),
                           .end = TG_MIN(of->end, control->agent.outbox_size),
                           .is_retry = agent->is_successor,
                           .is_only_copy = true,
                           .heartbeat = &control->agent.heartbeat};
    bool has_rest = part.end > part.first;
    if (!has_rest && launch.rank != 0)
        return true;
    struct tg_path trace;
    bool has_trace = locate_trace(control, of, &trace);
    if (!has_trace && tg_root_has_failed(&control->states))
        return true; /* There is no trace to add to, and rank 0 has said so. */

    /* A rank that has been in touch with rank 0 knows that there is a trace, even if it cannot see it. */
    bool may_be_orphan = launch.rank != 0 && part.first == of->first && !agent->works_for_merge &&
                         control->states.gather == TG_GATHER_NOT_STARTED;
    bool is_orphan = !has_trace && may_be_orphan && !await_trace(control, of, &trace);
    /* A launcher may start a failed job again under the same id, and its rank 0 must not take these packets.
     */
    if (is_orphan && !launch.job_is_unique && control->states.job == TG_JOB_FAILED)
        launch.job = tg_hash_mix(launch.job, TG_JOB_FAILED);

    struct tg_path parts = tg_parts_folder(trace.text, launch.job);
    if (has_rest && !tg_parts_save(trace.text, &part))
        return report_unsaved(agent, parts.text, has_trace);
    if (is_orphan)
        tg_orphans_leave_header(control, parts.text, trace.text, &of->launch);
    else if (!agent->works_for_merge &&
             (has_rest || tg_control_delivery(control).relays || access(parts.text, F_OK) == 0))
        merge_or_advise(agent, trace.text, &launch);
    return true;
}

static bool schedule_opened_no_window(const struct tg_control *control)
{
    bool ran_well = control->states.job == TG_JOB_SUCCEEDED && !control->shared.failed;
    bool has_windows = control->windows.closed_count > control->windows.first_window;
    return ran_well && control->capture.follows_schedule && !has_windows;
}

static void explain_empty_trace(const struct tg_control *control)
{
    if (control->launch.rank != 0 || !schedule_opened_no_window(control))
        return;
    if (control->capture.api_opens_windows && control->windows.step != TG_NONE)
        tg_log("nothing was recorded: no window was started in a step that the schedule selects");
    else if (control->windows.step != TG_NONE)
        tg_log("nothing was recorded: the schedule selects none of steps %" PRId64 " to %" PRId64,
               control->settings.first_step, control->windows.step);
    else if (control->settings.step_range[0])
        tg_log("nothing was recorded: no range was named '%s', and no recorded MPI call, so no step began",
               control->settings.step_range);
    else
        tg_log("nothing was recorded: a schedule needs steps, from --step-range or tracegather_step(), or "
               "from an optimizer of PyTorch");
}

bool tg_agent_end(struct tg_agent *agent)
{
    struct tg_control *control = agent->control;
    if (!agent->works_for_merge)
        explain_empty_trace(control);
    tg_rendezvous_leave(control);
    bool saved = true;
    for (size_t i = 0; i < agent->traces.count; i++)
        if (!agent->traces.items[i].discarded && !save_the_rest(agent, &agent->traces.items[i]))
            saved = false;
    tg_receiver_await_verdicts(&agent->receiver);
    tg_agent_attend(agent);
    if (!agent->works_for_merge)
        tg_report_losses(control);
    /* The folder goes first, since the launcher may kill this process as soon as the owner has ended. */
    if (saved)
        tg_manifest_remove(control->setup.folder.text);
    control->agent.finished = true;
    tg_agent_show_life(agent);
    return saved;
}
