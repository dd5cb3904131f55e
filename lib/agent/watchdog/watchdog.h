/* The watchdog is the agent's thread that answers `hang` and `trigger`, and raises the alarm after
 * --hang-timeout. It talks to them through files beside the trace (analysis/hang/exchange.h). That file
 * system may stall, so the watchdog is apart from the agent's loop. */
#ifndef TG_AGENT_WATCHDOG_WATCHDOG_H
#define TG_AGENT_WATCHDOG_WATCHDOG_H

#include "runtime/control/control.h"

void tg_watchdog_start(struct tg_control *control);

/* Stops the thread. If the job has succeeded, that removes this rank's files. */
void tg_watchdog_stop(void);

/* Returns when the rank's latest silence (observer.h) began, or 0 if it moves. */
int64_t tg_watchdog_silent_since(void);

#endif
