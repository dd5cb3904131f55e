/* Builds the dependency graph of graph.h from a matched trace. build.c runs these modules in order:
 *
 *     for the whole job    dependencies.h     whose arrival each endpoint waited for
 *                          mpi_progress.h     which endpoints waited for a peer to come back into MPI
 *     for each recording   recording.h        reads the events as slices, several ranks at a time
 *                          async_messages.h   shortens the ranges that gloo gives its messages
 *                          controller_waits.h adds the pauses and the waits of a controller's workers
 *                          locations.h        turns tracks into locations
 *                          queues.h           builds the streams and the worker threads
 *                          hosts.h            builds the host threads
 *     for the whole job    silent_waits.h     infers waits between ranks that no event shows */
#ifndef TG_ANALYSIS_GRAPH_BUILD_H
#define TG_ANALYSIS_GRAPH_BUILD_H

#include "analysis/graph/graph.h"
#include "work/team.h"

/* The caller sets `trace`, `matching`, `owned`, `surveys`, `controller` and `names` in a zeroed graph, which
 * needs tg_job_graph_free even after a failure. `owned` is {INT64_MIN, INT64_MAX} for a graph of the whole
 * selection, and the names may be empty. The matching must cover the selection. A zeroed team is one thread.
 * Returns false, with a message, for a damaged trace. */
bool tg_job_graph_build(struct tg_job_graph *graph, const struct tg_selection *selection,
                        const struct tg_team *team);

#endif
