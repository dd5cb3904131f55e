/* The window and the step that apply to a rank's events, now and in the recent past. It also has what
 * windows.c and monitored_gpu.c share. */
#ifndef TG_RUNTIME_CONTROL_WINDOW_STEP_H
#define TG_RUNTIME_CONTROL_WINDOW_STEP_H

#include "core/model.h"
#include "runtime/control/control.h"
#include "runtime/control/sources.h"

/* A window_step holds the open window and the current step in one word, so that an event reads both with one
 * load. It is 0 while nothing is recorded.
 *
 *     | window + 1 (28 bits) | step + 1 (36 bits) | */
enum {
    TG_WINDOW_STEP_STEP_BITS = 36
};

static inline int32_t tg_window_of(uint64_t window_step)
{
    return (int32_t)(window_step >> TG_WINDOW_STEP_STEP_BITS) - 1;
}

static inline int64_t tg_step_of(uint64_t window_step)
{
    return (int64_t)(window_step & ((UINT64_C(1) << TG_WINDOW_STEP_STEP_BITS) - 1)) - 1;
}

static inline bool tg_window_is_open(const struct tg_window_state *state)
{
    return state->open.window != TG_NONE;
}

/* A cut window is still open, but takes no new events. */
static inline bool tg_window_is_cut(const struct tg_window_state *state)
{
    return tg_window_is_open(state) && state->open.end != 0;
}

static inline int64_t tg_next_step(const struct tg_control *control)
{
    return control->windows.step == TG_NONE ? control->settings.first_step : control->windows.step + 1;
}

static inline int64_t tg_length_of_trigger(const struct tg_control *control)
{
    int64_t length = control->windows.triggered_length;
    return length ? length : control->settings.window_length;
}

static inline void tg_windows_start_sources(const struct tg_control *control)
{
    if (tg_keeps_events(control))
        tg_sources_start();
}

/* Tells every thread of the rank which window and step apply from now on. The caller holds the window lock.
 * Returns the time of the change. */
int64_t tg_publish_window_step(struct tg_control *control);

/* Returns the window_step of a past time, for an event that is reported late. */
uint64_t tg_windows_window_step_at(const struct tg_control *control, int64_t time);

#endif
