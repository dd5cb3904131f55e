#include "runtime/control/windows.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/model.h"

static const struct tg_collector *_Atomic collector;

static void lock(struct tg_window_state *state)
{
    if (pthread_mutex_lock(&state->lock) == EOWNERDEAD)
        pthread_mutex_consistent(&state->lock);
}

static bool try_lock(struct tg_window_state *state)
{
    int result = pthread_mutex_trylock(&state->lock);
    return result == 0 || (result == EOWNERDEAD && pthread_mutex_consistent(&state->lock) == 0);
}

static void unlock(struct tg_window_state *state)
{
    pthread_mutex_unlock(&state->lock);
}

static bool is_open(const struct tg_window_state *state)
{
    return state->open.window != TG_NONE;
}

static void start_collector(const struct tg_control *control)
{
    if (collector && control->recorded && !control->failed)
        collector->start();
}

/* Tells every thread of the rank the window and step that now apply. */
static int64_t publish(struct tg_control *control)
{
    struct tg_window_state *state = &control->windows;
    struct tg_move move = {.time = tg_now()};
    if (is_open(state) && !state->open.end && control->recorded && !control->failed)
        move.window_step =
            (uint64_t)(state->open.window + 1) << TG_WINDOW_STEP_STEP_BITS | (uint64_t)(state->step + 1);
    if (move.window_step != state->window_step) {
        state->moves[state->move_count % TG_HISTORY] = move;
        state->move_count++;
        state->window_step = move.window_step;
    }
    return move.time;
}

static void open_window(struct tg_control *control, int64_t first_step)
{
    struct tg_window_state *state = &control->windows;
    start_collector(control);
    state->open = (struct tg_window_note){.rank = control->launch.rank,
                                          .window = (int32_t)state->closed_count,
                                          .first_step = first_step,
                                          .last_step = first_step};
    state->open.begin = publish(control);
}

static void cut_window(struct tg_control *control, enum tg_afterwards afterwards)
{
    struct tg_window_state *state = &control->windows;
    if (!is_open(state) || state->open.end)
        return;
    state->open.end = INT64_MAX;
    state->open.end = publish(control);
    if (collector)
        collector->deliver(afterwards);
}

static void close_window(struct tg_control *control, enum tg_afterwards afterwards)
{
    struct tg_window_state *state = &control->windows;
    if (!is_open(state))
        return;
    cut_window(control, afterwards);
    /* Only now, so that the agent finds the window's GPU work in the spool. */
    state->closed[state->closed_count % TG_HISTORY] = state->open;
    state->open.window = TG_NONE;
    state->closed_count++;
    state->triggered_length = 0;
    state->triggered = false;
    tg_control_wake_agent(control);
}

void tg_windows_initialise(struct tg_control *control)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&control->windows.lock, &attributes);
    pthread_mutexattr_destroy(&attributes);

    control->windows.step = TG_NONE;
    control->windows.open.window = TG_NONE;
    /* To the program the whole run is one window. The agent cuts it into many. */
    if (control->settings.capture == TG_CAPTURE_WHOLE_RUN)
        open_window(control, TG_NONE);
}

static bool collector_is_wanted(const struct tg_control *control)
{
    /* Only the process that opens a window can start its collector in time. The others' run throughout. */
    const struct tg_window_state *state = &control->windows;
    bool follows_steps =
        control->settings.capture == TG_CAPTURE_SCHEDULE || control->settings.capture == TG_CAPTURE_TRIGGER;
    bool opened_elsewhere = (follows_steps && state->driver && state->driver != getpid()) ||
                            (control->settings.capture == TG_CAPTURE_TRIGGER &&
                             !control->settings.step_range[0] && state->step == TG_NONE);
    return !control->failed && (is_open(state) || state->warming_up || opened_elsewhere);
}

void tg_windows_set_collector(struct tg_control *control, const struct tg_collector *new_collector)
{
    collector = new_collector;
    if (collector && collector_is_wanted(control))
        start_collector(control);
}

bool tg_windows_ask_if_wanted(struct tg_control *control, bool *wanted)
{
    if (!try_lock(&control->windows))
        return false;
    *wanted = collector_is_wanted(control);
    unlock(&control->windows);
    return true;
}

static bool become_driver(struct tg_window_state *state)
{
    pid_t self = getpid();
    if (state->driver == 0 || (state->driver != self && kill(state->driver, 0) != 0))
        state->driver = self;
    return state->driver == self;
}

