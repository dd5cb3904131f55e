/* Finds the groups of one dump that destroy_process_group has ended. Their entries stay in the ring, and the
 * groups after the next init_process_group have the same names and count their collectives from 1 again. */
#ifndef TG_IMPORT_FLIGHT_RECORDER_RESTARTS_H
#define TG_IMPORT_FLIGHT_RECORDER_RESTARTS_H

#include "import/flight_recorder/queues.h"

/* Takes queues that have all their entries. */
void tg_forget_destroyed_groups(struct tg_queues *queues, struct tg_dumped_rank *rank);

#endif
