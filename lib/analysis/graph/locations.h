/* Decides which tracks of a recording become locations of the graph, and of which kind.
 *
 * A thread that neither communicates, launches kernels nor serves a controller is left out. A thread that
 * only launches or posts, as autograd's and NCCL's do, runs while the main thread waits for it, so the two
 * are one location. */
#ifndef TG_ANALYSIS_GRAPH_LOCATIONS_H
#define TG_ANALYSIS_GRAPH_LOCATIONS_H

#include "analysis/graph/recording.h"

/* Adds the recording's locations to the graph, still empty, and lists the recording's queued slices. */
void tg_assign_locations(struct tg_job_graph *graph, struct tg_rank_recording *recording);

#endif