static enum tg_step_role ordered_role(const struct tg_window_state *state, int64_t step)
{
    enum tg_step_role role = TG_STEP_IDLE;
    for (int64_t i = 0; i < TG_MIN(state->order_count, TG_MAX_ORDERS); i++) {
        struct tg_interval steps = state->orders[i];
        if (step >= steps.first && step < steps.end)
            return step == steps.end - 1 ? TG_STEP_LAST_ACTIVE : TG_STEP_ACTIVE;
        role = step == steps.first - 1 ? TG_STEP_WARMUP : role;
    }
    return role;
}

static enum tg_step_role configured_role(const struct tg_control *control, int64_t step)
{
    const struct tg_window_state *state = &control->windows;
    if (control->settings.capture == TG_CAPTURE_SCHEDULE)
        return tg_schedule_role(&control->settings.schedule, step);
    if (!state->triggered)
        return TG_STEP_IDLE;
    int64_t first = is_open(state) ? state->open.first_step : step;
    return step - first + 1 >= control->settings.schedule.active ? TG_STEP_LAST_ACTIVE : TG_STEP_ACTIVE;
}

/* Windows that overlap become one. */
static enum tg_step_role role_of(const struct tg_control *control, int64_t step)
{
    enum tg_step_role configured = configured_role(control, step),
                      ordered = ordered_role(&control->windows, step);
    return configured == TG_STEP_ACTIVE || ordered == TG_STEP_ACTIVE ? TG_STEP_ACTIVE
                                                                     : TG_MAX(configured, ordered);
}

static bool closes_with_step(const struct tg_control *control)
{
    const struct tg_window_state *state = &control->windows;
    return is_open(state) && state->open.first_step != TG_NONE &&
           role_of(control, state->step) == TG_STEP_LAST_ACTIVE;
}

static void cut_after_last_step(struct tg_control *control)
{
    struct tg_window_state *state = &control->windows;
    bool scheduled = control->settings.capture == TG_CAPTURE_SCHEDULE;
    state->warming_up = (scheduled ? role_of(control, state->step + 1)
                                   : ordered_role(state, state->step + 1)) != TG_STEP_IDLE;
    bool was_last = scheduled && tg_schedule_has_ended(&control->settings.schedule, state->step + 1) &&
                    tg_windows_end_of_orders(control) <= state->step + 1;
    cut_window(control, state->warming_up ? TG_GO_ON : was_last ? TG_FINISH : TG_PAUSE);
}

static void close_after_last_step(struct tg_control *control)
{
    if (!closes_with_step(control))
        return;
    cut_after_last_step(control);
    close_window(control, TG_PAUSE);
}

static void enter_step(struct tg_control *control)
{
    struct tg_window_state *state = &control->windows;
    bool follows_steps =
        control->settings.capture == TG_CAPTURE_SCHEDULE || control->settings.capture == TG_CAPTURE_TRIGGER;
    enum tg_step_role role = follows_steps ? role_of(control, state->step) : TG_STEP_IDLE;
    if (control->settings.discrete)
        role = TG_MIN(role, TG_STEP_WARMUP);
    state->warming_up = role == TG_STEP_WARMUP;
    if (state->warming_up)
        start_collector(control);
    if (role >= TG_STEP_ACTIVE && !is_open(state))
        open_window(control, state->step);
    if (is_open(state) && state->open.first_step != TG_NONE)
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
    lock(state);
    if (become_driver(state)) {
        close_after_last_step(control);
        step = state->step = next_step(control);
        enter_step(control);
    }
    unlock(state);
    errno = saved_errno;
    return step;
}

void tg_windows_end_step(struct tg_control *control, int64_t step)
{
    lock(&control->windows);
    if (step == control->windows.step)
        close_after_last_step(control);
    unlock(&control->windows);
}

static bool may_capture(const struct tg_control *control)
{
    int64_t step = control->windows.step;
    return control->settings.capture == TG_CAPTURE_API ||
           (control->settings.discrete && step != TG_NONE && role_of(control, step) >= TG_STEP_ACTIVE);
}

void tg_windows_start_capture(struct tg_control *control)
{
    lock(&control->windows);
    if (may_capture(control) && !is_open(&control->windows))
        open_window(control, TG_NONE);
    unlock(&control->windows);
}

void tg_windows_stop_capture(struct tg_control *control)
{
    lock(&control->windows);
    if (control->settings.capture == TG_CAPTURE_API || control->settings.discrete)
        close_window(control, control->windows.warming_up ? TG_GO_ON : TG_PAUSE);
    unlock(&control->windows);
}

void tg_windows_rewind(struct tg_control *control)
{
    lock(&control->windows);
    control->windows.step = TG_NONE;
    control->windows.driver = 0;
    control->windows.order_count = 0;
    unlock(&control->windows);
}

