#include "runtime/control/windows.h"

#include <assert.h>
#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "core/array.h"
#include "core/clock.h"
#include "core/model.h"
#include "runtime/control/window_lock.h"

enum {
    /* A reader keeps off this many of the oldest changes, since the writer may be replacing them. */
    UNSAFE_CHANGES = 64
};

static bool is_open(const struct tg_window_state *state)
{
    return state->open.window != TG_NONE;
}

/* A cut window is still open, but takes no new events. */
static bool is_cut(const struct tg_window_state *state)
{
    return is_open(state) && state->open.end != 0;
}

/* A window that the API or a timed trigger has opened has no steps of its own. */
static bool is_open_by_steps(const struct tg_window_state *state)
{
    return is_open(state) && state->open.first_step != TG_NONE;
}

static bool is_active(enum tg_step_action action)
{
    return action == TG_STEP_ACTIVE || action == TG_STEP_LAST_ACTIVE;
}

static uint64_t window_step_of(int32_t window, int64_t step)
{
    return (uint64_t)(window + 1) << TG_WINDOW_STEP_STEP_BITS | (uint64_t)(step + 1);
}

static void start_sources(const struct tg_control *control)
{
    if (tg_keeps_events(control))
        tg_sources_start();
}

/* Tells every thread of the rank which window and step apply from now on. Returns the time of the change. */
static int64_t publish(struct tg_control *control)
{
    struct tg_window_state *state = &control->windows;
    struct tg_window_step_change change = {.time = tg_now()};
    if (is_open(state) && !is_cut(state) && tg_keeps_events(control))
        change.window_step = window_step_of(state->open.window, state->step);
    if (change.window_step != state->window_step) {
        state->changes[state->change_count % TG_HISTORY] = change;
        state->change_count++;
        state->window_step = change.window_step;
    }
    return change.time;
}

static void open_window(struct tg_control *control, int64_t first_step)
{
    struct tg_window_state *state = &control->windows;
    assert(!is_open(state));
    if (!tg_is_monitored(control))
        start_sources(control);
    state->open = (struct tg_window_note){.rank = control->launch.rank,
                                          .window = (int32_t)state->closed_count,
                                          .begin = INT64_MAX,
                                          .first_step = first_step,
                                          .last_step = first_step};
    state->open.begin = publish(control);
    tg_control_announce_window(control);
}

static void cut_window(struct tg_control *control, enum tg_afterwards afterwards)
{
    struct tg_window_state *state = &control->windows;
    if (!is_open(state) || is_cut(state))
        return;
    /* The window must count as cut before publish() can give the time of the cut. */
    state->open.end = INT64_MAX;
    state->open.end = publish(control);
    tg_sources_deliver(afterwards);
}

static void close_window(struct tg_control *control, enum tg_afterwards afterwards)
{
    struct tg_window_state *state = &control->windows;
    if (!is_open(state))
        return;
    cut_window(control, afterwards);
    /* The agent learns of the window only after the sources have delivered, so it finds all the window's
     * events, or waits for them (late_sources.h). */
    state->closed[state->closed_count % TG_HISTORY] = state->open;
    state->open.window = TG_NONE;
    state->closed_count++;
    state->triggered_length = 0;
    state->triggered = false;
    tg_control_wake_agent(control);
}

void tg_windows_initialise(struct tg_control *control)
{
    tg_window_lock_initialise(control);
    control->windows.step = TG_NONE;
    control->windows.open.window = TG_NONE;
    /* To the program, the whole run is one window. The agent cuts it into many. */
    if (control->capture.is_continuous)
        open_window(control, TG_NONE);
}

void tg_windows_number_from(struct tg_control *control, int64_t window)
{
    struct tg_window_state *state = &control->windows;
    state->closed_count = state->first_window = window;
    if (is_open(state)) {
        state->open.window = (int32_t)window;
        publish(control);
    }
}

