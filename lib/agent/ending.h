/* What an agent does when its rank has ended: it takes the fallback of the delivery plan, and cleans up. */
#ifndef TG_AGENT_ENDING_H
#define TG_AGENT_ENDING_H

#include "agent/state.h"

/* Leaves beside each trace the packets that the gather has not committed, and removes the spool folder.
 * Returns false if some packets could not be saved, so that the folder has to stay. */
bool tg_agent_end(struct tg_agent *agent);

#endif
