#include "agent/watchdog/observer.h"

#include <string.h>
#include <unistd.h>

#include "agent/members.h"
#include "analysis/hang/state_file.h"
#include "core/clock.h"
#include "core/liveness.h"
#include "core/map.h"
#include "runtime/control/windows.h"

/* A thread that has polled within this time, and done nothing else, is waiting. */
#define POLLING_GAP (2 * TG_SECOND)

static void note(struct tg_stillness *stillness, uint64_t mark, int64_t now)
{
    if (mark != stillness->mark || stillness->since == 0)
        *stillness = (struct tg_stillness){mark, now};
}

static uint64_t mark_of(const struct tg_live_comm *live)
{
    uint64_t mark = live->id + (uint64_t)live->entered;
    for (uint32_t i = 0; i < TG_MIN(live->channel_count, TG_LIVE_CHANNELS); i++)
        mark += (uint64_t)live->channels[i].traffic.sent + live->channels[i].traffic.received;
    return mark;
}

/* Measures the length of a step. Looks are too far apart to time one step, so it averages over a second where
 * it can. */
static void time_steps(struct tg_observer *observer, int64_t step, int64_t now)
{
    struct tg_stillness *first = &observer->first_timed_step;
    if (step == observer->step)
        return;
    int64_t steps = step - (int64_t)first->mark, elapsed = now - first->since;
    bool restarts = first->since == 0 || step < observer->step || observer->step == TG_NONE;
    if (!restarts && steps > 0 && (elapsed >= TG_SECOND || !observer->has_timed_a_second))
        observer->step_length = TG_MAX(elapsed / steps, 1);
    observer->has_timed_a_second = !restarts && (observer->has_timed_a_second || elapsed >= TG_SECOND);
    if (restarts || elapsed >= TG_SECOND)
        *first = (struct tg_stillness){(uint64_t)step, now};
    observer->step = step;
}

void tg_observer_look(struct tg_observer *observer, int64_t now)
{
    const struct tg_live_state *live_state = &observer->control->live_state;
    int64_t step = observer->control->windows.step;
    time_steps(observer, step, now);
    uint64_t mark = (uint64_t)step;
    for (int i = 0; i < TG_LIVE_THREADS; i++) {
        if (!live_state->thread_owners[i])
            continue;
        const struct tg_live_thread *live = &live_state->threads[i];
        uint16_t call = live->polling_call ? TG_NO_CALL : live->call;
        note(&observer->threads[i], live->moves * (UINT16_MAX + 1) + call, now);
        note(&observer->polls[i], live->polls, now);
        mark = tg_hash_mix(mark, live->moves);
    }
    note(&observer->rank, mark, now);
    for (int i = 0; i < TG_LIVE_COMMS; i++)
        if (live_state->comm_owners[i])
            note(&observer->communicators[i], mark_of(&live_state->communicators[i]), now);
}

static bool awaits_any_sender(struct tg_live_wait wait)
{
    return wait.peer == TG_NONE && wait.kind < TG_OPERATION_KIND_COUNT &&
           tg_operation_pattern(wait.kind) == TG_PATTERN_MESSAGE;
}

/* A helper thread that awaits any rank's message is at rest, and may stay so for the whole run. */
static bool only_listens(const struct tg_live_thread *live, pid_t process)
{
    bool listens = live->thread != process && (live->wait_count > 0 || live->polling_call);
    for (int i = 0; listens && i < TG_MIN(live->wait_count, TG_LIVE_WAITS); i++)
        listens = awaits_any_sender(live->waits[i]);
    return listens;
}

static uint16_t call_of(const struct tg_observer *observer, int thread, int64_t now)
{
    const struct tg_live_thread *live = &observer->control->live_state.threads[thread];
    if (only_listens(live, observer->control->live_state.thread_owners[thread]))
        return TG_NO_CALL;
    int64_t polled_at = observer->polls[thread].since;
    bool polls = polled_at > observer->threads[thread].since && now - polled_at < POLLING_GAP;
    uint16_t call = live->call;
    return call ? call : polls ? live->polling_call : TG_NO_CALL;
}

int64_t tg_observer_silent_since(const struct tg_observer *observer, int64_t now, int64_t limit)
{
    const struct tg_live_state *live_state = &observer->control->live_state;
    int64_t latest = observer->rank.since <= limit ? observer->rank.since : 0;
    for (int i = 0; i < TG_LIVE_THREADS; i++) {
        int64_t since = observer->threads[i].since;
        if (live_state->thread_owners[i] && since > latest && since <= limit && call_of(observer, i, now) &&
            tg_process_exists(live_state->thread_owners[i]))
            latest = since;
    }
    return latest;
}

static void add_name(struct tg_rank_state *state, struct tg_thread_state *thread, const char *name)
{
    size_t length = strnlen(name, TG_LIVE_NAME_SIZE - 1);
    if (length == 0)
        return;
    tg_bytes_append(&state->names, name, length);
    tg_bytes_append(&state->names, "", 1);
    thread->name_count++;
}

static int compare_spans(const void *a, const void *b)
{
    return TG_COMPARE(((const struct tg_live_span *)a)->id, ((const struct tg_live_span *)b)->id);
}