/* Only the process that opens a window can start its sources in time, so those of the others always run. */
static bool another_process_opens_windows(const struct tg_control *control)
{
    const struct tg_window_state *state = &control->windows;
    const struct tg_capture_plan *plan = &control->capture;
    bool another_is_stepping = state->stepping_process != 0 && state->stepping_process != getpid();
    bool agent_opens_them = plan->follows_trigger && plan->times_triggers && state->step == TG_NONE;
    return (plan->selects_steps && another_is_stepping) || agent_opens_them;
}

static bool sources_are_wanted(const struct tg_control *control)
{
    const struct tg_window_state *state = &control->windows;
    if (control->shared.failed)
        return false;
    if (tg_is_monitored(control))
        return state->warming_up;
    return is_open(state) || state->warming_up || another_process_opens_windows(control);
}

void tg_windows_add_source(struct tg_control *control, const struct tg_collector *collector)
{
    if (tg_sources_register(collector) && sources_are_wanted(control) && tg_keeps_events(control))
        collector->start();
}

bool tg_windows_ask_if_wanted(struct tg_control *control, bool *wanted)
{
    if (!tg_window_try_lock(&control->windows))
        return false;
    *wanted = sources_are_wanted(control);
    tg_window_unlock(&control->windows);
    return true;
}

static bool claim_steps(struct tg_window_state *state)
{
    pid_t self = getpid();
    if (state->stepping_process == 0 ||
        (state->stepping_process != self && kill(state->stepping_process, 0) != 0))
        state->stepping_process = self;
    return state->stepping_process == self;
}

static enum tg_step_action requested_action(const struct tg_window_state *state, int64_t step)
{
    enum tg_step_action action = TG_STEP_IDLE;
    for (int64_t i = 0; i < TG_MIN(state->request_count, TG_MAX_REQUESTS); i++) {
        struct tg_interval steps = state->requests[i];
        if (step >= steps.first && step < steps.end)
            return step == steps.end - 1 ? TG_STEP_LAST_ACTIVE : TG_STEP_ACTIVE;
        action = step == steps.first - 1 ? TG_STEP_WARMUP : action;
    }
    return action;
}

static enum tg_step_action configured_action(const struct tg_control *control, int64_t step)
{
    const struct tg_window_state *state = &control->windows;
    if (control->capture.follows_schedule)
        return tg_schedule_action(&control->settings.schedule, step);
    if (!state->triggered)
        return TG_STEP_IDLE;
    int64_t first = is_open(state) ? state->open.first_step : step;
    return step - first + 1 >= control->settings.schedule.active ? TG_STEP_LAST_ACTIVE : TG_STEP_ACTIVE;
}

/* Where the settings and a request both select a step, their windows become one. */
static enum tg_step_action action_of(const struct tg_control *control, int64_t step)
{
    static const enum tg_step_action strongest_first[] = {TG_STEP_ACTIVE, TG_STEP_LAST_ACTIVE,
                                                          TG_STEP_WARMUP};
    enum tg_step_action configured = configured_action(control, step);
    enum tg_step_action requested = requested_action(&control->windows, step);
    for (size_t i = 0; i < TG_COUNT(strongest_first); i++)
        if (configured == strongest_first[i] || requested == strongest_first[i])
            return strongest_first[i];
    return TG_STEP_IDLE;
}

static bool closes_with_step(const struct tg_control *control)
{
    const struct tg_window_state *state = &control->windows;
    return is_open_by_steps(state) && action_of(control, state->step) == TG_STEP_LAST_ACTIVE;
}

static bool no_window_follows(const struct tg_control *control, int64_t step)
{
    return control->capture.follows_schedule && tg_schedule_has_ended(&control->settings.schedule, step) &&
           tg_windows_end_of_requests(control) <= step;
}

static void cut_after_last_step(struct tg_control *control)
{
    struct tg_window_state *state = &control->windows;
    int64_t next = state->step + 1;
    /* A trigger ends with its window, so it says nothing of the next step. */
    enum tg_step_action action =
        control->capture.follows_schedule ? action_of(control, next) : requested_action(state, next);
    state->warming_up = action != TG_STEP_IDLE;
    if (state->warming_up)
        cut_window(control, TG_GO_ON);
    else
        cut_window(control, no_window_follows(control, next) ? TG_FINISH : TG_PAUSE);
}

