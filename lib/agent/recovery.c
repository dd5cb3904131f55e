/* How a successor goes on from what a dead agent has left on disk. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/agent.h"
#include "agent/state.h"
#include "core/log.h"
#include "core/map.h"
#include "store/ledger.h"
#include "store/parts.h"

enum {
    MOST_UNNOTED_WINDOWS = 1 << 22,
};

/* Not tg_windows_stop, which takes a lock that may be from before a reboot, and reads today's clock. */
static void stop_recording_at(struct tg_slot *slot, int64_t end)
{
    struct tg_window_state *state = &slot->windows;
    if (slot->settings.capture != TG_CAPTURE_WHOLE_RUN && state->open.window == state->closed_count) {
        state->open.end = state->open.end && state->open.end < end ? state->open.end : end;
        state->closed[state->closed_count % TG_HISTORY] = state->open;
        state->closed_count++;
    }
    state->stopped_at = end;
    slot->job = TG_JOB_FAILED;
}

/* Of a dead agent that could save no checkpoint, only the packets can be trusted. */
static void keep_outbox_alone(struct tg_agent *agent)
{
    struct tg_slot *slot = agent->slot;
    struct tg_agent_trace trace = {slot->launch, slot->settings.output, 0, UINT64_MAX};
    trace.launch.job = slot->trace_id;
    TG_APPEND(agent->traces, trace);
    tg_log("%s has no sound checkpoint, so this rank's trace ends at its last packed event",
           slot->folder.text);
}

static void pack_the_rest(struct tg_agent *agent)
{
    struct tg_slot *slot = agent->slot;
    if (agent->traces.count == 0 || TG_LAST(agent->traces).launch.job != slot->trace_id) {
        if (agent->traces.count > 0)
            TG_LAST(agent->traces).end = slot->link.outbox_size;
        tg_agent_begin_trace(agent);
    }
    /* A mirror may lag behind the checkpoint. */
    slot->windows.closed_count = TG_MAX(slot->windows.closed_count, agent->noted.closed_windows);
    slot->link.clock_count = TG_MAX(slot->link.clock_count, agent->noted.clock_samples);
    for (int reason = 0; reason < TG_DROP_REASON_COUNT; reason++)
        slot->dropped[reason] = TG_MAX(slot->dropped[reason], agent->noted.dropped[reason]);

    int64_t life = tg_ledger_last_life(agent->ledger);
    life = TG_MAX(tg_is_near(life, slot->started) ? life : slot->started, slot->windows.stopped_at);
    agent->ended_at = tg_spools_end_all(&agent->spools, life);
    if (slot->job == TG_JOB_RUNNING)
        stop_recording_at(slot, agent->ended_at);
    tg_agent_pack(agent, true);
    /* For what that has had to drop. */
    tg_agent_pack(agent, true);
}

/* The control page has no checksum. It may be one trace ahead. */
static bool trust_checkpoint_over_control(struct tg_agent *agent, uint64_t id)
{
    struct tg_slot *slot = agent->slot;
    if (agent->traces.count == 0)
        return slot->trace_id == id ||
               tg_fail("%s is damaged; its events cannot be added", slot->folder.text);
    const struct tg_launch *known = &TG_LAST(agent->traces).launch;
    if (slot->trace_id != tg_hash_mix(known->job, 1))
        slot->trace_id = known->job;
    slot->launch = *known;
    return true;
}

