#include "runtime/control/windows.h"

#include <assert.h>
#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "core/array.h"
#include "core/clock.h"
#include "core/model.h"
#include "runtime/control/monitored_gpu.h"
#include "runtime/control/step_requests.h"
#include "runtime/control/window_lock.h"

/* A window that the API or a timed trigger has opened has no steps of its own. */
static bool is_open_by_steps(const struct tg_window_state *state)
{
    return tg_window_is_open(state) && state->open.first_step != TG_NONE;
}

static void open_window(struct tg_control *control, int64_t first_step)
{
    struct tg_window_state *state = &control->windows;
    assert(!tg_window_is_open(state));
    if (!tg_is_monitored(control))
        tg_windows_start_sources(control);
    state->open = (struct tg_window_note){.rank = control->launch.rank,
                                          .window = (int32_t)state->closed_count,
                                          .begin = INT64_MAX,
                                          .first_step = first_step,
                                          .last_step = first_step};
    state->open.begin = tg_publish_window_step(control);
    tg_control_announce_window(control);
}

static void cut_window(struct tg_control *control, enum tg_afterwards afterwards)
{
    struct tg_window_state *state = &control->windows;
    if (!tg_window_is_open(state) || tg_window_is_cut(state))
        return;
    /* The window must count as cut before the change is published. */
    state->open.end = INT64_MAX;
    state->open.end = tg_publish_window_step(control);
    tg_sources_deliver(afterwards);
}

static void close_window(struct tg_control *control, enum tg_afterwards afterwards)
{
    struct tg_window_state *state = &control->windows;
    if (!tg_window_is_open(state))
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
    if (tg_window_is_open(state)) {
        state->open.window = (int32_t)window;
        tg_publish_window_step(control);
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
    return tg_window_is_open(state) || state->warming_up || another_process_opens_windows(control);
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

static enum tg_step_action configured_action(const struct tg_control *control, int64_t step)
{
    const struct tg_window_state *state = &control->windows;
    if (control->capture.follows_schedule)
        return tg_schedule_action(&control->settings.schedule, step);
    if (!state->triggered)
        return TG_STEP_IDLE;
    int64_t first = tg_window_is_open(state) ? state->open.first_step : step;
    return step - first + 1 >= control->settings.schedule.active ? TG_STEP_LAST_ACTIVE : TG_STEP_ACTIVE;
}

/* Where the settings and a request both select a step, their windows become one. */
static enum tg_step_action action_of(const struct tg_control *control, int64_t step)
{
    static const enum tg_step_action strongest_first[] = {TG_STEP_ACTIVE, TG_STEP_LAST_ACTIVE,
                                                          TG_STEP_WARMUP};
    enum tg_step_action configured = configured_action(control, step);
    enum tg_step_action requested = tg_requested_action(&control->windows, step);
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
        control->capture.follows_schedule ? action_of(control, next) : tg_requested_action(state, next);
    state->warming_up = action != TG_STEP_IDLE;
    if (state->warming_up)
        cut_window(control, TG_GO_ON);
    else
        cut_window(control, no_window_follows(control, next) ? TG_FINISH : TG_PAUSE);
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
    tg_monitored_gpu_begin_step(control);
    tg_publish_window_step(control);
    /* The agent sleeps long, and must read when each step began before the history forgets that. */
    if (control->windows.change_count % (TG_HISTORY / 8) == 0)
        tg_control_wake_agent(control);
}

static void enter_step(struct tg_control *control)
{
    struct tg_window_state *state = &control->windows;
    enum tg_step_action action =
        control->capture.selects_steps ? action_of(control, state->step) : TG_STEP_IDLE;
    /* The program may open a window at any moment of such a step, so the sources must be ready. */
    if (tg_step_is_active(action) && !control->capture.steps_open_windows)
        action = TG_STEP_WARMUP;
    state->warming_up = action == TG_STEP_WARMUP;
    if (state->warming_up)
        tg_windows_start_sources(control);
    if (tg_step_is_active(action) && !tg_window_is_open(state))
        open_window(control, state->step);
    if (is_open_by_steps(state))
        state->open.last_step = state->step;
    tg_publish_window_step(control);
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
        step = state->step = tg_next_step(control);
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
        tg_monitored_gpu_end_step(control);
    else if (step == control->windows.step)
        close_after_last_step(control);
    tg_window_unlock(&control->windows);
}

static bool api_may_open_window(const struct tg_control *control)
{
    int64_t step = control->windows.step;
    if (control->capture.api_opens_any_time)
        return true;
    return control->capture.api_opens_windows && step != TG_NONE &&
           tg_step_is_active(action_of(control, step));
}

void tg_windows_start_capture(struct tg_control *control)
{
    if (!tg_window_lock(control))
        return;
    if (api_may_open_window(control) && !tg_window_is_open(&control->windows))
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
        if (tg_step_is_active(action) || (action == TG_STEP_WARMUP && chosen == TG_NONE))
            chosen = step;
        if (tg_step_is_active(action))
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
    control->windows.step = tg_next_step(control);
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
        .is_open = tg_window_is_open(state),
        .closes_with_step = closes_with_step(control),
        .next_step_is_active = control->capture.steps_open_windows &&
                               tg_step_is_active(action_of(control, tg_next_step(control))),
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
    if (tg_window_is_cut(state)) {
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
    if (!tg_window_is_open(state) || tg_window_is_cut(state)) {
        state->open.window = TG_NONE;
        open_window(control, TG_NONE);
    }
    tg_window_unlock(state);
}

static bool timed_window_is_over(const struct tg_control *control)
{
    const struct tg_window_state *state = &control->windows;
    return state->open.first_step == TG_NONE && tg_now() - state->open.begin >= tg_length_of_trigger(control);
}

void tg_windows_follow_trigger(struct tg_control *control)
{
    struct tg_window_state *state = &control->windows;
    /* The agent never waits for the lock, because its holder may be waiting for a GPU. */
    if (!state->triggered || !(control->capture.times_triggers || tg_is_monitored(control)) ||
        !tg_window_try_lock(state))
        return;
    if (tg_is_monitored(control))
        tg_monitored_gpu_follow_trigger(control);
    else if (!tg_window_is_open(state) && state->step == TG_NONE)
        open_window(control, TG_NONE);
    else if (timed_window_is_over(control))
        close_window(control, TG_PAUSE);
    tg_window_unlock(state);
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
