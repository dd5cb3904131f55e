#include "agent/recovery/successor.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/ending.h"
#include "agent/guards.h"
#include "agent/packing.h"
#include "agent/recovery/format_1.h"
#include "agent/recovery/manifest.h"
#include "agent/recovery/parts.h"
#include "core/log.h"
#include "core/map.h"
#include "runtime/control/control_file.h"

enum {
    MAX_UNNOTED_WINDOWS = 1 << 22,
};

/* This stands in for tg_windows_stop, which would take a lock that may be from before a reboot, and would
 * read the present time. */
static void stop_recording_at(struct tg_control *control, int64_t end)
{
    struct tg_window_state *state = &control->windows;
    if (!control->capture.is_continuous && state->open.window == state->closed_count) {
        state->open.end = state->open.end && state->open.end < end ? state->open.end : end;
        state->closed[state->closed_count % TG_HISTORY] = state->open;
        state->closed_count++;
    }
    state->stopped_at = end;
    tg_states_lose_owner(&control->states);
}

/* If the dead agent saved no checkpoint, nothing shows which spooled events it has packed, so only its
 * packets are kept. */
static void keep_outbox_alone(struct tg_agent *agent)
{
    struct tg_control *control = agent->control;
    struct tg_agent_trace trace = {control->launch, control->settings.output, 0, UINT64_MAX};
    trace.launch.job = control->agent.trace_id;
    TG_APPEND(agent->traces, trace);
    tg_log("%s has no sound checkpoint, so this rank's trace ends at its last packed event",
           control->setup.folder.text);
}

static void pack_the_rest(struct tg_agent *agent)
{
    struct tg_control *control = agent->control;
    if (agent->traces.count == 0 || TG_LAST(agent->traces).launch.job != control->agent.trace_id) {
        if (agent->traces.count > 0)
            TG_LAST(agent->traces).end = control->agent.outbox_size;
        tg_agent_begin_trace(agent);
    }
    /* A mirror may lag behind the checkpoint. */
    control->windows.closed_count = TG_MAX(control->windows.closed_count, agent->noted.closed_windows);
    control->gather.clock_count = TG_MAX(control->gather.clock_count, agent->noted.clock_samples);
    for (int reason = 0; reason < TG_DROP_REASON_COUNT; reason++)
        control->shared.dropped[reason] =
            TG_MAX(control->shared.dropped[reason], agent->noted.dropped[reason]);

    int64_t last_alive = tg_manifest_last_life(agent->manifest);
    last_alive = TG_MAX(tg_is_near(last_alive, control->setup.started) ? last_alive : control->setup.started,
                        control->windows.stopped_at);
    agent->ended_at = tg_spools_end_all(&agent->spools, last_alive);
    if (tg_job_is_running(&control->states))
        stop_recording_at(control, agent->ended_at);
    tg_agent_pack(agent, true);
    /* The first round may have had to drop events, and the second records how many. */
    tg_agent_pack(agent, true);
}

/* A checkpoint has a checksum and the control block has none. The block may rightly be one trace ahead,
 * though. */
static bool trust_checkpoint_over_control(struct tg_agent *agent, uint64_t id)
{
    struct tg_control *control = agent->control;
    if (agent->traces.count == 0)
        return control->agent.trace_id == id ||
               tg_fail("%s is damaged; its events cannot be added", control->setup.folder.text);
    const struct tg_launch *known = &TG_LAST(agent->traces).launch;
    if (control->agent.trace_id != tg_hash_mix(known->job, 1))
        control->agent.trace_id = known->job;
    control->launch = *known;
    return true;
}

/* Rank 0's agent may have died before it created the trace. */
static bool trace_was_never_made(const struct tg_control *control, const struct tg_agent_trace *trace)
{
    bool had_to_make_it = control->launch.rank == 0 && !control->shared.failed;
    bool has_commits = tg_outbox_committed(control) > trace->first;
    return had_to_make_it && !has_commits &&
           !tg_parts_locate_trace(trace->path, &trace->launch, control->setup.started, &(struct tg_path){0});
}

