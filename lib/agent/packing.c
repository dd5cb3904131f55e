#include "agent/packing.h"

#include <string.h>
#include <unistd.h>

#include "agent/recovery/manifest.h"
#include "agent/sampling/sampler.h"
#include "core/clock.h"
#include "runtime/control/late_sources.h"

#define SHORTEST_SAMPLED_BATCH TG_SECOND
#define LONGEST_SAMPLED_BATCH (10 * TG_SECOND)

static void note_rank(struct tg_agent *agent)
{
    const struct tg_control *control = agent->control;
    struct tg_rank_note note = {.rank = control->launch.rank,
                                .recorded = control->capture.records,
                                .clock_id = tg_clock_identity(),
                                .started = control->setup.started,
                                .to_wall = tg_clock_to_wall()};
    gethostname(note.host, sizeof note.host - 1);
    tg_notes_add(&agent->packer.notes, TG_RANKS, &note);
}

static void note_clock_samples(struct tg_agent *agent)
{
    const struct tg_control *control = agent->control;
    int64_t count = control->gather.clock_count;
    for (int64_t i = TG_MAX(agent->noted.clock_samples, count - TG_CLOCK_HISTORY / 2); i < count; i++)
        tg_notes_add(&agent->packer.notes, TG_CLOCKS, &control->gather.clocks[i % TG_CLOCK_HISTORY]);
    agent->noted.clock_samples = count;
}

static bool has_new_drops(const struct tg_agent *agent)
{
    for (int reason = 0; reason < TG_DROP_REASON_COUNT; reason++)
        if (agent->control->shared.dropped[reason] != agent->noted.dropped[reason])
            return true;
    return false;
}

static void note_drops(struct tg_agent *agent)
{
#define REASON(enumerator, text) text,
    static const char *const reasons[] = {TG_DROP_REASONS(REASON)};
    int32_t window = agent->control->capture.is_continuous
                         ? agent->packer.progress.current_window
                         : (int32_t)(agent->noted.closed_windows - agent->control->windows.first_window);
    for (int reason = 0; reason < TG_DROP_REASON_COUNT; reason++) {
        struct tg_drop_note note = {agent->control->launch.rank, window,
                                    agent->control->shared.dropped[reason] - agent->noted.dropped[reason],
                                    ""};
        agent->noted.dropped[reason] += note.count;
        tg_copy_text(note.reason, sizeof note.reason, reasons[reason]);
        if (note.count > 0)
            tg_notes_add(&agent->packer.notes, TG_DROPS, &note);
    }
}

static void note_window(struct tg_agent *agent, struct tg_window_note note)
{
    if (agent->control->capture.records)
        tg_notes_add(&agent->packer.notes, TG_WINDOWS, &note);
    agent->noted.window_begin = note.end;
}

static struct tg_window_note window_until(const struct tg_agent *agent, int64_t window, int64_t end)
{
    return (struct tg_window_note){
        agent->control->launch.rank, (int32_t)window, agent->noted.window_begin, end, TG_NONE, TG_NONE};
}

/* The ring may have been overwritten since the window closed, or damaged by the program. */
static bool is_intact(const struct tg_control *control, const struct tg_window_note *note, int64_t window)
{
    bool is_in_ring = control->windows.closed_count - window < TG_HISTORY;
    bool is_that_window = note->window == window && note->rank == control->launch.rank;
    bool has_possible_times =
        tg_is_near(note->begin, control->setup.started) && tg_is_near(note->end, note->begin);
    return is_in_ring && is_that_window && has_possible_times;
}

static void note_closed_windows(struct tg_agent *agent, int64_t closed)
{
    const struct tg_control *control = agent->control;
    /* A profile closes a monitored run's one window to begin another trace. The trace has only the keeper's.
     */
    if (tg_is_monitored(control))
        agent->noted.closed_windows = closed;
    for (; agent->noted.closed_windows < closed; agent->noted.closed_windows++) {
        int64_t window = agent->noted.closed_windows;
        struct tg_window_note note = control->windows.closed[window % TG_HISTORY];
        /* Such a window keeps its events, and loses only its own times. */
        if (!is_intact(control, &note, window))
            note = window_until(agent, window, agent->noted.window_begin);
        note.window -= (int32_t)control->windows.first_window;
        note_window(agent, note);
    }
}

