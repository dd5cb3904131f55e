/* Keeps the job from waiting for a helper that is dead or stuck. */
#ifndef TG_AGENT_GUARDS_H
#define TG_AGENT_GUARDS_H

#include "agent/state.h"

/* Notices a proxy that has died, and then tells the other ranks' proxies not to wait for it. */
void tg_agent_follow_proxy(struct tg_agent *agent);

/* Starts a thread that lets the launcher end even if this process hangs in a file system. */
void tg_agent_guard_launcher(struct tg_control *control);

#endif
