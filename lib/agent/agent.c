#include "agent/agent.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/receiver.h"
#include "agent/spools.h"
#include "core/clock.h"
#include "core/log.h"
#include "record/helpers.h"
#include "record/windows.h"
#include "store/parts.h"

#define POLL_INTERVAL (20 * TG_MILLISECOND)

struct agent {
    struct tg_slot *slot;
    struct tg_packer packer;
    struct tg_spools spools;
    struct tg_receiver receiver;

    /* How far each thing in the slot has been noted or acted on. */
    int64_t closed_windows, window_begin, stopped_at, clock_samples;
    int64_t dropped[TG_DROP_REASON_COUNT];
    uint64_t discarded;
};

static bool records_whole_run(const struct tg_slot *slot)
{
    return slot->settings.capture == TG_CAPTURE_WHOLE_RUN;
}

static void note_rank(struct agent *agent)
{
    const struct tg_slot *slot = agent->slot;
    struct tg_rank_note note = {.rank = slot->launch.rank,
                                .recorded = slot->recorded,
                                .clock_id = tg_clock_identity(),
                                .started = slot->started,
                                .to_wall = tg_clock_to_wall()};
    gethostname(note.host, sizeof note.host - 1);
    tg_notes_add(&agent->packer.notes, TG_RANKS, &note);
}

static void note_clock_samples(struct agent *agent)
{
    const struct tg_gather_link *link = &agent->slot->link;
    int64_t count = link->clock_count;
    for (int64_t i = TG_MAX(agent->clock_samples, count - TG_CLOCK_HISTORY / 2); i < count; i++)
        tg_notes_add(&agent->packer.notes, TG_CLOCKS, &link->clocks[i % TG_CLOCK_HISTORY]);
    agent->clock_samples = count;
}

static bool has_new_drops(const struct agent *agent)
{
    for (int reason = 0; reason < TG_DROP_REASON_COUNT; reason++)
        if (agent->slot->dropped[reason] != agent->dropped[reason])
            return true;
    return false;
}

static void note_drops(struct agent *agent)
{
#define REASON(enumerator, text) text,
    static const char *const reasons[] = {TG_DROP_REASONS(REASON)};
    int32_t window =
        records_whole_run(agent->slot) ? agent->packer.current_window : (int32_t)agent->closed_windows;
    for (int reason = 0; reason < TG_DROP_REASON_COUNT; reason++) {
        struct tg_drop_note note = {agent->slot->launch.rank, window,
                                    agent->slot->dropped[reason] - agent->dropped[reason], ""};
        agent->dropped[reason] += note.count;
        tg_copy_text(note.reason, sizeof note.reason, reasons[reason]);
        if (note.count > 0)
            tg_notes_add(&agent->packer.notes, TG_DROPS, &note);
    }
}

static void note_window(struct agent *agent, struct tg_window_note note)
{
    if (agent->slot->recorded)
        tg_notes_add(&agent->packer.notes, TG_WINDOWS, &note);
    agent->window_begin = note.end;
}

static struct tg_window_note window_until(const struct agent *agent, int64_t window, int64_t end)
{
    return (struct tg_window_note){
        agent->slot->launch.rank, (int32_t)window, agent->window_begin, end, TG_NONE, TG_NONE};
}

static void note_closed_windows(struct agent *agent, int64_t closed)
{
    for (; agent->closed_windows < closed; agent->closed_windows++) {
        struct tg_window_note note = agent->slot->windows.closed[agent->closed_windows % TG_HISTORY];
        /* A window too far behind for the ring keeps its events, and loses only its own times. */
        bool overwritten = agent->slot->windows.closed_count - agent->closed_windows >= TG_HISTORY;
        note_window(agent,
                    overwritten ? window_until(agent, agent->closed_windows, agent->window_begin) : note);
    }
}

/* After the recording's first stop, only a window with events is worth having. */
static void cut_whole_run(struct agent *agent, int64_t end)
{
    struct tg_packer *packer = &agent->packer;
    if (packer->events_in_current_window > 0 || packer->current_window == 0 ||
        agent->slot->windows.stopped_at == 0)
        note_window(agent, window_until(agent, packer->current_window++, TG_MAX(end, agent->window_begin)));
    agent->window_begin = TG_MAX(end, agent->window_begin);
    packer->events_in_current_window = 0;
}

static void pack(struct agent *agent, bool final)
{
    /* Read before the spools, which then hold all that came before these. */
    struct tg_slot *slot = agent->slot;
    int64_t flush = slot->link.flush_requested, closed = slot->windows.closed_count;
    int64_t stopped_at = slot->windows.stopped_at, now = tg_now();
    bool stopped = stopped_at != agent->stopped_at;
    bool must_ship = final || stopped || flush != slot->link.flush_packed;
    bool cut =
        records_whole_run(slot) && (must_ship || now - agent->window_begin >= slot->settings.window_length);

    if (tg_spools_survey(&agent->spools) || must_ship || cut || closed != agent->closed_windows ||
        has_new_drops(agent)) {
        tg_spools_drain(&agent->spools, closed, stopped_at);
        note_drops(agent);
        note_closed_windows(agent, closed);
        if (cut)
            cut_whole_run(agent, stopped ? stopped_at : now);
    }
    note_clock_samples(agent);
    tg_packer_ship(&agent->packer, final);
    agent->stopped_at = stopped_at;
    slot->link.flush_packed = flush;
    if (final)
        slot->link.sealed = true;
}

