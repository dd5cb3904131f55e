/* Runs the graph again with some segments shorter or longer. Each wait then ends when the last of its edges
 * is met. A shift is a point's new time less its recorded one. */
#ifndef TG_ANALYSIS_GRAPH_REPLAY_H
#define TG_ANALYSIS_GRAPH_REPLAY_H

#include "analysis/graph/graph.h"

struct tg_replay {
    const struct tg_job_graph *graph;

    /* The caller fills these four before each run. */
    bool isolates_ranks;   /* edges between ranks are left out */
    int64_t *saved;        /* see tg_replay_savings */
    int64_t *first_shifts; /* by location: the shift of its begin */
    int64_t *lags;         /* by wait: its shift apart from the location's own savings, or TG_UNSEEN */

    size_t turns;         /* the waits up to the end of the owned time, and those that they need */
    uint32_t *order;      /* for each turn, the location whose next wait it is */
    uint32_t *done;       /* by location: how many waits have had their turn */
    uint32_t *last_found; /* by location: the segment that was last looked up */
    int64_t *complete;    /* by match: when its last side arrives, or TG_UNSEEN until that is asked */
};

void tg_replay_prepare(struct tg_replay *replay, const struct tg_job_graph *graph);
void tg_replay_free(struct tg_replay *replay);

/* The location's part of `saved`: the time saved before each of its segments, and after the last. */
static inline int64_t *tg_replay_savings(const struct tg_replay *replay, size_t location)
{
    return replay->saved + replay->graph->locations.items[location].first_segment + location;
}

/* The time that the location has saved up to this instant. */
int64_t tg_replay_saved_by(const struct tg_replay *replay, uint32_t location, int64_t time);

/* Fills in the `lags` that the caller did not know. */
void tg_replay_run(struct tg_replay *replay);

/* The point's new time, after a run. */
int64_t tg_replay_time(const struct tg_replay *replay, struct tg_point point);

#endif
