/* Finds the dumps whose sequence numbers do not compare with the others': those left from an earlier run, and
 * those of ranks that have not used their groups since the others' second init_process_group. */
#ifndef TG_IMPORT_FLIGHT_RECORDER_RUNS_H
#define TG_IMPORT_FLIGHT_RECORDER_RUNS_H

#include "analysis/hang/dumps.h"

/* Takes groups that are linked to their memberships. It empties the ranks of such dumps, so the caller must
 * link the groups again. */
void tg_set_earlier_runs_aside(struct tg_dumps *dumps);

#endif