static void serve_once(struct agent *agent, bool ending)
{
    struct tg_gather_link *link = &agent->slot->link;
    tg_windows_follow_trigger(agent->slot);
    pack(agent, ending || (link->seal_requested && !link->sealed));
    if (ending || link->close_requested)
        tg_receiver_close(&agent->receiver);
    else
        tg_receiver_store(&agent->receiver);
    if (agent->discarded != link->outbox_committed) {
        agent->discarded = link->outbox_committed;
        tg_discard_before(agent->packer.outbox, agent->discarded);
    }
    agent->slot->pulse++;
}

static bool may_merge(const struct tg_slot *slot)
{
    bool gather_was_due = slot->link.state != TG_GATHER_NOT_STARTED ||
                          access(tg_slot_file(slot, TG_FILE_COURIER).text, F_OK) == 0;
    return slot->job == TG_JOB_SUCCEEDED && !slot->settings.defer && !slot->failed &&
           (slot->link.state == TG_GATHER_DONE || !gather_was_due);
}

/* Leaves beside the trace what the gather did not commit. False if that has to stay in the slot's folder. */
static bool save_the_rest(const struct agent *agent)
{
    const struct tg_slot *slot = agent->slot;
    const char *trace = slot->settings.output;
    bool is_root = slot->launch.rank == 0, has_rest = slot->link.outbox_size > slot->link.outbox_committed;
    bool root_failed = slot->link.state == TG_GATHER_FAILED || slot->link.writer == TG_WRITER_FAILED;
    struct tg_path parts = tg_parts_folder(trace, slot->launch.job);
    struct stat status;
    if (root_failed && (stat(trace, &status) != 0 || !S_ISREG(status.st_mode) || access(trace, W_OK) != 0))
        return true; /* there is no trace to add to, as rank 0 has said */

    if (has_rest && !tg_parts_save(trace, slot->launch.job, slot->launch.rank, agent->packer.outbox,
                                   slot->link.outbox_committed, slot->link.outbox_size))
        return tg_fail("cannot write in %s: %s; this rank's last packets stay in %s", parts.text,
                       strerror(errno), slot->folder.text);
    if (!has_rest && !(is_root && access(parts.text, F_OK) == 0))
        return true;
    bool merged = may_merge(slot) && tg_parts_merge_if_closed(trace, &slot->launch);
    if (!merged && !root_failed && (is_root || slot->link.state == TG_GATHER_DONE))
        tg_log("to complete the trace, run: tracegather merge %s", trace);
    return true;
}

static void explain_empty_trace(const struct tg_slot *slot)
{
    if (slot->launch.rank != 0 || slot->failed || slot->job != TG_JOB_SUCCEEDED ||
        slot->settings.capture != TG_CAPTURE_SCHEDULE || slot->windows.closed_count > 0)
        return;
    if (slot->windows.step != TG_NONE)
        tg_log("nothing was recorded: the schedule selects none of steps %" PRId64 " to %" PRId64,
               slot->settings.first_step, slot->windows.step);
    else if (slot->settings.step_range[0])
        tg_log("nothing was recorded: no range was named '%s', so no step began", slot->settings.step_range);
    else
        tg_log("nothing was recorded: a schedule needs steps, from --step-range or tracegather_step()");
}

/* A courier also leaves when it sees another rank's parts, and that rank has then given the cause. */
static void explain_lost_courier(const struct tg_slot *slot)
{
    bool left_early = slot->link.host == TG_HOST_COURIER && slot->link.state <= TG_GATHER_RUNNING;
    if (slot->job == TG_JOB_SUCCEEDED && left_early &&
        access(tg_parts_folder(slot->settings.output, slot->launch.job).text, F_OK) != 0)
        tg_log("the helper that carries the gather over MPI has died; --defer traces without one");
}

void tg_agent_serve(struct tg_slot *slot)
{
    struct agent agent = {.slot = slot, .spools = {.packer = &agent.packer}, .window_begin = slot->started};
    if (!tg_packer_open(&agent.packer, slot)) {
        tg_slot_fail(slot);
        return;
    }
    if (slot->launch.rank == 0)
        tg_receiver_open(&agent.receiver, slot);
    note_rank(&agent);

    for (bool ending = false; !ending;) {
        uint32_t heard = slot->bell;
        if (slot->job == TG_JOB_RUNNING && !tg_owner_is_alive(slot)) {
            tg_windows_stop(slot);
            slot->job = TG_JOB_FAILED;
        }
        bool running = slot->job == TG_JOB_RUNNING;
        ending = !running && !tg_is_locked(tg_slot_file(slot, TG_FILE_COURIER).text);
        serve_once(&agent, ending);
        if (!ending)
            tg_slot_await_bell(slot, heard, running ? POLL_INTERVAL : POLL_INTERVAL / 4);
    }

    explain_empty_trace(slot);
    explain_lost_courier(slot);
    bool saved = save_the_rest(&agent);
    slot->agent_finished = true;
    if (saved)
        tg_remove_folder(slot->folder.text);
}