/* Switches a monitored rank's sources for a step of this kind. */
static void switch_gpu(struct tg_control *control, enum tg_step_action action)
{
    struct tg_window_state *state = &control->windows;
    if (action != TG_STEP_IDLE) {
        state->warming_up = true;
        start_sources(control);
    }
    state->gpu_is_requested = is_active(action);
    if (action == TG_STEP_IDLE && state->warming_up) {
        tg_sources_deliver(TG_PAUSE);
        state->warming_up = false;
    }
}

static void close_after_last_step(struct tg_control *control)
{
    if (!closes_with_step(control))
        return;
    cut_after_last_step(control);
    close_window(control, TG_PAUSE);
}

static void enter_monitored_step(struct tg_control *control)
{
    switch_gpu(control, requested_action(&control->windows, control->windows.step));
    publish(control);
    /* The agent sleeps long, and must read when each step began before the history forgets that. */
    if (control->windows.change_count % (TG_HISTORY / 8) == 0)
        tg_control_wake_agent(control);
}

static void leave_monitored_step(struct tg_control *control)
{
    if (requested_action(&control->windows, control->windows.step + 1) == TG_STEP_IDLE)
        switch_gpu(control, TG_STEP_IDLE);
}

static void enter_step(struct tg_control *control)
{
    struct tg_window_state *state = &control->windows;
    enum tg_step_action action =
        control->capture.selects_steps ? action_of(control, state->step) : TG_STEP_IDLE;
    /* The program may open a window at any moment of such a step, so the sources must be ready. */
    if (is_active(action) && !control->capture.steps_open_windows)
        action = TG_STEP_WARMUP;
    state->warming_up = action == TG_STEP_WARMUP;
    if (state->warming_up)
        start_sources(control);
    if (is_active(action) && !is_open(state))
        open_window(control, state->step);
    if (is_open_by_steps(state))
        state->open.last_step = state->step;
    publish(control);
}

static int64_t next_step(const struct tg_control *control)
{
    return control->windows.step == TG_NONE ? control->settings.first_step : control->windows.step + 1;
}

int64_t tg_windows_begin_step(struct tg_control *control)
{
    struct tg_window_state *state = &control->windows;
    int saved_errno = errno;
    int64_t step = TG_NONE;
    if (!tg_window_lock(control))
        return TG_NONE;
    if (claim_steps(state)) {
        close_after_last_step(control);
        step = state->step = next_step(control);
        if (tg_is_monitored(control))
            enter_monitored_step(control);
        else
            enter_step(control);
    }
    tg_window_unlock(state);
    errno = saved_errno;
    return step;
}

void tg_windows_end_step(struct tg_control *control, int64_t step)
{
    if (!tg_window_lock(control))
        return;
    if (step == control->windows.step && tg_is_monitored(control))
        leave_monitored_step(control);
    else if (step == control->windows.step)
        close_after_last_step(control);
    tg_window_unlock(&control->windows);
}

static bool api_may_open_window(const struct tg_control *control)
{
    int64_t step = control->windows.step;
    if (control->capture.api_opens_any_time)
        return true;
    return control->capture.api_opens_windows && step != TG_NONE && is_active(action_of(control, step));
}

void tg_windows_start_capture(struct tg_control *control)
{
    if (!tg_window_lock(control))
        return;
    if (api_may_open_window(control) && !is_open(&control->windows))
        open_window(control, TG_NONE);
    tg_window_unlock(&control->windows);
}

void tg_windows_stop_capture(struct tg_control *control)
{
    if (!tg_window_lock(control))
        return;
    if (control->capture.api_opens_windows)
        close_window(control, control->windows.warming_up ? TG_GO_ON : TG_PAUSE);
    tg_window_unlock(&control->windows);
}

