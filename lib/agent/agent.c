#include "agent/agent.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "agent/recovery/manifest.h"
#include "agent/state.h"
#include "agent/watchdog/watchdog.h"
#include "core/clock.h"
#include "core/log.h"
#include "core/map.h"
#include "runtime/control/helpers.h"
#include "runtime/control/windows.h"

#define POLL_INTERVAL (20 * TG_MILLISECOND)

static bool records_whole_run(const struct tg_control *control)
{
    return control->settings.capture == TG_CAPTURE_WHOLE_RUN;
}

static void note_rank(struct tg_agent *agent)
{
    const struct tg_control *control = agent->control;
    struct tg_rank_note note = {.rank = control->launch.rank,
                                .recorded = control->recorded,
                                .clock_id = tg_clock_identity(),
                                .started = control->started,
                                .to_wall = tg_clock_to_wall()};
    gethostname(note.host, sizeof note.host - 1);
    tg_notes_add(&agent->packer.notes, TG_RANKS, &note);
}

static void note_clock_samples(struct tg_agent *agent)
{
    const struct tg_gather_link *link = &agent->control->link;
    int64_t count = link->clock_count;
    for (int64_t i = TG_MAX(agent->noted.clock_samples, count - TG_CLOCK_HISTORY / 2); i < count; i++)
        tg_notes_add(&agent->packer.notes, TG_CLOCKS, &link->clocks[i % TG_CLOCK_HISTORY]);
    agent->noted.clock_samples = count;
}

static bool has_new_drops(const struct tg_agent *agent)
{
    for (int reason = 0; reason < TG_DROP_REASON_COUNT; reason++)
        if (agent->control->dropped[reason] != agent->noted.dropped[reason])
            return true;
    return false;
}

static void note_drops(struct tg_agent *agent)
{
#define REASON(enumerator, text) text,
    static const char *const reasons[] = {TG_DROP_REASONS(REASON)};
    int32_t window = records_whole_run(agent->control)
                         ? agent->packer.progress.current_window
                         : (int32_t)(agent->noted.closed_windows - agent->control->windows.first_window);
    for (int reason = 0; reason < TG_DROP_REASON_COUNT; reason++) {
        struct tg_drop_note note = {agent->control->launch.rank, window,
                                    agent->control->dropped[reason] - agent->noted.dropped[reason], ""};
        agent->noted.dropped[reason] += note.count;
        tg_copy_text(note.reason, sizeof note.reason, reasons[reason]);
        if (note.count > 0)
            tg_notes_add(&agent->packer.notes, TG_DROPS, &note);
    }
}

static void note_window(struct tg_agent *agent, struct tg_window_note note)
{
    if (agent->control->recorded)
        tg_notes_add(&agent->packer.notes, TG_WINDOWS, &note);
    agent->noted.window_begin = note.end;
}

static struct tg_window_note window_until(const struct tg_agent *agent, int64_t window, int64_t end)
{
    return (struct tg_window_note){
        agent->control->launch.rank, (int32_t)window, agent->noted.window_begin, end, TG_NONE, TG_NONE};
}

static void note_closed_windows(struct tg_agent *agent, int64_t closed)
{
    for (; agent->noted.closed_windows < closed; agent->noted.closed_windows++) {
        struct tg_window_note note = agent->control->windows.closed[agent->noted.closed_windows % TG_HISTORY];
        /* A window too far behind for the ring keeps its events, and loses only its own times. */
        bool overwritten = agent->control->windows.closed_count - agent->noted.closed_windows >= TG_HISTORY;
        if (overwritten || note.window != agent->noted.closed_windows ||
            note.rank != agent->control->launch.rank || !tg_is_near(note.begin, agent->control->started) ||
            !tg_is_near(note.end, note.begin))
            note = window_until(agent, agent->noted.closed_windows, agent->noted.window_begin);
        note.window -= (int32_t)agent->control->windows.first_window;
        note_window(agent, note);
    }
}

/* After the recording's first stop, only a window with events is worth having. */
static void cut_whole_run(struct tg_agent *agent, int64_t end)
{
    struct tg_packer *packer = &agent->packer;
    if (packer->progress.events_in_current_window > 0 || packer->progress.current_window == 0 ||
        agent->control->windows.stopped_at == 0)
        note_window(agent, window_until(agent, packer->progress.current_window++,
                                        TG_MAX(end, agent->noted.window_begin)));
    agent->noted.window_begin = TG_MAX(end, agent->noted.window_begin);
    packer->progress.events_in_current_window = 0;
}

void tg_agent_pack(struct tg_agent *agent, bool final)
{
    /* Read before the spools, which then hold all that came before these. */
    struct tg_control *control = agent->control;
    int rest = control->rest;
    int64_t flush = control->link.flush_requested, closed = control->windows.closed_count;
    int64_t stopped_at = control->windows.stopped_at, now = agent->is_successor ? agent->ended_at : tg_now();
    bool stopped = stopped_at != agent->noted.stopped_at;
    bool must_ship = final || stopped || flush != control->link.flush_packed;
    bool cut = records_whole_run(control) &&
               (must_ship || now - agent->noted.window_begin >= control->settings.window_length);

    if (tg_spools_survey(&agent->spools) || must_ship || cut || closed != agent->noted.closed_windows ||
        has_new_drops(agent)) {
        tg_spools_drain(&agent->spools, closed, stopped_at);
        note_drops(agent);
        note_closed_windows(agent, closed);
        if (cut)
            cut_whole_run(agent, stopped ? stopped_at : now);
    }
    note_clock_samples(agent);
    tg_packer_ship(&agent->packer, final || rest != TG_AT_WORK);
    agent->noted.stopped_at = stopped_at;
    control->link.flush_packed = flush;
    control->windows.packed_count = agent->noted.closed_windows;
    if (rest == TG_REST_REQUESTED)
        atomic_compare_exchange_strong(&control->rest, &rest, TG_AT_REST);
}

