#include "runtime/control/monitored_gpu.h"

#include "core/clock.h"
#include "runtime/control/step_requests.h"
#include "runtime/control/window_step.h"

static void switch_gpu(struct tg_control *control, enum tg_step_action action)
{
    struct tg_window_state *state = &control->windows;
    if (action != TG_STEP_IDLE) {
        state->warming_up = true;
        tg_windows_start_sources(control);
    }
    state->gpu_is_requested = tg_step_is_active(action);
    if (action == TG_STEP_IDLE && state->warming_up) {
        tg_sources_deliver(TG_PAUSE);
        state->warming_up = false;
    }
}

void tg_monitored_gpu_begin_step(struct tg_control *control)
{
    switch_gpu(control, tg_requested_action(&control->windows, control->windows.step));
}

void tg_monitored_gpu_end_step(struct tg_control *control)
{
    if (tg_requested_action(&control->windows, control->windows.step + 1) == TG_STEP_IDLE)
        switch_gpu(control, TG_STEP_IDLE);
}

/* From the first step on, only requests switch the sources, so that step ends the trigger. */
void tg_monitored_gpu_follow_trigger(struct tg_control *control)
{
    struct tg_window_state *state = &control->windows;
    uint32_t now = (uint32_t)(tg_now() / TG_MILLISECOND);
    if (state->step == TG_NONE) {
        if (!state->gpu_is_requested)
            state->gpu_requested_at = now;
        bool lasts = (now - state->gpu_requested_at) * TG_MILLISECOND < tg_length_of_trigger(control);
        switch_gpu(control, lasts ? TG_STEP_ACTIVE : TG_STEP_IDLE);
        if (lasts)
            return;
    }
    state->triggered_length = 0;
    state->triggered = false;
}

uint64_t tg_windows_gpu_window_step_at(const struct tg_control *control, int64_t time)
{
    uint64_t window_step = tg_windows_window_step_at(control, time);
    int64_t step = tg_step_of(window_step);
    bool is_kept = !tg_is_monitored(control) || step == TG_NONE ||
                   tg_step_is_active(tg_requested_action(&control->windows, step));
    return is_kept ? window_step : 0;
}
