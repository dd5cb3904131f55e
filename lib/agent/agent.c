#include "agent/agent.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/receiver.h"
#include "agent/roll_call.h"
#include "agent/spools.h"
#include "core/clock.h"
#include "core/log.h"
#include "core/map.h"
#include "record/helpers.h"
#include "record/windows.h"
#include "store/parts.h"

#define POLL_INTERVAL (20 * TG_MILLISECOND)

/* One of the traces that this rank has recorded for. There is one, unless profiles name several. */
struct trace {
    struct tg_launch launch; /* with the trace's id for the job's */
    char *path;
    uint64_t first, end; /* its packets in the outbox */
    bool discarded;
};

struct agent {
    struct tg_slot *slot;
    struct tg_packer packer;
    struct tg_spools spools;
    struct tg_receiver receiver;
    struct tg_roll_call roll_call;
    TG_ARRAY(struct trace) traces;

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
    int32_t window = records_whole_run(agent->slot)
                         ? agent->packer.current_window
                         : (int32_t)(agent->closed_windows - agent->slot->windows.first_window);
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
        if (overwritten)
            note = window_until(agent, agent->closed_windows, agent->window_begin);
        note.window -= (int32_t)agent->slot->windows.first_window;
        note_window(agent, note);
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
    int rest = slot->rest;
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
    tg_packer_ship(&agent->packer, final || rest != TG_AT_WORK);
    agent->stopped_at = stopped_at;
    slot->link.flush_packed = flush;
    slot->windows.packed_count = agent->closed_windows;
    if (rest == TG_REST_REQUESTED)
        atomic_compare_exchange_strong(&slot->rest, &rest, TG_AT_REST);
}

static void begin_trace(struct agent *agent)
{
    struct tg_slot *slot = agent->slot;
    struct trace trace = {slot->launch, strdup(slot->settings.output), slot->link.outbox_size, UINT64_MAX};
    if (!trace.path)
        tg_out_of_memory();
    trace.launch.job = slot->trace_id;
    TG_APPEND(agent->traces, trace);
    tg_packer_begin_trace(&agent->packer);
    tg_receiver_begin_trace(&agent->receiver, &trace.launch);
    note_rank(agent);
    agent->closed_windows = slot->windows.first_window;
    agent->clock_samples = 0;
}

static void end_trace(struct agent *agent, enum tg_trace_fate fate)
{
    pack(agent, true);
    tg_receiver_end_trace(&agent->receiver, fate);
    TG_LAST(agent->traces).end = agent->slot->link.outbox_size;
    TG_LAST(agent->traces).discarded = fate >= TG_DISCARD_EMPTY_TRACE;
}

static void follow_handover(struct agent *agent)
{
    struct tg_slot *slot = agent->slot;
    struct tg_handover *handover = &slot->handover;
    if (handover->superseded && !handover->withdrawn) {
        tg_windows_stop(slot);
        end_trace(agent, handover->discard ? TG_DISCARD_TRACE : TG_DISCARD_EMPTY_TRACE);
        tg_slot_fail(slot);
        handover->withdrawn = true;
    }
    if (!handover->requested)
        return;
    end_trace(agent, handover->discard     ? TG_DISCARD_TRACE
                     : tg_can_gather(slot) ? TG_KEEP_TRACE
                                           : TG_CLOSE_TRACE);
    tg_slot_apply(slot, &handover->next);
    slot->windows.first_window = slot->windows.closed_count;
    slot->trace_id = tg_hash_mix(slot->trace_id, 1);
    begin_trace(agent);
    handover->requested = false;
}

