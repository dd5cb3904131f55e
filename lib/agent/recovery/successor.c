/* How a successor goes on from what a dead agent has left on disk. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/agent.h"
#include "agent/recovery/manifest.h"
#include "agent/recovery/parts.h"
#include "agent/state.h"
#include "core/log.h"
#include "core/map.h"

enum {
    MAX_UNNOTED_WINDOWS = 1 << 22,
};

/* Not tg_windows_stop, which takes a lock that may be from before a reboot, and reads today's clock. */
static void stop_recording_at(struct tg_control *control, int64_t end)
{
    struct tg_window_state *state = &control->windows;
    if (control->settings.capture != TG_CAPTURE_WHOLE_RUN && state->open.window == state->closed_count) {
        state->open.end = state->open.end && state->open.end < end ? state->open.end : end;
        state->closed[state->closed_count % TG_HISTORY] = state->open;
        state->closed_count++;
    }
    state->stopped_at = end;
    control->job = TG_JOB_FAILED;
}

/* Of a dead agent that could save no checkpoint, only the packets can be trusted. */
static void keep_outbox_alone(struct tg_agent *agent)
{
    struct tg_control *control = agent->control;
    struct tg_agent_trace trace = {control->launch, control->settings.output, 0, UINT64_MAX};
    trace.launch.job = control->trace_id;
    TG_APPEND(agent->traces, trace);
    tg_log("%s has no sound checkpoint, so this rank's trace ends at its last packed event",
           control->folder.text);
}

static void pack_the_rest(struct tg_agent *agent)
{
    struct tg_control *control = agent->control;
    if (agent->traces.count == 0 || TG_LAST(agent->traces).launch.job != control->trace_id) {
        if (agent->traces.count > 0)
            TG_LAST(agent->traces).end = control->link.outbox_size;
        tg_agent_begin_trace(agent);
    }
    /* A mirror may lag behind the checkpoint. */
    control->windows.closed_count = TG_MAX(control->windows.closed_count, agent->noted.closed_windows);
    control->link.clock_count = TG_MAX(control->link.clock_count, agent->noted.clock_samples);
    for (int reason = 0; reason < TG_DROP_REASON_COUNT; reason++)
        control->dropped[reason] = TG_MAX(control->dropped[reason], agent->noted.dropped[reason]);

    int64_t life = tg_manifest_last_life(agent->manifest);
    life = TG_MAX(tg_is_near(life, control->started) ? life : control->started, control->windows.stopped_at);
    agent->ended_at = tg_spools_end_all(&agent->spools, life);
    if (control->job == TG_JOB_RUNNING)
        stop_recording_at(control, agent->ended_at);
    tg_agent_pack(agent, true);
    /* For what that has had to drop. */
    tg_agent_pack(agent, true);
}

/* The control page has no checksum. It may be one trace ahead. */
static bool trust_checkpoint_over_control(struct tg_agent *agent, uint64_t id)
{
    struct tg_control *control = agent->control;
    if (agent->traces.count == 0)
        return control->trace_id == id ||
               tg_fail("%s is damaged; its events cannot be added", control->folder.text);
    const struct tg_launch *known = &TG_LAST(agent->traces).launch;
    if (control->trace_id != tg_hash_mix(known->job, 1))
        control->trace_id = known->job;
    control->launch = *known;
    return true;
}

static bool go_on_from_checkpoint(struct tg_agent *agent, const char *path, uint64_t id)
{
    struct tg_control *control = agent->control;
    agent->is_successor = agent->packer.is_wary = true;
    bool restored = tg_agent_restore(agent) && agent->traces.count > 0;
    if (!trust_checkpoint_over_control(agent, path ? id : control->trace_id))
        return false;
    if (path && id == control->trace_id)
        tg_copy_text(control->settings.output, sizeof control->settings.output, path);
    if (restored && agent->packer.progress.outbox_size >= control->link.outbox_size)
        control->link.outbox_size = agent->packer.progress.outbox_size;
    if (control->link.outbox_size == agent->packer.progress.outbox_size) {
        pack_the_rest(agent);
    } else {
        agent->traces.count = 0;
        keep_outbox_alone(agent);
    }
    for (size_t i = 0; path && i < agent->traces.count; i++)
        if (agent->traces.items[i].launch.job == id)
            agent->traces.items[i].path = (char *)path;

    /* The agent may have died before it made the trace. */
    const struct tg_agent_trace *last = &TG_LAST(agent->traces);
    bool merge_has_trace = path && id == last->launch.job && access(path, F_OK) == 0;
    if (control->launch.rank == 0 && !control->failed && !merge_has_trace &&
        control->link.outbox_committed <= last->first &&
        !tg_parts_locate_trace(last->path, &last->launch, &(struct tg_path){0})) {
        struct tg_writer *writer = tg_create_ranks_trace(control, &last->launch);
        if (!writer || !tg_writer_close(writer))
            return false;
    }
    return tg_agent_end(agent);
}

