/* The agent of a slot: all the heavy work of tracing, in a process of its own. */
#ifndef TG_AGENT_AGENT_H
#define TG_AGENT_AGENT_H

#include "record/slot.h"

/* Returns when the slot's rank has ended and its packets are committed, or saved for `merge`. */
void tg_agent_serve(struct tg_slot *slot);

#endif
