/* Infers the waits that come from MPI's lack of asynchronous progress.
 *
 * Many MPI libraries move a large message only while both ranks are inside MPI. So an operation can wait for
 * a peer that posted its part long ago, until that peer has finished computing and makes its next call. This
 * shows as a long absence of the peer from MPI, soon after which the operation ends:
 *
 *     rank 0   [ MPI_Isend ][ compute .................. ][ MPI_Wait ]
 *     rank 1        [ MPI_Recv ................................... ]
 *
 * The edge is a guess. So it explains only the part of a call that comes after every operation that the call
 * completes has been posted on all ranks. */
#ifndef TG_ANALYSIS_GRAPH_MPI_PROGRESS_H
#define TG_ANALYSIS_GRAPH_MPI_PROGRESS_H

#include "analysis/graph/dependencies.h"

/* Fills in the `peer_return` of each endpoint's dependency. */
void tg_find_progress_waits(const struct tg_job_graph *graph, struct tg_dependency *dependencies);

#endif