/* Spans are listed among the ranges, each at the depth that the thread had when it began. */
static void add_names(struct tg_rank_state *state, struct tg_thread_state *thread,
                      struct tg_live_thread *live)
{
    qsort(live->spans, TG_LIVE_SPANS, sizeof *live->spans, compare_spans);
    uint32_t depth = TG_MIN(live->depth, TG_LIVE_RANGES), level = 0;
    for (const struct tg_live_span *span = live->spans; span < live->spans + TG_LIVE_SPANS; span++) {
        for (; span->id && level < TG_MIN(span->depth, depth); level++)
            add_name(state, thread, live->ranges[level]);
        add_name(state, thread, span->id ? span->name : "");
    }
    for (; level < depth; level++)
        add_name(state, thread, live->ranges[level]);
    add_name(state, thread, live->depth > depth ? "..." : "");
}

/* The most important thread comes first in the state, and `hang` shows it for the rank. */
static int importance(const struct tg_control *control, const struct tg_thread_state *thread)
{
    bool is_of_main_process =
        thread->process == control->windows.stepping_process || thread->process == control->program.profiler;
    bool is_in_call = thread->call != TG_NO_CALL, is_main_thread = thread->process == thread->thread;
    return (is_of_main_process ? 4 : 0) + (is_in_call ? 2 : 0) + (is_main_thread ? 1 : 0);
}

static void add_thread(const struct tg_observer *observer, int index, int64_t now,
                       struct tg_rank_state *state)
{
    const struct tg_control *control = observer->control;
    struct tg_live_thread live;
    memcpy(&live, &control->live_state.threads[index], sizeof live);
    struct tg_thread_state thread = {.process = control->live_state.thread_owners[index],
                                     .thread = live.thread,
                                     .silent_for = now - TG_MIN(observer->threads[index].since, now),
                                     .first_name = (uint32_t)state->names.count,
                                     .first_wait = (uint32_t)state->waits.count,
                                     .call = call_of(observer, index, now)};
    add_names(state, &thread, &live);
    for (; thread.call && thread.wait_count < TG_MIN(live.wait_count, TG_LIVE_WAITS); thread.wait_count++)
        TG_APPEND(state->waits, live.waits[thread.wait_count]);
    if (!thread.call && thread.name_count == 0)
        return;
    TG_APPEND(state->threads, thread);
    if (importance(control, &thread) > importance(control, state->threads.items)) {
        TG_LAST(state->threads) = state->threads.items[0];
        state->threads.items[0] = thread;
    }
}

static void add_communicator(const struct tg_observer *observer, int index, int64_t now,
                             struct tg_rank_state *state)
{
    struct tg_comm_state comm = {now - TG_MIN(observer->communicators[index].since, now), (uint32_t)index,
                                 observer->control->live_state.communicators[index]};
    struct tg_rank_range *ranges = tg_read_members(observer->control, &comm.live.members);
    comm.live.members.offset = state->rank_ranges.count;
    if ((state->rank_ranges.count + comm.live.members.rank_range_count) * sizeof *ranges >
        TG_LARGEST_STATE / 2)
        comm.live.members.rank_range_count = 0;
    for (uint32_t i = 0; i < comm.live.members.rank_range_count; i++)
        TG_APPEND(state->rank_ranges, ranges[i]);
    free(ranges);
    TG_APPEND(state->communicators, comm);
}

struct tg_rank_state tg_observer_state(const struct tg_observer *observer, int64_t now)
{
    const struct tg_control *control = observer->control;
    struct tg_rank_state state = {
        .head = {.rank = control->launch.rank,
                 .job = control->states.job,
                 .saved_at = now + tg_clock_to_wall(),
                 .silent_for = now - observer->rank.since,
                 .hang_timeout = control->settings.hang_timeout,
                 .capture = control->capture.api_opens_windows ? TG_CAPTURE_API : control->settings.capture,
                 .active = control->settings.schedule.active,
                 .window_length = control->settings.window_length,
                 .first_step = control->settings.first_step,
                 .step = control->windows.step,
                 .step_length = observer->step_length,
                 .end_of_requests = tg_windows_end_of_requests(control),
                 .has_step_range = control->settings.step_range[0] != '\0',
                 .has_failed = control->shared.failed}};
    gethostname(state.head.host, sizeof state.head.host - 1);
    for (int i = 0; i < TG_LIVE_THREADS; i++)
        if (observer->threads[i].since && tg_process_exists(control->live_state.thread_owners[i]))
            add_thread(observer, i, now, &state);
    /* The communicators of a process that has ended are included, since they say how far it came. */
    for (int i = 0; i < TG_LIVE_COMMS; i++)
        if (observer->communicators[i].since && control->live_state.comm_owners[i])
            add_communicator(observer, i, now, &state);
    for (int rank = 0; rank < TG_MIN(control->launch.world_size, TG_LIVE_PEERS); rank++) {
        struct tg_traffic traffic = control->live_state.peers[rank];
        if (traffic.sent || traffic.received)
            TG_APPEND(state.peers, (struct tg_peer_state){rank, traffic});
    }
    return state;
}
