/* Walks back in time through the graph. At a wait it follows the edge that released it, and so visits what
 * held up the starting point. From the job's end, that is the critical path. */
#ifndef TG_ANALYSIS_GRAPH_PATH_H
#define TG_ANALYSIS_GRAPH_PATH_H

#include "analysis/graph/graph.h"

struct tg_path_visitor {
    void *context;
    /* `piece` is as much of the location's segment `index` as lies on the path. */
    void (*segment)(void *context, const struct tg_location *location, size_t index, struct tg_segment piece);
    /* A wait for another rank lies on the path from `begin` to `end`, and the walk stays on this rank. If
     * this is NULL, the walk goes on at the rank that was awaited. */
    void (*wait)(void *context, const struct tg_location *location, const struct tg_wait *wait, int64_t begin,
                 int64_t end);
    /* The walk follows the edge that released this wait. This may be NULL. */
    void (*edge)(void *context, const struct tg_wait *wait);
};

/* Visits the latest piece first, down to the time `until`. Returns where it ended, which is later if the
 * recording begins later. */
struct tg_point tg_walk_back(const struct tg_job_graph *graph, struct tg_point from, int64_t until,
                             const struct tg_path_visitor *visitor);

#endif
