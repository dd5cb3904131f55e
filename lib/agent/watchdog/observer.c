#include "agent/watchdog/observer.h"

#include <string.h>
#include <unistd.h>

#include "agent/members.h"
#include "agent/watchdog/freeze.h"
#include "analysis/hang/state_file.h"
#include "core/clock.h"
#include "core/liveness.h"
#include "core/map.h"
#include "runtime/control/step_requests.h"
#include "runtime/control/windows.h"

/* A thread that has polled within this time, and done nothing else, is waiting. */
#define POLLING_GAP (2 * TG_SECOND)

/* A state has a largest size. Threads get this much of it, and the last part is kept for those in a call. */
#define ROOM_FOR_THREADS (TG_LARGEST_STATE / 8 * 3)
#define ROOM_OUTSIDE_CALLS (TG_LARGEST_STATE / 4)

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

static void watch_new_entries(struct tg_observer *observer)
{
    while ((int)observer->threads.count < tg_live_entry_count(&observer->view)) {
        struct tg_live_entry entry = tg_live_entry_at(&observer->view, (int)observer->threads.count);
        if (!entry.owner || !TG_TRY_RESERVE(observer->threads, observer->threads.count + 1))
            return;
        TG_APPEND(observer->threads, (struct tg_watched_thread){entry});
    }
}

void tg_observer_look(struct tg_observer *observer, int64_t now)
{
    const struct tg_live_state *live_state = &observer->view.control->live_state;
    int64_t step = observer->view.control->windows.step;
    time_steps(observer, step, now);
    uint64_t mark = (uint64_t)step;
    watch_new_entries(observer);
    for (size_t i = 0; i < observer->threads.count; i++) {
        struct tg_watched_thread *watched = &observer->threads.items[i];
        if (!*watched->entry.owner)
            continue;
        const struct tg_live_thread *live = watched->entry.live;
        uint16_t call = live->polling_call ? TG_NO_CALL : live->call;
        note(&watched->moves, live->moves * (UINT16_MAX + 1) + call, now);
        note(&watched->polls, live->polls, now);
        mark = tg_hash_mix(mark, live->moves);
    }
    note(&observer->rank, mark, now);
    tg_main_thread_look(&observer->main_thread, observer->view.control, now);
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

static uint16_t call_of(const struct tg_watched_thread *watched, int64_t now)
{
    const struct tg_live_thread *live = watched->entry.live;
    if (only_listens(live, *watched->entry.owner))
        return TG_NO_CALL;
    int64_t polled_at = watched->polls.since;
    bool polls = polled_at > watched->moves.since && now - polled_at < POLLING_GAP;
    uint16_t call = live->call;
    return call ? call : polls ? live->polling_call : TG_NO_CALL;
}

int64_t tg_observer_silent_since(const struct tg_observer *observer, int64_t now, int64_t limit)
{
    int64_t latest = observer->rank.since <= limit ? observer->rank.since : 0;
    int64_t asleep_since = observer->main_thread.asleep_since;
    if (latest && asleep_since > latest && asleep_since <= limit)
        latest = asleep_since;
    for (size_t i = 0; i < observer->threads.count; i++) {
        const struct tg_watched_thread *watched = &observer->threads.items[i];
        int64_t since = watched->moves.since;
        if (*watched->entry.owner && since > latest && since <= limit && call_of(watched, now) &&
            tg_process_exists(*watched->entry.owner))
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

static int importance(const struct tg_control *control, const struct tg_thread_state *thread)
{
    bool is_of_main_process =
        thread->process == control->windows.stepping_process || thread->process == control->program.profiler;
    bool is_in_call = thread->call != TG_NO_CALL, is_main_thread = thread->process == thread->thread;
    return (is_of_main_process ? 4 : 0) + (is_in_call ? 2 : 0) + (is_main_thread ? 1 : 0);
}

static uint64_t place_of(const struct tg_rank_state *state, const struct tg_thread_state *thread)
{
    size_t end = thread < &TG_LAST(state->threads) ? thread[1].first_name : state->names.count;
    return thread->name_count == 0 ? thread->call
                                   : tg_hash_bytes(thread->call, state->names.items + thread->first_name,
                                                   end - thread->first_name);
}

/* The most important thread comes first in the state, and `hang` shows it for the rank. Among equals it is
 * the one with the least company, since the many threads of an idle pool are all in one place. */
static void put_main_thread_first(const struct tg_control *control, struct tg_rank_state *state)
{
    if (state->threads.count == 0)
        return;
    struct tg_map company = {0};
    struct tg_thread_state *first = state->threads.items, *best = first;
    for (struct tg_thread_state *thread = first; thread <= &TG_LAST(state->threads); thread++)
        ++*tg_map_add(&company, place_of(state, thread));
    for (struct tg_thread_state *thread = first; thread <= &TG_LAST(state->threads); thread++) {
        int order = TG_COMPARE(importance(control, thread), importance(control, best));
        if (order > 0 || (order == 0 && *tg_map_add(&company, place_of(state, thread)) <
                                            *tg_map_add(&company, place_of(state, best))))
            best = thread;
    }
    struct tg_thread_state displaced = *first;
    *first = *best;
    *best = displaced;
    tg_map_free(&company);
}

static void add_thread(const struct tg_watched_thread *watched, int64_t now, struct tg_rank_state *state)
{
    struct tg_live_thread live;
    memcpy(&live, watched->entry.live, sizeof live);
    struct tg_thread_state thread = {.process = *watched->entry.owner,
                                     .thread = live.thread,
                                     .silent_for = now - TG_MIN(watched->moves.since, now),
                                     .first_name = (uint32_t)state->names.count,
                                     .first_wait = (uint32_t)state->waits.count,
                                     .call = call_of(watched, now)};
    size_t used =
        state->threads.count * sizeof thread + state->waits.count * sizeof *live.waits + state->names.count;
    if (used > (thread.call ? ROOM_FOR_THREADS : ROOM_OUTSIDE_CALLS)) {
        state->unseen.threads++;
        return;
    }
    if (thread.call || thread.thread == thread.process)
        thread.freeze = tg_freeze_of("", thread.process, thread.thread);
    add_names(state, &thread, &live);
    for (; thread.call && thread.wait_count < TG_MIN(live.wait_count, TG_LIVE_WAITS); thread.wait_count++)
        TG_APPEND(state->waits, live.waits[thread.wait_count]);
    if (thread.call || thread.name_count > 0 || thread.freeze)
        TG_APPEND(state->threads, thread);
}

static void add_communicator(const struct tg_observer *observer, int index, int64_t now,
                             struct tg_rank_state *state)
{
    struct tg_comm_state comm = {now - TG_MIN(observer->communicators[index].since, now), (uint32_t)index,
                                 observer->view.control->live_state.communicators[index]};
    struct tg_rank_range *ranges = tg_read_members(observer->view.control, &comm.live.members);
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
    const struct tg_control *control = observer->view.control;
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
                 .has_failed = control->shared.failed},
        /* Every entry of a page that could not be mapped may be a thread's. */
        .unseen = {control->live_state.unseen_threads + (uint32_t)tg_live_entry_count(&observer->view) -
                       (uint32_t)observer->threads.count,
                   control->live_state.unseen_comms}};
    gethostname(state.head.host, sizeof state.head.host - 1);
    for (size_t i = 0; i < observer->threads.count; i++) {
        const struct tg_watched_thread *watched = &observer->threads.items[i];
        if (watched->moves.since && tg_process_exists(*watched->entry.owner))
            add_thread(watched, now, &state);
    }
    put_main_thread_first(control, &state);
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
