/* What an agent does when its rank has ended. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "agent/recovery/clocks.h"
#include "agent/recovery/manifest.h"
#include "agent/recovery/merge.h"
#include "agent/recovery/parts.h"
#include "agent/state.h"
#include "core/log.h"

static bool may_merge(const struct tg_agent *agent, const char *parts)
{
    const struct tg_control *control = agent->control;
    if (control->settings.defer || control->failed || tg_root_has_failed(control))
        return false;
    /* Frameworks end their ranks in many ways, and a profile is saved by then. */
    if (control->profiler || control->nested)
        return true;
    bool gather_was_due = control->link.state != TG_GATHER_NOT_STARTED ||
                          access(tg_control_file(control, TG_FILE_PROXY).text, F_OK) == 0;
    /* A merge removes the folder, which proxies that are still waiting must see. */
    return control->job == TG_JOB_SUCCEEDED && (control->link.state > TG_GATHER_RUNNING || !gather_was_due ||
                                                tg_parts_count(parts) == (size_t)control->launch.world_size);
}

static void merge_or_advise(const struct tg_agent *agent, const char *trace, const struct tg_launch *launch)
{
    struct tg_control *control = agent->control;
    struct tg_merge merge = {.launch = launch,
                             .is_one_of_many = true,
                             .bound_clocks = tg_bound_clocks,
                             .heartbeat = &control->heartbeat};
    if (may_merge(agent, tg_parts_folder(trace, launch->job).text) && tg_merge_parts(trace, &merge))
        return;
    bool last_rank_will_merge = agent->proxy_is_lost && control->job == TG_JOB_SUCCEEDED;
    if (!tg_root_has_failed(control) && !last_rank_will_merge &&
        (launch->rank == 0 || control->link.state == TG_GATHER_DONE))
        tg_log("to complete the trace, run: tracegather merge %s", trace);
}

/* A job that cannot write at all hears that from rank 0, and from one rank of each other node. */
static bool report_unsaved(const struct tg_agent *agent, const char *parts, bool has_trace)
{
    const struct tg_control *control = agent->control;
    const char *local_rank = getenv("LOCAL_RANK");
    if (!has_trace && !agent->works_for_merge) {
        if (local_rank && strcmp(local_rank, "0") == 0 && control->launch.rank != 0)
            tg_log("cannot write in %s: %s; this node's events are lost", parts, strerror(errno));
        return true;
    }
    if (agent->works_for_merge || !tg_root_has_failed(control))
        tg_log("cannot write in %s: %s; this rank's last events stay in %s, for 'tracegather merge' on this "
               "node",
               parts, strerror(errno), control->folder.text);
    return false;
}

static bool save_the_rest(const struct tg_agent *agent, const struct tg_agent_trace *of)
{
    struct tg_control *control = agent->control;
    struct tg_part part = {.launch = &of->launch,
                           .outbox = agent->packer.outbox,
                           .first = TG_MAX(of->first, control->link.outbox_committed),
                           .end = TG_MIN(of->end, control->link.outbox_size),
                           .is_retry = agent->is_successor,
                           .heartbeat = &control->heartbeat};
    bool has_rest = part.end > part.first;
    if (!has_rest && control->launch.rank != 0)
        return true;
    struct tg_path trace;
    bool has_trace = tg_parts_locate_trace(of->path, &of->launch, &trace);
    if (!has_trace && tg_root_has_failed(control))
        return true; /* there is nothing to add to, as rank 0 has said */

    struct tg_path parts = tg_parts_folder(trace.text, of->launch.job);
    if (has_rest && !tg_parts_save(trace.text, &part))
        return report_unsaved(agent, parts.text, has_trace);
    if (!agent->works_for_merge && (has_rest || access(parts.text, F_OK) == 0))
        merge_or_advise(agent, trace.text, &of->launch);
    return true;
}

static void explain_empty_trace(const struct tg_control *control)
{
    if (control->launch.rank != 0 || control->failed || control->job != TG_JOB_SUCCEEDED ||
        control->settings.capture != TG_CAPTURE_SCHEDULE ||
        control->windows.closed_count > control->windows.first_window)
        return;
    if (control->settings.discrete && control->windows.step != TG_NONE)
        tg_log("nothing was recorded: no window was started in a step that the schedule selects");
    else if (control->windows.step != TG_NONE)
        tg_log("nothing was recorded: the schedule selects none of steps %" PRId64 " to %" PRId64,
               control->settings.first_step, control->windows.step);
    else if (control->settings.step_range[0])
        tg_log("nothing was recorded: no range was named '%s', so no step began",
               control->settings.step_range);
    else
        tg_log("nothing was recorded: a schedule needs steps, from --step-range or tracegather_step()");
}

bool tg_agent_end(struct tg_agent *agent)
{
    struct tg_control *control = agent->control;
    if (!agent->works_for_merge)
        explain_empty_trace(control);
    bool saved = true;
    for (size_t i = 0; i < agent->traces.count; i++)
        saved &= agent->traces.items[i].discarded || save_the_rest(agent, &agent->traces.items[i]);
    tg_receiver_await_verdicts(&agent->receiver);
    control->agent_finished = true;
    tg_agent_show_life(agent);
    if (saved)
        tg_manifest_remove(control->folder.text);
    return saved;
}