static bool go_on_from_checkpoint(struct tg_agent *agent, const char *path, uint64_t id)
{
    struct tg_slot *slot = agent->slot;
    agent->is_successor = agent->packer.is_wary = true;
    bool restored = tg_agent_restore(agent) && agent->traces.count > 0;
    if (!trust_checkpoint_over_control(agent, path ? id : slot->trace_id))
        return false;
    if (path && id == slot->trace_id)
        tg_copy_text(slot->settings.output, sizeof slot->settings.output, path);
    if (restored && agent->packer.progress.outbox_size >= slot->link.outbox_size)
        slot->link.outbox_size = agent->packer.progress.outbox_size;
    if (slot->link.outbox_size == agent->packer.progress.outbox_size) {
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
    if (slot->launch.rank == 0 && !slot->failed && !merge_has_trace &&
        slot->link.outbox_committed <= last->first &&
        !tg_parts_locate_trace(last->path, &last->launch, &(struct tg_path){0})) {
        struct tg_writer *writer = tg_create_slots_trace(slot, &last->launch);
        if (!writer || !tg_writer_close(writer))
            return false;
    }
    return tg_agent_end(agent);
}

void tg_agent_succeed(struct tg_slot *slot)
{
    static struct tg_agent agent;
    tg_agent_guard_launcher(slot);
    if (tg_agent_open(&agent, slot, tg_ledger_open(slot->folder.text)))
        go_on_from_checkpoint(&agent, NULL, 0);
}

static bool has_end(const char *text, size_t size)
{
    return memchr(text, '\0', size) != NULL;
}

static bool has_sound_clocks(const struct tg_slot *slot)
{
    const struct tg_gather_link *link = &slot->link;
    for (int64_t i = 0; i < TG_MIN(link->clock_count, TG_CLOCK_HISTORY); i++) {
        const struct tg_clock_note *sample = &link->clocks[i];
        if (sample->rank != slot->launch.rank || sample->reference < 0 || sample->reference >= sample->rank ||
            !tg_is_near(sample->time, slot->started) || sample->error < 0 || !tg_is_near(sample->error, 0) ||
            !tg_is_near(sample->offset / 16, 0))
            return false;
    }
    return link->clock_count >= 0 && tg_is_near(link->clock_count, 0) &&
           tg_is_near(link->ahead_of_root / 16, 0);
}

static bool is_sound(const struct tg_slot *slot)
{
    const struct tg_window_state *windows = &slot->windows;
    for (int reason = 0; reason < TG_DROP_REASON_COUNT; reason++)
        if (!tg_is_near(slot->dropped[reason], 0))
            return false;
    return has_end(slot->settings.output, sizeof slot->settings.output) &&
           has_end(slot->settings.description, sizeof slot->settings.description) &&
           has_end(slot->command, sizeof slot->command) && slot->launch.rank >= 0 &&
           slot->launch.rank < slot->launch.world_size && slot->launch.world_size <= TG_MOST_RANKS &&
           tg_is_near(slot->started / 16, 0) && windows->first_window >= 0 &&
           windows->first_window <= windows->closed_count && windows->packed_count >= 0 &&
           windows->closed_count - windows->packed_count < MOST_UNNOTED_WINDOWS &&
           windows->closed_count < INT32_MAX &&
           (windows->stopped_at == 0 || tg_is_near(windows->stopped_at, slot->started)) &&
           has_sound_clocks(slot);
}

bool tg_agent_recover(const char *folder, const char *path, uint64_t id)
{
    int ledger = tg_ledger_take_over(folder);
    if (ledger < 0)
        return errno == ENOENT || tg_fail("cannot write in %s: %s", folder, strerror(errno));
    struct stat status;
    struct tg_path control = tg_path_format("%s/" TG_FILE_CONTROL, folder);
    if (lstat(control.text, &status) == 0 && S_ISLNK(status.st_mode) && unlink(control.text) != 0)
        return tg_fail("cannot write in %s: %s", folder, strerror(errno));
    if (access(control.text, F_OK) != 0)
        rename(tg_path_format("%s/" TG_FILE_MIRROR, folder).text, control.text);

    bool was_muted = tg_log_mute(true);
    struct tg_slot *slot = tg_slot_open(folder);
    tg_log_mute(was_muted);
    if (!slot || !is_sound(slot))
        return tg_fail("%s is damaged, or from another version of tracegather; its events cannot be added",
                       control.text);
    slot->folder = tg_path_format("%s", folder);
    static struct tg_agent agent;
    if (!tg_agent_open(&agent, slot, ledger))
        return false;
    agent.works_for_merge = true;
    return go_on_from_checkpoint(&agent, path, id);
}
