/* Runs `tracegather stragglers --follow` for --live. It is a process of its own, so the analysis cannot hold
 * up or harm the gather. (This has nothing to do with the live state, which `hang` reads.) */
#ifndef TG_AGENT_LIVE_H
#define TG_AGENT_LIVE_H

#include "runtime/control/control.h"

/* Starts the analysis of the present trace. Returns its process id, or -1 with a message. */
pid_t tg_live_start(const struct tg_control *control);

/* Waits for its last lines, for up to --timeout. The trace must be closed. */
void tg_live_finish(struct tg_control *control, pid_t analysis);

#endif
