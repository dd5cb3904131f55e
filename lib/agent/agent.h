/* The agent of a control block: all the heavy work of tracing, in a process of its own. */
#ifndef TG_AGENT_AGENT_H
#define TG_AGENT_AGENT_H

#include "runtime/control/control.h"

/* Returns when the control block's rank has ended and its packets are committed, or saved for `merge`. */
void tg_agent_serve(struct tg_control *control);

/* For a rank that has just ended, and whose agent died before. */
void tg_agent_succeed(struct tg_control *control);

/* For `merge`: turns a spool folder that was left on this node into parts. The trace of that id is at `path`.
 */
bool tg_agent_recover(const char *folder, const char *path, uint64_t id);

#endif