void tg_windows_rewind(struct tg_control *control)
{
    if (!tg_window_lock(control))
        return;
    control->windows.step = TG_NONE;
    control->windows.stepping_process = 0;
    control->windows.request_count = 0;
    tg_window_unlock(&control->windows);
}

int64_t tg_windows_choose_step(struct tg_control *control, int64_t first, int64_t count)
{
    int64_t chosen = TG_NONE;
    if (!control->capture.selects_steps || !tg_window_lock(control))
        return first;
    for (int64_t step = first; step < first + count; step++) {
        enum tg_step_action action = action_of(control, step);
        if (is_active(action) || (action == TG_STEP_WARMUP && chosen == TG_NONE))
            chosen = step;
        if (is_active(action))
            break;
    }
    tg_window_unlock(&control->windows);
    return chosen == TG_NONE ? first : chosen;
}

void tg_windows_skip_step(struct tg_control *control)
{
    /* With a step range, the caller's steps are not the ones that count. */
    if (control->settings.step_range[0] || !tg_window_lock(control))
        return;
    control->windows.step = next_step(control);
    tg_window_unlock(&control->windows);
}

struct tg_outlook tg_windows_outlook(struct tg_control *control)
{
    struct tg_window_state *state = &control->windows;
    if (!tg_window_lock(control))
        return (struct tg_outlook){.step = state->step,
                                   .closed_windows = state->closed_count - state->first_window};
    struct tg_outlook outlook = {
        .step = state->step,
        .closed_windows = state->closed_count - state->first_window,
        .is_open = is_open(state),
        .closes_with_step = closes_with_step(control),
        .next_step_is_active =
            control->capture.steps_open_windows && is_active(action_of(control, next_step(control))),
    };
    tg_window_unlock(state);
    return outlook;
}

uint64_t tg_windows_cut(struct tg_control *control, bool pausing)
{
    struct tg_window_state *state = &control->windows;
    if (!tg_window_lock(control))
        return 0;
    uint64_t window_step = state->window_step;
    if (pausing) {
        state->warming_up = false;
        state->gpu_is_requested = false;
    }
    if (!pausing && closes_with_step(control))
        cut_after_last_step(control);
    else
        cut_window(control, state->warming_up ? TG_GO_ON : TG_PAUSE);
    tg_window_unlock(state);
    return window_step;
}

void tg_windows_close_cut(struct tg_control *control, bool without_last_step)
{
    struct tg_window_state *state = &control->windows;
    if (!tg_window_lock(control))
        return;
    if (is_cut(state)) {
        if (without_last_step && is_open_by_steps(state)) {
            state->open.last_step--;
            if (state->open.last_step < state->open.first_step)
                state->open.window = TG_NONE;
        }
        close_window(control, TG_PAUSE);
    }
    tg_window_unlock(state);
}

void tg_windows_resume(struct tg_control *control)
{
    struct tg_window_state *state = &control->windows;
    if (!tg_window_lock(control))
        return;
    if (!is_open(state) || is_cut(state)) {
        state->open.window = TG_NONE;
        open_window(control, TG_NONE);
    }
    tg_window_unlock(state);
}

static int64_t length_of_trigger(const struct tg_control *control)
{
    int64_t length = control->windows.triggered_length;
    return length ? length : control->settings.window_length;
}

static bool timed_window_is_over(const struct tg_control *control)
{
    const struct tg_window_state *state = &control->windows;
    return state->open.first_step == TG_NONE && tg_now() - state->open.begin >= length_of_trigger(control);
}

/* From the first step on, only requests switch the sources, so that step ends the trigger. */
static void follow_monitored_trigger(struct tg_control *control)
{
    struct tg_window_state *state = &control->windows;
    uint32_t now = (uint32_t)(tg_now() / TG_MILLISECOND);
    if (state->step == TG_NONE) {
        if (!state->gpu_is_requested)
            state->gpu_requested_at = now;
        bool lasts = (now - state->gpu_requested_at) * TG_MILLISECOND < length_of_trigger(control);
        switch_gpu(control, lasts ? TG_STEP_ACTIVE : TG_STEP_IDLE);
        if (lasts)
            return;
    }
    state->triggered_length = 0;
    state->triggered = false;
}

