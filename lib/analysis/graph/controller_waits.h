/* Puts a controller's pauses and barriers (pauses.h) into the graph. A pause becomes a slice whose time is no
 * rank's own. At a barrier the last rank has an edge to every rank's arrival, and the others have one edge to
 * the instant after that, which keeps the edges few and lets a replay choose another rank as the last.
 *
 * Where the next task is in another recording, the earlier recording lasts until the release, and the later
 * one begins at the same time on all ranks. */
#ifndef TG_ANALYSIS_GRAPH_CONTROLLER_WAITS_H
#define TG_ANALYSIS_GRAPH_CONTROLLER_WAITS_H

#include "analysis/graph/recording.h"

/* Adds the points of the barriers that the selection holds. They must follow those of the endpoints. */
void tg_add_barrier_points(struct tg_job_graph *graph, const struct tg_selection *selection);

/* Call this before the recording's tracks become locations. */
void tg_add_pause_slices(const struct tg_job_graph *graph, struct tg_rank_recording *recording);

/* Call this after that, and before the hosts are built, which sorts their waits. */
void tg_wait_at_barriers(struct tg_job_graph *graph, const struct tg_rank_recording *recording);

#endif
