/* The agent's thread that answers `hang` and `trigger`, and keeps --hang-timeout. It is apart from the
 * agent's loop because it touches the shared file system, which may stall. */
#ifndef TG_AGENT_WATCHDOG_WATCHDOG_H
#define TG_AGENT_WATCHDOG_WATCHDOG_H

#include "runtime/control/control.h"

void tg_watchdog_start(struct tg_control *control);

/* After a good end it also removes this rank's files. */
void tg_watchdog_stop(void);

#endif
