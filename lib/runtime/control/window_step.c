#include "runtime/control/window_step.h"

#include "core/array.h"
#include "core/clock.h"

enum {
    /* A reader keeps off this many of the oldest changes, since the writer may be replacing them. */
    UNSAFE_CHANGES = 64
};

static uint64_t window_step_of(int32_t window, int64_t step)
{
    return (uint64_t)(window + 1) << TG_WINDOW_STEP_STEP_BITS | (uint64_t)(step + 1);
}

int64_t tg_publish_window_step(struct tg_control *control)
{
    struct tg_window_state *state = &control->windows;
    struct tg_window_step_change change = {.time = tg_now()};
    if (tg_window_is_open(state) && !tg_window_is_cut(state) && tg_keeps_events(control))
        change.window_step = window_step_of(state->open.window, state->step);
    if (change.window_step != state->window_step) {
        state->changes[state->change_count % TG_HISTORY] = change;
        state->change_count++;
        state->window_step = change.window_step;
    }
    return change.time;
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
    bool in_open_window = tg_window_is_open(state) && time >= state->open.begin && tg_keeps_events(control);
    return in_open_window ? window_step_of(state->open.window, TG_NONE) : 0;
}
