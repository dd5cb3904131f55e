/* When a monitored rank traces its GPU.
 *
 * The buffering sources (sources.h) are too dear to run for the rank's one lasting window. They run only for
 * a request or a timed trigger, and these open no window. */
#ifndef TG_RUNTIME_CONTROL_MONITORED_GPU_H
#define TG_RUNTIME_CONTROL_MONITORED_GPU_H

#include "runtime/control/control.h"

/* Whether GPU work that is launched now is kept, provided that a window is open. */
static inline bool tg_windows_keep_gpu_work(const struct tg_control *control)
{
    return !tg_is_monitored(control) || control->windows.gpu_is_requested;
}

/* Returns the window_step of past GPU work. A monitored rank keeps only that of requested steps. */
uint64_t tg_windows_gpu_window_step_at(const struct tg_control *control, int64_t time);

/* These switch the sources. The caller holds the window lock. */
void tg_monitored_gpu_begin_step(struct tg_control *control);
void tg_monitored_gpu_end_step(struct tg_control *control);
void tg_monitored_gpu_follow_trigger(struct tg_control *control);

#endif
