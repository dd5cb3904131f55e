/* Walks back in time along whatever held things up. */
#ifndef TG_ANALYSIS_GRAPH_PATH_H
#define TG_ANALYSIS_GRAPH_PATH_H

#include "analysis/graph/graph.h"

struct tg_path_visitor {
    void *context;
    void (*stretch)(void *context, const struct tg_actor *actor, struct tg_stretch part);
    /* Part of a wait for another rank. If NULL, the walk follows the rank that was awaited: the critical
     * path. */
    void (*wait)(void *context, const struct tg_actor *actor, const struct tg_join *join, int64_t length);
};

/* Visits the latest part first, down to the time `until`. Returns where it ended, which is later if the
 * recording begins later. */
int64_t tg_walk_back(const struct tg_job_graph *graph, struct tg_point from, int64_t until,
                     const struct tg_path_visitor *visitor);

#endif