/* Ends one of the windows into which the whole run is cut. Once the recording has stopped, an empty window is
 * left out. */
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

/* Samples go with the end of a window, but each batch of them has a fixed cost, so short windows share one.
 */
static bool samples_are_due(const struct tg_agent *agent, bool has_notes, int64_t now)
{
    return now - agent->sampled_until >= (has_notes ? SHORTEST_SAMPLED_BATCH : LONGEST_SAMPLED_BATCH);
}

static void pack_samples(struct tg_agent *agent, int64_t now)
{
    /* The keeper takes a monitored rank's samples, and leaves only the frames of its call sites. */
    if (!agent->keeper.packer)
        tg_sampler_deliver(&agent->packer);
    tg_packer_write_sampled(&agent->packer);
    agent->sampled_until = now;
}

void tg_agent_pack(struct tg_agent *agent, bool final)
{
    /* These are read before the spools are, which then hold every event that came before them. */
    struct tg_control *control = agent->control;
    enum tg_idle_state idle = control->states.idle;
    int64_t flush = control->program.flush_requested, closed = control->windows.closed_count;
    int64_t stopped_at = control->windows.stopped_at, now = agent->is_successor ? agent->ended_at : tg_now();
    bool stopped = stopped_at != agent->noted.stopped_at;
    bool must_ship = final || stopped || flush != control->agent.flush_packed;
    if (!must_ship && idle == TG_BUSY)
        closed = tg_windows_delivered(control, agent->noted.closed_windows, closed);
    bool is_monitored = agent->keeper.packer != NULL;
    bool is_due = is_monitored ? tg_keeper_is_due(&agent->keeper, now)
                               : now - agent->noted.window_begin >= control->settings.window_length;
    bool cut = control->capture.is_continuous && (must_ship || is_due);

    if (final && !tg_job_is_running(&control->states) &&
        atomic_exchange(&control->program.holds_operators, false))
        control->shared.dropped[TG_DROP_OPERATORS]++;
    bool spools_are_due = tg_spools_check(&agent->spools);
    bool has_notes = cut || closed != agent->noted.closed_windows || has_new_drops(agent);
    if (spools_are_due || must_ship || has_notes) {
        if (is_monitored)
            agent->noted.window_begin = TG_MAX(agent->noted.window_begin, now);
        tg_spools_drain(&agent->spools, closed, stopped_at);
        note_drops(agent);
        note_closed_windows(agent, closed);
        if (cut && is_monitored)
            tg_keeper_keep(&agent->keeper, now, final || stopped);
        else if (cut)
            cut_whole_run(agent, stopped ? stopped_at : now);
    }
    if (final || stopped || idle == TG_IDLE_REQUESTED || samples_are_due(agent, has_notes || must_ship, now))
        pack_samples(agent, now);
    note_clock_samples(agent);
    tg_packer_ship(&agent->packer, final || idle != TG_BUSY);
    agent->noted.stopped_at = stopped_at;
    control->agent.flush_packed = flush;
    control->agent.packed_windows = agent->noted.closed_windows;
    if (idle == TG_IDLE_REQUESTED)
        tg_states_confirm_idle(&control->states);
}

void tg_agent_begin_trace(struct tg_agent *agent)
{
    struct tg_control *control = agent->control;
    struct tg_agent_trace trace = {control->launch, strdup(control->settings.output),
                                   control->agent.outbox_size, UINT64_MAX};
    if (!trace.path)
        tg_out_of_memory();
    trace.launch.job = control->agent.trace_id;
    TG_APPEND(agent->traces, trace);
    tg_manifest_add_trace(agent->manifest, trace.launch.job, trace.path);
    tg_packer_begin_trace(&agent->packer);
    tg_keeper_begin(&agent->keeper, &agent->packer, agent->noted.window_begin);
    tg_receiver_begin_trace(&agent->receiver, trace.path, &trace.launch, &agent->keeper);
    note_rank(agent);
    agent->noted.closed_windows = control->windows.first_window;
    agent->noted.clock_samples = 0;
}
