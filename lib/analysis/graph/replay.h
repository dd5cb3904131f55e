/* Replays the graph with some segments shorter or longer, to find what a change would save. Each wait then
 * ends when the last of its edges' points is reached. A point's displacement is its new time minus its
 * recorded time.
 *
 * A tg_replay owns its arrays and borrows the graph. Prepare it once, and run it for each what-if change. */
#ifndef TG_ANALYSIS_GRAPH_REPLAY_H
#define TG_ANALYSIS_GRAPH_REPLAY_H

#include "analysis/graph/graph.h"

struct tg_replay {
    const struct tg_job_graph *graph;

    /* The caller fills these four before each run. */
    bool isolates_ranks;          /* Edges between ranks are left out. */
    int64_t *saved;               /* tg_replay_savings gives each location's part. */
    int64_t *first_displacements; /* The displacement of each location's begin. */
    /* The displacement of each wait's release, apart from its location's own savings. TG_UNSEEN asks the run
     * to find it. */
    int64_t *lags;

    /* This counts the waits up to the end of the owned time, and those that they depend on. */
    size_t order_count;
    /* Each entry is a location, whose next wait can be replayed after the earlier entries'. */
    uint32_t *order;
    uint32_t *done;       /* How many of each location's waits have been replayed. */
    uint32_t *last_found; /* The segment of each location that was last looked up. */
    int64_t *complete;    /* When each match's last endpoint arrives, or TG_UNSEEN until that is needed. */
};

void tg_replay_prepare(struct tg_replay *replay, const struct tg_job_graph *graph);
void tg_replay_free(struct tg_replay *replay);

/* Returns the location's part of `saved`: the time saved before each of its segments, and after the last. */
static inline int64_t *tg_replay_savings(const struct tg_replay *replay, size_t location)
{
    return replay->saved + replay->graph->locations.items[location].first_segment + location;
}

/* Returns the time that the location has saved up to this instant. */
int64_t tg_replay_saved_by(const struct tg_replay *replay, uint32_t location, int64_t time);

/* Fills in the `lags` that the caller did not know. */
void tg_replay_run(struct tg_replay *replay);

/* Returns the point's new time, after a run. */
int64_t tg_replay_time(const struct tg_replay *replay, struct tg_point point);

#endif
