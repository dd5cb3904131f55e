/* For --live: a process of its own judges each window, so that the analysis cannot hold up or harm the
 * gather. */
#ifndef TG_AGENT_LIVE_H
#define TG_AGENT_LIVE_H

#include "runtime/control/control.h"

/* Starts it on the control block's present trace. Negative, with a message, on failure. */
pid_t tg_live_start(const struct tg_control *control);

/* Once the trace is closed: waits for the last lines, for up to --timeout. */
void tg_live_finish(struct tg_control *control, pid_t judge);

#endif
