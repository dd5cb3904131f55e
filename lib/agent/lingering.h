/* Serves the processes that outlive their rank, such as a child that has made itself a daemon. */
#ifndef TG_AGENT_LINGERING_H
#define TG_AGENT_LINGERING_H

#include "agent/state.h"

/* The agent calls this once it has ended well (ending.h). It lets the launcher go, and returns when the
 * rank's last process has ended. What they record meanwhile takes the same way as the rank's last packets. */
void tg_agent_linger(struct tg_agent *agent);

#endif