static void serve_once(struct agent *agent, bool ending)
{
    struct tg_gather_link *link = &agent->slot->link;
    tg_windows_follow_trigger(agent->slot);
    tg_roll_call_follow(&agent->roll_call, agent->slot);
    follow_handover(agent);
    bool final = ending || (link->seal_requested && !link->sealed);
    pack(agent, final);
    if (final)
        link->sealed = true;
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
    if (slot->settings.defer || slot->failed)
        return false;
    /* Frameworks end their ranks in many ways, and a profile is saved by then. */
    if (slot->profiler || slot->nested)
        return true;
    bool gather_was_due = slot->link.state != TG_GATHER_NOT_STARTED ||
                          access(tg_slot_file(slot, TG_FILE_COURIER).text, F_OK) == 0;
    return slot->job == TG_JOB_SUCCEEDED && (slot->link.state == TG_GATHER_DONE || !gather_was_due);
}

/* Leaves beside the trace what the gather did not commit. False if that has to stay in the slot's folder. */
static bool save_the_rest(const struct agent *agent, const struct trace *of)
{
    const struct tg_slot *slot = agent->slot;
    const char *trace = of->path;
    uint64_t first = TG_MAX(of->first, slot->link.outbox_committed),
             end = TG_MIN(of->end, slot->link.outbox_size);
    bool is_root = slot->launch.rank == 0, has_rest = end > first;
    bool root_failed = slot->link.state == TG_GATHER_FAILED || slot->link.writer == TG_WRITER_FAILED;
    struct tg_path parts = tg_parts_folder(trace, of->launch.job);
    struct stat status;
    if (root_failed && (stat(trace, &status) != 0 || !S_ISREG(status.st_mode) || access(trace, W_OK) != 0))
        return true; /* there is no trace to add to, as rank 0 has said */

    if (has_rest &&
        !tg_parts_save(trace, of->launch.job, slot->launch.rank, agent->packer.outbox, first, end))
        return tg_fail("cannot write in %s: %s; this rank's last packets stay in %s", parts.text,
                       strerror(errno), slot->folder.text);
    if (!has_rest && !(is_root && access(parts.text, F_OK) == 0))
        return true;
    bool merged = may_merge(slot) && tg_parts_merge_if_closed(trace, &of->launch);
    if (!merged && !root_failed && (is_root || slot->link.state == TG_GATHER_DONE))
        tg_log("to complete the trace, run: tracegather merge %s", trace);
    return true;
}

static void explain_empty_trace(const struct tg_slot *slot)
{
    if (slot->launch.rank != 0 || slot->failed || slot->job != TG_JOB_SUCCEEDED ||
        slot->settings.capture != TG_CAPTURE_SCHEDULE ||
        slot->windows.closed_count > slot->windows.first_window)
        return;
    if (slot->settings.discrete && slot->windows.step != TG_NONE)
        tg_log("nothing was recorded: no window was started in a step that the schedule selects");
    else if (slot->windows.step != TG_NONE)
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
        access(tg_parts_folder(slot->settings.output, slot->trace_id).text, F_OK) != 0)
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
    begin_trace(&agent);

    for (bool ending = false; !ending;) {
        uint32_t heard = slot->bell;
        if (slot->job == TG_JOB_RUNNING && !tg_owner_is_alive(slot)) {
            tg_windows_stop(slot);
            slot->job = TG_JOB_FAILED;
        }
        bool running = slot->job == TG_JOB_RUNNING;
        ending = !running && slot->link.roll != TG_ROLL_BEING_CALLED &&
                 !tg_is_locked(tg_slot_file(slot, TG_FILE_COURIER).text);
        serve_once(&agent, ending);
        if (!ending)
            tg_slot_await_bell(slot, heard, running ? POLL_INTERVAL : POLL_INTERVAL / 4);
    }

    explain_empty_trace(slot);
    explain_lost_courier(slot);
    bool saved = true;
    for (size_t i = 0; i < agent.traces.count; i++)
        saved &= agent.traces.items[i].discarded || save_the_rest(&agent, &agent.traces.items[i]);
    tg_receiver_await_verdicts(&agent.receiver);
    slot->agent_finished = true;
    if (saved)
        tg_remove_folder(slot->folder.text);
}