void tg_agent_begin_trace(struct tg_agent *agent)
{
    struct tg_control *control = agent->control;
    struct tg_agent_trace trace = {control->launch, strdup(control->settings.output),
                                   control->link.outbox_size, UINT64_MAX};
    if (!trace.path)
        tg_out_of_memory();
    trace.launch.job = control->trace_id;
    TG_APPEND(agent->traces, trace);
    tg_manifest_add_trace(agent->manifest, trace.launch.job, trace.path);
    tg_packer_begin_trace(&agent->packer);
    tg_receiver_begin_trace(&agent->receiver, &trace.launch);
    note_rank(agent);
    agent->noted.closed_windows = control->windows.first_window;
    agent->noted.clock_samples = 0;
}

static void end_trace(struct tg_agent *agent, enum tg_trace_fate fate)
{
    tg_agent_pack(agent, true);
    tg_receiver_end_trace(&agent->receiver, fate);
    TG_LAST(agent->traces).end = agent->control->link.outbox_size;
    TG_LAST(agent->traces).discarded = fate >= TG_DISCARD_EMPTY_TRACE;
}

static void follow_handover(struct tg_agent *agent)
{
    struct tg_control *control = agent->control;
    struct tg_handover *handover = &control->handover;
    if (handover->superseded && !handover->withdrawn) {
        tg_windows_stop(control);
        end_trace(agent, handover->discard ? TG_DISCARD_TRACE : TG_DISCARD_EMPTY_TRACE);
        tg_control_fail(control);
        handover->withdrawn = true;
    }
    if (!handover->requested)
        return;
    end_trace(agent, handover->discard        ? TG_DISCARD_TRACE
                     : tg_can_gather(control) ? TG_KEEP_TRACE
                                              : TG_CLOSE_TRACE);
    tg_control_apply(control, &handover->next);
    control->windows.first_window = control->windows.closed_count;
    control->trace_id = tg_hash_mix(control->trace_id, 1);
    tg_agent_begin_trace(agent);
    handover->requested = false;
}

static void serve_once(struct tg_agent *agent, bool ending)
{
    struct tg_gather_link *link = &agent->control->link;
    tg_windows_follow_trigger(agent->control);
    tg_rendezvous_follow(&agent->rendezvous, agent->control);
    follow_handover(agent);
    tg_agent_follow_proxy(agent);
    bool final = ending || (link->seal_requested && !link->sealed);
    tg_agent_pack(agent, final);
    if (final)
        link->sealed = true;
    if (ending || link->close_requested)
        tg_receiver_close(&agent->receiver);
    else
        tg_receiver_store(&agent->receiver);
    uint64_t committed = link->outbox_committed;
    tg_agent_show_life(agent);
    if (agent->discarded != committed) {
        agent->discarded = committed;
        tg_discard_before(agent->packer.outbox, committed);
    }
    agent->control->heartbeat++;
}

static struct tg_control *served_control;

static void explain_out_of_memory(void)
{
    if (!atomic_exchange(&served_control->link.agent_lost, true))
        tg_log("the agent is out of memory; this rank's events wait in %s until the job ends",
               served_control->folder.text);
}

/* Each waking may take a rank's core. What is urgent rings the doorbell, except a trigger's signal and the
 * roll.
 */
static int64_t rest_of(const struct tg_control *control)
{
    if (control->settings.capture == TG_CAPTURE_TRIGGER || control->link.rendezvous == TG_RENDEZVOUS_PENDING)
        return POLL_INTERVAL;
    int64_t shortest_setting = TG_MIN(control->settings.window_length, control->settings.timeout);
    return TG_MAX(TG_MIN(shortest_setting / 20, 5 * POLL_INTERVAL), POLL_INTERVAL);
}

void tg_agent_serve(struct tg_control *control)
{
    static struct tg_agent agent;
    served_control = control;
    tg_explain_out_of_memory = explain_out_of_memory;
    if (!tg_agent_open(&agent, control, tg_manifest_open(control->folder.text))) {
        tg_control_fail(control);
        return;
    }
    tg_agent_mirror_control(&agent);
    tg_agent_guard_launcher(control);
    if (control->launch.rank == 0)
        tg_receiver_open(&agent.receiver, control);
    tg_agent_begin_trace(&agent);

    tg_watchdog_start(control);
    for (bool ending = false; !ending;) {
        uint32_t heard = control->doorbell;
        if (control->job == TG_JOB_RUNNING && !tg_owner_is_alive(control)) {
            tg_windows_stop(control);
            control->job = TG_JOB_FAILED;
        }
        bool running = control->job == TG_JOB_RUNNING;
        ending = !running && control->link.rendezvous != TG_RENDEZVOUS_PENDING &&
                 !tg_is_locked(tg_control_file(control, TG_FILE_PROXY).text);
        serve_once(&agent, ending);
        if (!ending)
            tg_control_await_doorbell(control, heard, running ? rest_of(control) : POLL_INTERVAL / 4);
    }

    tg_watchdog_stop();
    tg_agent_end(&agent);
}
