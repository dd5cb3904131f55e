/* Runs the graph again with some stretches shorter. Each join then ends when the last of its needs is met. */
#ifndef TG_ANALYSIS_GRAPH_REPLAY_H
#define TG_ANALYSIS_GRAPH_REPLAY_H

#include "analysis/graph/graph.h"

struct tg_change {
    const void *context;
    bool (*touches)(const void *context, int rank);
    double (*share_saved)(const void *context, int rank,
                          const struct tg_stretch *stretch);         /* may be negative */
    int64_t (*head_start)(const void *context, struct tg_cast cast); /* how much sooner it begins */
};

struct tg_replay {
    const struct tg_job_graph *graph;
    uint32_t *order; /* for each turn, the actor whose next join it is */
};

void tg_replay_prepare(struct tg_replay *replay, const struct tg_job_graph *graph);

/* The job's time: for each recording, that of the rank which takes longest. NULL changes nothing. */
int64_t tg_replay_run(const struct tg_replay *replay, const struct tg_change *change);

/* The same time, as it was measured. */
int64_t tg_measured_time(const struct tg_job_graph *graph);

#endif
