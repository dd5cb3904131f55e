#include "record/windows.h"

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

static void start_collector(const struct tg_slot *slot)
{
    if (collector && slot->recorded && !slot->failed)
        collector->start();
}

/* Tells every thread of the rank the window and step that now apply. */
static int64_t publish(struct tg_slot *slot)
{
    struct tg_window_state *state = &slot->windows;
    struct tg_move move = {.time = tg_now()};
    if (is_open(state) && slot->recorded && !slot->failed)
        move.position =
            (uint64_t)(state->open.window + 1) << TG_POSITION_STEP_BITS | (uint64_t)(state->step + 1);
    if (move.position != state->position) {
        state->moves[state->move_count % TG_HISTORY] = move;
        state->move_count++;
        state->position = move.position;
    }
    return move.time;
}

static void open_window(struct tg_slot *slot, int64_t first_step)
{
    struct tg_window_state *state = &slot->windows;
    start_collector(slot);
    state->open = (struct tg_window_note){.rank = slot->launch.rank,
                                          .window = (int32_t)state->closed_count,
                                          .first_step = first_step,
                                          .last_step = first_step};
    state->open.begin = publish(slot);
}

static void close_window(struct tg_slot *slot, enum tg_afterwards afterwards)
{
    struct tg_window_state *state = &slot->windows;
    if (!is_open(state))
        return;
    struct tg_window_note note = state->open;
    state->open.window = TG_NONE;
    note.end = publish(slot);
    if (collector)
        collector->deliver(afterwards);
    /* Only now, so that the agent finds the window's GPU work in the spool. */
    state->closed[state->closed_count % TG_HISTORY] = note;
    state->closed_count++;
    state->triggered = false;
    tg_slot_wake_agent(slot);
}

void tg_windows_initialise(struct tg_slot *slot)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&slot->windows.lock, &attributes);
    pthread_mutexattr_destroy(&attributes);

    slot->windows.step = TG_NONE;
    slot->windows.open.window = TG_NONE;
    /* To the program the whole run is one window. The agent cuts it into many. */
    if (slot->settings.capture == TG_CAPTURE_WHOLE_RUN)
        open_window(slot, TG_NONE);
}

static bool collector_is_wanted(const struct tg_slot *slot)
{
    /* Only the process that opens a window can start its collector in time. The others' run throughout. */
    const struct tg_window_state *state = &slot->windows;
    bool follows_steps =
        slot->settings.capture == TG_CAPTURE_SCHEDULE || slot->settings.capture == TG_CAPTURE_TRIGGER;
    bool opened_elsewhere = (follows_steps && state->driver && state->driver != getpid()) ||
                            (slot->settings.capture == TG_CAPTURE_TRIGGER && !slot->settings.step_range[0] &&
                             state->step == TG_NONE);
    return !slot->failed && (is_open(state) || state->warming_up || opened_elsewhere);
}

void tg_windows_set_collector(struct tg_slot *slot, const struct tg_collector *new_collector)
{
    collector = new_collector;
    if (collector && collector_is_wanted(slot))
        start_collector(slot);
}

bool tg_windows_ask_if_wanted(struct tg_slot *slot, bool *wanted)
{
    if (!try_lock(&slot->windows))
        return false;
    *wanted = collector_is_wanted(slot);
    unlock(&slot->windows);
    return true;
}

static bool become_driver(struct tg_window_state *state)
{
    pid_t self = getpid();
    if (state->driver == 0 || (state->driver != self && kill(state->driver, 0) != 0))
        state->driver = self;
    return state->driver == self;
}

static enum tg_step_role role_of(const struct tg_slot *slot, int64_t step)
{
    const struct tg_window_state *state = &slot->windows;
    if (slot->settings.capture == TG_CAPTURE_SCHEDULE)
        return tg_schedule_role(&slot->settings.schedule, step);
    if (!state->triggered)
        return TG_STEP_IDLE;
    int64_t first = is_open(state) ? state->open.first_step : step;
    return step - first + 1 >= slot->settings.schedule.active ? TG_STEP_LAST_ACTIVE : TG_STEP_ACTIVE;
}

