/* The steps that the `trigger` command and the monitor have asked a rank to record. */
#ifndef TG_RUNTIME_CONTROL_STEP_REQUESTS_H
#define TG_RUNTIME_CONTROL_STEP_REQUESTS_H

#include "runtime/control/control.h"

/* Adds a window for the `trigger` command. It leaves in `steps` those that the window will have, which are
 * none if too many requests are pending. Returns false, without waiting, while a window is opening or
 * closing. */
bool tg_windows_request(struct tg_control *control, struct tg_interval *steps);

enum tg_step_action tg_requested_action(const struct tg_window_state *state, int64_t step);

/* Returns the step after the last requested window, or 0 if none has been requested. */
int64_t tg_windows_end_of_requests(const struct tg_control *control);

#endif