void tg_windows_follow_trigger(struct tg_control *control)
{
    struct tg_window_state *state = &control->windows;
    /* The agent never waits for the lock, because its holder may be waiting for a GPU. */
    if (!state->triggered || !(control->capture.times_triggers || tg_is_monitored(control)) ||
        !tg_window_try_lock(state))
        return;
    if (tg_is_monitored(control))
        follow_monitored_trigger(control);
    else if (!is_open(state) && state->step == TG_NONE)
        open_window(control, TG_NONE);
    else if (timed_window_is_over(control))
        close_window(control, TG_PAUSE);
    tg_window_unlock(state);
}

int64_t tg_windows_end_of_requests(const struct tg_control *control)
{
    const struct tg_window_state *state = &control->windows;
    return state->request_count > 0 ? state->requests[(state->request_count - 1) % TG_MAX_REQUESTS].end : 0;
}

bool tg_windows_request(struct tg_control *control, struct tg_interval *steps)
{
    struct tg_window_state *state = &control->windows;
    if (!tg_window_try_lock(state))
        return false;
    struct tg_interval *entry = &state->requests[state->request_count % TG_MAX_REQUESTS];
    if (state->request_count >= TG_MAX_REQUESTS && entry->end > state->step) {
        *steps = (struct tg_interval){0};
    } else {
        /* A rank that hears of the request too late still gets a window, so that later windows have the same
         * numbers on all ranks. */
        steps->first = TG_MAX(steps->first, next_step(control));
        steps->end = TG_MAX(steps->end, steps->first + 1);
        *entry = *steps;
        state->request_count++;
    }
    tg_window_unlock(state);
    return true;
}

void tg_windows_deliver(struct tg_control *control)
{
    if (!tg_window_lock(control))
        return;
    tg_sources_deliver(TG_GO_ON);
    tg_window_unlock(&control->windows);
    tg_sources_await();
}

void tg_windows_stop(struct tg_control *control)
{
    int64_t now = tg_now();
    if (!tg_window_lock(control))
        return;
    if (!control->capture.is_continuous)
        close_window(control, TG_PAUSE);
    else
        tg_sources_deliver(TG_GO_ON);
    tg_sources_await();
    control->windows.stopped_at = now;
    tg_window_unlock(&control->windows);
    tg_control_wake_agent(control);
}

uint64_t tg_windows_window_step_at(const struct tg_control *control, int64_t time)
{
    const struct tg_window_state *state = &control->windows;
    int64_t after = state->change_count, oldest = TG_MAX(after - TG_HISTORY + UNSAFE_CHANGES, 0),
            low = oldest;
    /* Most times lie in the present step, and a search would miss the cache at each probe. */
    if (after > 0 && state->changes[(after - 1) % TG_HISTORY].time <= time)
        low = after;
    while (low < after) {
        int64_t middle = low + (after - low) / 2;
        if (state->changes[middle % TG_HISTORY].time <= time)
            low = middle + 1;
        else
            after = middle;
    }
    if (low > oldest)
        return state->changes[(low - 1) % TG_HISTORY].window_step;
    /* Nothing has been forgotten yet, so the time lies before the first window. That one may be opening on
     * another thread, and have no beginning yet. */
    if (oldest == 0)
        return 0;
    /* The time is older than the history. Its step is forgotten, but it may lie in the window that is still
     * open. */
    bool in_open_window = is_open(state) && time >= state->open.begin && tg_keeps_events(control);
    return in_open_window ? window_step_of(state->open.window, TG_NONE) : 0;
}

uint64_t tg_windows_gpu_window_step_at(const struct tg_control *control, int64_t time)
{
    uint64_t window_step = tg_windows_window_step_at(control, time);
    int64_t step = tg_step_of(window_step);
    bool is_kept =
        !tg_is_monitored(control) || step == TG_NONE || is_active(requested_action(&control->windows, step));
    return is_kept ? window_step : 0;
}
