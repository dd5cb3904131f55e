#include "runtime/torch/steps.h"

#include <stdatomic.h>
#include <unistd.h>

#include "runtime/control/windows.h"
#include "runtime/current.h"
#include "runtime/ranges.h"

static _Atomic pid_t counting_process; /* It is 0 unless the present step is one of ours. */
static atomic_bool has_yielded;

/* Returns whether the present step was one of ours. Of several threads, only one is told so. */
static bool stop_counting(void)
{
    pid_t process = atomic_exchange(&counting_process, 0);
    return process && process == getpid() && process == tg_session->windows.stepping_process &&
           !tg_session->program.profiler;
}

void tg_torch_begin_step(void)
{
    if (has_yielded || tg_session->program.profiler || tg_session->settings.step_range[0])
        return;
    tg_record_step_now(TG_TORCH_DOMAIN);
    counting_process = getpid();
}

/* A window that a schedule has opened for this step alone, and that has no events, goes with it. */
static void withdraw_step(void)
{
    bool is_empty = tg_record_withdraw_step(tg_session->windows.window_step);
    tg_record_withdraw_step(UINT64_MAX);
    if (tg_session->capture.steps_open_windows) {
        tg_windows_cut(tg_session, true);
        tg_windows_close_cut(tg_session, is_empty);
    }
}

void tg_torch_yield_steps(void)
{
    has_yielded = true;
    if (stop_counting()) {
        withdraw_step();
        tg_windows_rewind(tg_session);
    }
}

void tg_torch_end_steps(void)
{
    if (stop_counting())
        withdraw_step();
}
