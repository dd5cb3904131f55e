#include "runtime/control/step_requests.h"

#include "core/array.h"
#include "runtime/control/window_lock.h"
#include "runtime/control/window_step.h"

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
        steps->first = TG_MAX(steps->first, tg_next_step(control));
        steps->end = TG_MAX(steps->end, steps->first + 1);
        *entry = *steps;
        state->request_count++;
    }
    tg_window_unlock(state);
    return true;
}

enum tg_step_action tg_requested_action(const struct tg_window_state *state, int64_t step)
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

int64_t tg_windows_end_of_requests(const struct tg_control *control)
{
    const struct tg_window_state *state = &control->windows;
    return state->request_count > 0 ? state->requests[(state->request_count - 1) % TG_MAX_REQUESTS].end : 0;
}