/* For `merge`, `path` is where the trace with that id lies now. Otherwise it is NULL. */
static bool go_on_from_checkpoint(struct tg_agent *agent, const char *path, uint64_t id)
{
    struct tg_control *control = agent->control;
    agent->is_successor = agent->packer.is_wary = true;
    bool restored = tg_agent_restore(agent) && agent->traces.count > 0;
    if (!trust_checkpoint_over_control(agent, path ? id : control->agent.trace_id))
        return false;
    if (path && id == control->agent.trace_id)
        tg_copy_text(control->settings.output, sizeof control->settings.output, path);
    if (restored && agent->packer.progress.outbox_size >= control->agent.outbox_size)
        control->agent.outbox_size = agent->packer.progress.outbox_size;
    if (control->agent.outbox_size == agent->packer.progress.outbox_size) {
        pack_the_rest(agent);
    } else {
        agent->traces.count = 0;
        keep_outbox_alone(agent);
    }
    for (size_t i = 0; path && i < agent->traces.count; i++)
        if (agent->traces.items[i].launch.job == id)
            agent->traces.items[i].path = (char *)path;

    const struct tg_agent_trace *last = &TG_LAST(agent->traces);
    bool merge_has_trace = path && id == last->launch.job && access(path, F_OK) == 0;
    if (!merge_has_trace && trace_was_never_made(control, last)) {
        struct tg_writer *writer = tg_create_ranks_trace(control, control->settings.output, &last->launch);
        if (!writer || !tg_writer_close(writer))
            return false;
    }
    return tg_agent_end(agent);
}

void tg_agent_succeed(struct tg_control *control)
{
    static struct tg_agent agent;
    tg_agent_guard_launcher(control);
    if (tg_agent_open(&agent, control, tg_manifest_open(control->setup.folder.text)))
        go_on_from_checkpoint(&agent, NULL, 0);
}

static bool has_end(const char *text, size_t size)
{
    return memchr(text, '\0', size) != NULL;
}

static bool is_valid_sample(const struct tg_control *control, const struct tg_clock_note *sample)
{
    bool has_valid_ranks =
        sample->rank == control->launch.rank && sample->reference >= 0 && sample->reference < sample->rank;
    bool has_valid_error = sample->error >= 0 && tg_is_near(sample->error, 0);
    return has_valid_ranks && has_valid_error && tg_is_near(sample->time, control->setup.started) &&
           tg_is_near(sample->offset / 16, 0);
}

static bool has_valid_clocks(const struct tg_control *control)
{
    const struct tg_gather_section *gather = &control->gather;
    for (int64_t i = 0; i < TG_MIN(gather->clock_count, TG_CLOCK_HISTORY); i++)
        if (!is_valid_sample(control, &gather->clocks[i]))
            return false;
    return gather->clock_count >= 0 && tg_is_near(gather->clock_count, 0) &&
           tg_is_near(gather->ahead_of_root / 16, 0);
}

static bool has_valid_texts(const struct tg_control *control)
{
    const struct tg_settings *settings = &control->settings;
    return has_end(settings->output, sizeof settings->output) &&
           has_end(settings->ranks, sizeof settings->ranks) &&
           has_end(settings->step_range, sizeof settings->step_range) &&
           has_end(settings->description, sizeof settings->description) &&
           has_end(control->setup.command, sizeof control->setup.command) &&
           has_end(control->setup.rendezvous_folder.text, sizeof control->setup.rendezvous_folder.text);
}

static bool has_valid_setup(const struct tg_control *control)
{
    const struct tg_launch *launch = &control->launch;
    bool has_valid_rank =
        launch->rank >= 0 && launch->rank < launch->world_size && launch->world_size <= TG_MAX_RANKS;
    bool has_known_revision = control->setup.revision >= 1 && control->setup.revision <= TG_REVISION;
    return has_valid_rank && has_known_revision && tg_is_near(control->setup.started / 16, 0);
}

static bool has_valid_windows(const struct tg_control *control)
{
    const struct tg_window_state *windows = &control->windows;
    int64_t closed = windows->closed_count, packed = control->agent.packed_windows;
    if (windows->first_window < 0 || windows->first_window > closed || closed >= INT32_MAX)
        return false;
    if (packed < 0 || closed - packed >= MAX_UNNOTED_WINDOWS)
        return false;
    return windows->stopped_at == 0 || tg_is_near(windows->stopped_at, control->setup.started);
}

/* Whether a successor can work from this block without crashing, or spoiling the trace. */
static bool is_valid(const struct tg_control *control)
{
    for (int reason = 0; reason < TG_DROP_REASON_COUNT; reason++)
        if (!tg_is_near(control->shared.dropped[reason], 0))
            return false;
    return has_valid_texts(control) && has_valid_setup(control) && has_valid_windows(control) &&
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

    if (!tg_convert_format_1_folder(folder))
        return false;

    bool was_muted = tg_log_mute(true);
    struct tg_control *control = tg_control_open_as_helper(folder);
    tg_log_mute(was_muted);
    if (!control || !is_valid(control))
        return tg_fail("%s is damaged, or from another version of tracegather; its events cannot be added",
                       file.text);
    /* The folder may have been moved. The capture plan is made anew, since the file's may be damaged. */
    control->setup.folder = tg_path_format("%s", folder);
    tg_control_apply(control, &control->settings);
    static struct tg_agent agent;
    if (!tg_agent_open(&agent, control, manifest))
        return false;
    agent.works_for_merge = true;
    return go_on_from_checkpoint(&agent, path, id);
}
