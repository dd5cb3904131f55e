/* Infers the waits for a lock on an RMA window.
 *
 *     rank 0   [ MPI_Win_lock ][ compute .............. ][ MPI_Win_unlock ]
 *     rank 1          [ MPI_Win_lock ............................. ]
 *
 * MPI may take a lock in any call of the epoch, even the last. So any one-sided call has waited for another
 * rank's conflicting lock if it ends soon after that rank has begun to unlock. */
#ifndef TG_ANALYSIS_GRAPH_LOCK_WAITS_H
#define TG_ANALYSIS_GRAPH_LOCK_WAITS_H

#include "analysis/graph/dependencies.h"

/* Fills in the `peer_return` of the endpoints that waited. */
void tg_find_lock_waits(const struct tg_job_graph *graph, struct tg_dependency *dependencies);

#endif
