/* A successor goes on from what a dead agent has left in the spool folder. It restores the last checkpoint,
 * packs what is still in the spools, and leaves the uncommitted packets as a part beside the trace. */
#ifndef TG_AGENT_RECOVERY_SUCCESSOR_H
#define TG_AGENT_RECOVERY_SUCCESSOR_H

#include "runtime/control/control.h"

/* Finishes a rank that has just ended, and whose agent died earlier. */
void tg_agent_succeed(struct tg_control *control);

/* Finishes, for `merge`, a spool folder that was left on this node. The trace with that id lies at `path`. */
bool tg_agent_recover(const char *folder, const char *path, uint64_t id);

#endif