struct tg_outlook tg_windows_outlook(struct tg_control *control)
{
    struct tg_window_state *state = &control->windows;
    lock(state);
    bool follows_steps = control->settings.capture != TG_CAPTURE_API && !control->settings.discrete;
    struct tg_outlook outlook = {
        .step = state->step,
        .closed_windows = state->closed_count - state->first_window,
        .is_open = is_open(state),
        .closes_with_step = closes_with_step(control),
        .next_step_is_active = follows_steps && role_of(control, next_step(control)) >= TG_STEP_ACTIVE,
    };
    unlock(state);
    return outlook;
}

uint64_t tg_windows_cut(struct tg_control *control, bool pausing)
{
    struct tg_window_state *state = &control->windows;
    lock(state);
    uint64_t window_step = state->window_step;
    state->warming_up &= !pausing;
    if (!pausing && closes_with_step(control))
        cut_after_last_step(control);
    else
        cut_window(control, state->warming_up ? TG_GO_ON : TG_PAUSE);
    unlock(state);
    return window_step;
}

void tg_windows_close_cut(struct tg_control *control, bool without_last_step)
{
    struct tg_window_state *state = &control->windows;
    lock(state);
    if (is_open(state) && state->open.end) {
        if (without_last_step && state->open.first_step != TG_NONE &&
            --state->open.last_step < state->open.first_step)
            state->open.window = TG_NONE;
        close_window(control, TG_PAUSE);
    }
    unlock(state);
}

void tg_windows_follow_trigger(struct tg_control *control)
{
    struct tg_window_state *state = &control->windows;
    /* Never waits: the holder may be waiting for its GPU. */
    if (!state->triggered || control->settings.step_range[0] || !try_lock(state))
        return;
    if (!is_open(state) && state->step == TG_NONE)
        open_window(control, TG_NONE);
    else if (state->open.first_step == TG_NONE &&
             tg_now() - state->open.begin >=
                 (state->triggered_length ? state->triggered_length : control->settings.window_length))
        close_window(control, TG_PAUSE);
    unlock(state);
}

int64_t tg_windows_end_of_orders(const struct tg_control *control)
{
    const struct tg_window_state *state = &control->windows;
    return state->order_count > 0 ? state->orders[(state->order_count - 1) % TG_MAX_ORDERS].end : 0;
}

bool tg_windows_order(struct tg_control *control, struct tg_interval *steps)
{
    struct tg_window_state *state = &control->windows;
    if (!try_lock(state))
        return false;
    struct tg_interval *place = &state->orders[state->order_count % TG_MAX_ORDERS];
    if (state->order_count >= TG_MAX_ORDERS && place->end > state->step) {
        *steps = (struct tg_interval){0};
    } else {
        /* A rank that hears too late still has a window, so that later ones have one number on all ranks. */
        steps->first = TG_MAX(steps->first, next_step(control));
        steps->end = TG_MAX(steps->end, steps->first + 1);
        *place = *steps;
        state->order_count++;
    }
    unlock(state);
    return true;
}

void tg_windows_deliver(struct tg_control *control)
{
    lock(&control->windows);
    if (collector)
        collector->deliver(TG_GO_ON);
    unlock(&control->windows);
}

void tg_windows_stop(struct tg_control *control)
{
    int64_t now = tg_now();
    lock(&control->windows);
    if (control->settings.capture != TG_CAPTURE_WHOLE_RUN)
        close_window(control, TG_PAUSE);
    else if (collector)
        collector->deliver(TG_GO_ON);
    control->windows.stopped_at = now;
    unlock(&control->windows);
    tg_control_wake_agent(control);
}

uint64_t tg_windows_window_step_at(const struct tg_control *control, int64_t time)
{
    const struct tg_window_state *state = &control->windows;
    /* The oldest entries are left alone, since the writer may be replacing them. */
    int64_t after = state->move_count, oldest = TG_MAX(after - TG_HISTORY + 64, 0), low = oldest;
    while (low < after) {
        int64_t middle = low + (after - low) / 2;
        if (state->moves[middle % TG_HISTORY].time <= time)
            low = middle + 1;
        else
            after = middle;
    }
    if (low > oldest)
        return state->moves[(low - 1) % TG_HISTORY].window_step;
    /* Older than the history: the step is forgotten, but a window that was open throughout still holds it. */
    bool in_open_window =
        is_open(state) && time >= state->open.begin && control->recorded && !control->failed;
    return in_open_window ? (uint64_t)(state->open.window + 1) << TG_WINDOW_STEP_STEP_BITS : 0;
}
