/* One round of the agent's main work: it reads the spools, turns what is new in the control block into notes
 * (windows, clock samples and drops), and writes both to the outbox. A successor does the same for a dead
 * agent. */
#ifndef TG_AGENT_PACKING_H
#define TG_AGENT_PACKING_H

#include "agent/state.h"

/* Begins the control block's present trace. Later packets belong to it. */
void tg_agent_begin_trace(struct tg_agent *agent);

/* Packs what is due. `final` packs everything, and marks the last packet as the rank's end. */
void tg_agent_pack(struct tg_agent *agent, bool final);

#endif
