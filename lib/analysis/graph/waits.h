/* Makes the graph's waits for other ranks, from a slice's operations and their dependencies. */
#ifndef TG_ANALYSIS_GRAPH_WAITS_H
#define TG_ANALYSIS_GRAPH_WAITS_H

#include "analysis/graph/dependencies.h"
#include "analysis/graph/recording.h"

/* A graph that is being built. build.c owns the dependencies. */
struct tg_graph_builder {
    struct tg_job_graph *graph;
    const struct tg_dependency *dependencies; /* They are indexed by endpoint. */
};

/* Sets the points at which the slice's operations arrive, and returns the wait for those that it completes.
 */
struct tg_wait tg_wait_in_operations(struct tg_graph_builder *builder, const struct tg_slice *slice,
                                     uint32_t location);

/* Adds to the wait the edges of the operations that this slice completes. */
void tg_wait_add_completions(struct tg_graph_builder *builder, struct tg_wait *wait,
                             const struct tg_slice *slice);

#endif