void tg_agent_succeed(struct tg_control *control)
{
    static struct tg_agent agent;
    tg_agent_guard_launcher(control);
    if (tg_agent_open(&agent, control, tg_manifest_open(control->folder.text)))
        go_on_from_checkpoint(&agent, NULL, 0);
}

static bool has_end(const char *text, size_t size)
{
    return memchr(text, '\0', size) != NULL;
}

static bool has_valid_clocks(const struct tg_control *control)
{
    const struct tg_gather_link *link = &control->link;
    for (int64_t i = 0; i < TG_MIN(link->clock_count, TG_CLOCK_HISTORY); i++) {
        const struct tg_clock_note *sample = &link->clocks[i];
        if (sample->rank != control->launch.rank || sample->reference < 0 ||
            sample->reference >= sample->rank || !tg_is_near(sample->time, control->started) ||
            sample->error < 0 || !tg_is_near(sample->error, 0) || !tg_is_near(sample->offset / 16, 0))
            return false;
    }
    return link->clock_count >= 0 && tg_is_near(link->clock_count, 0) &&
           tg_is_near(link->ahead_of_root / 16, 0);
}

static bool is_valid(const struct tg_control *control)
{
    const struct tg_window_state *windows = &control->windows;
    for (int reason = 0; reason < TG_DROP_REASON_COUNT; reason++)
        if (!tg_is_near(control->dropped[reason], 0))
            return false;
    return has_end(control->settings.output, sizeof control->settings.output) &&
           has_end(control->settings.description, sizeof control->settings.description) &&
           has_end(control->command, sizeof control->command) && control->launch.rank >= 0 &&
           control->launch.rank < control->launch.world_size && control->launch.world_size <= TG_MAX_RANKS &&
           tg_is_near(control->started / 16, 0) && windows->first_window >= 0 &&
           windows->first_window <= windows->closed_count && windows->packed_count >= 0 &&
           windows->closed_count - windows->packed_count < MAX_UNNOTED_WINDOWS &&
           windows->closed_count < INT32_MAX &&
           (windows->stopped_at == 0 || tg_is_near(windows->stopped_at, control->started)) &&
           has_valid_clocks(control);
}

bool tg_agent_recover(const char *folder, const char *path, uint64_t id)
{
    int manifest = tg_manifest_take_over(folder);
    if (manifest < 0)
        return errno == ENOENT || tg_fail("cannot write in %s: %s", folder, strerror(errno));
    struct stat status;
    struct tg_path file = tg_path_format("%s/" TG_FILE_CONTROL, folder);
    if (lstat(file.text, &status) == 0 && S_ISLNK(status.st_mode) && unlink(file.text) != 0)
        return tg_fail("cannot write in %s: %s", folder, strerror(errno));
    if (access(file.text, F_OK) != 0)
        rename(tg_path_format("%s/" TG_FILE_MIRROR, folder).text, file.text);

    struct tg_control *control = tg_control_open_for_recovery(file.text);
    if (!control || !is_valid(control))
        return tg_fail("%s is damaged, or from another version of tracegather; its events cannot be added",
                       file.text);
    control->folder = tg_path_format("%s", folder);
    static struct tg_agent agent;
    if (!tg_agent_open(&agent, control, manifest))
        return false;
    agent.works_for_merge = true;
    return go_on_from_checkpoint(&agent, path, id);
}
