/* Finds the group that each row of a dump's `pg_status` is of.
 *
 * The rows' keys count the groups that this process has made, so they differ between ranks, and only an entry
 * ties one to a group's name. But most names count the groups that the job has made, in the same order. */
#ifndef TG_IMPORT_FLIGHT_RECORDER_STATUSES_H
#define TG_IMPORT_FLIGHT_RECORDER_STATUSES_H

#include "import/flight_recorder/queues.h"

/* Gives each row to its group's membership in `queues`, or else to the rank. */
void tg_assign_statuses(struct tg_value statuses, struct tg_queues *queues, struct tg_dumped_rank *rank);

#endif
