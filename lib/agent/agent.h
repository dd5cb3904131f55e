/* The agent does all the heavy work of tracing one rank, in a process of its own. An event
 * passes through these files:
 *
 *   spools.c     finds the blocks that the traced processes have filled
 *   decoder.c    pairs the beginnings and ends of ranges; records.c checks each record and makes it an event
 *   packer.c     collects the events in batches, and writes those to the outbox as packets
 *   (the gather) moves the packets to rank 0's inbox; where none runs, relay/ does it through a folder
 *   receiver.c   stores them in the trace, on rank 0
 *   ending.c     saves whatever the gather has not committed as a part beside the trace
 *
 * agent.c is the loop that drives these. The watchdog runs beside it on a thread, and recovery/ goes on where
 * an agent or a whole job has died. */
#ifndef TG_AGENT_AGENT_H
#define TG_AGENT_AGENT_H

#include "runtime/control/control.h"

/* Returns when the rank has ended, and its packets are committed or saved for `merge`. */
void tg_agent_serve(struct tg_control *control);

#endif