static void close_after_last_step(struct tg_slot *slot)
{
    struct tg_window_state *state = &slot->windows;
    if (!is_open(state) || state->open.first_step == TG_NONE ||
        role_of(slot, state->step) != TG_STEP_LAST_ACTIVE)
        return;
    bool scheduled = slot->settings.capture == TG_CAPTURE_SCHEDULE;
    state->warming_up = scheduled && role_of(slot, state->step + 1) != TG_STEP_IDLE;
    bool was_last = scheduled && tg_schedule_has_ended(&slot->settings.schedule, state->step + 1);
    close_window(slot, state->warming_up ? TG_GO_ON : was_last ? TG_FINISH : TG_PAUSE);
}

static void enter_step(struct tg_slot *slot)
{
    struct tg_window_state *state = &slot->windows;
    bool follows_steps =
        slot->settings.capture == TG_CAPTURE_SCHEDULE || slot->settings.capture == TG_CAPTURE_TRIGGER;
    enum tg_step_role role = follows_steps ? role_of(slot, state->step) : TG_STEP_IDLE;
    state->warming_up = role == TG_STEP_WARMUP;
    if (state->warming_up)
        start_collector(slot);
    if (role >= TG_STEP_ACTIVE && !is_open(state))
        open_window(slot, state->step);
    if (is_open(state) && state->open.first_step != TG_NONE)
        state->open.last_step = state->step;
    publish(slot);
}

int64_t tg_windows_begin_step(struct tg_slot *slot)
{
    struct tg_window_state *state = &slot->windows;
    int saved_errno = errno;
    int64_t step = TG_NONE;
    lock(state);
    if (become_driver(state)) {
        close_after_last_step(slot);
        step = state->step = state->step == TG_NONE ? slot->settings.first_step : state->step + 1;
        enter_step(slot);
    }
    unlock(state);
    errno = saved_errno;
    return step;
}

void tg_windows_end_step(struct tg_slot *slot, int64_t step)
{
    lock(&slot->windows);
    if (step == slot->windows.step)
        close_after_last_step(slot);
    unlock(&slot->windows);
}

void tg_windows_start_capture(struct tg_slot *slot)
{
    lock(&slot->windows);
    if (slot->settings.capture == TG_CAPTURE_API && !is_open(&slot->windows))
        open_window(slot, TG_NONE);
    unlock(&slot->windows);
}

void tg_windows_stop_capture(struct tg_slot *slot)
{
    lock(&slot->windows);
    if (slot->settings.capture == TG_CAPTURE_API)
        close_window(slot, TG_PAUSE);
    unlock(&slot->windows);
}

void tg_windows_follow_trigger(struct tg_slot *slot)
{
    struct tg_window_state *state = &slot->windows;
    /* Never waits: the holder may be waiting for its GPU. */
    if (!state->triggered || slot->settings.step_range[0] || !try_lock(state))
        return;
    if (!is_open(state) && state->step == TG_NONE)
        open_window(slot, TG_NONE);
    else if (state->open.first_step == TG_NONE &&
             tg_now() - state->open.begin >= slot->settings.window_length)
        close_window(slot, TG_PAUSE);
    unlock(state);
}

void tg_windows_deliver(struct tg_slot *slot)
{
    lock(&slot->windows);
    if (collector)
        collector->deliver(TG_GO_ON);
    unlock(&slot->windows);
}

void tg_windows_stop(struct tg_slot *slot)
{
    int64_t now = tg_now();
    lock(&slot->windows);
    if (slot->settings.capture != TG_CAPTURE_WHOLE_RUN)
        close_window(slot, TG_PAUSE);
    else if (collector)
        collector->deliver(TG_GO_ON);
    slot->windows.stopped_at = now;
    unlock(&slot->windows);
    tg_slot_wake_agent(slot);
}

uint64_t tg_windows_position_at(const struct tg_slot *slot, int64_t time)
{
    const struct tg_window_state *state = &slot->windows;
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
        return state->moves[(low - 1) % TG_HISTORY].position;
    /* Older than the history: the step is forgotten, but a window that was open throughout still holds it. */
    bool in_open_window = is_open(state) && time >= state->open.begin;
    return in_open_window ? state->position >> TG_POSITION_STEP_BITS << TG_POSITION_STEP_BITS : 0;
}
