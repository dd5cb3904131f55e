/* Finds whose arrival each endpoint of the matching had to wait for: the sender's, the root's, or that of a
 * collective's last member. It reads only the matching. waits.h turns the result into the graph's edges. */
#ifndef TG_ANALYSIS_GRAPH_DEPENDENCIES_H
#define TG_ANALYSIS_GRAPH_DEPENDENCIES_H

#include "analysis/graph/graph.h"

/* The call with which another rank let an operation finish, by coming back into MPI (mpi_progress.h) or by
 * unlocking (lock_waits.h). */
struct tg_peer_return {
    int64_t time;
    uint32_t point;
    bool is_awaited;
};

/* What one endpoint waited for. */
struct tg_dependency {
    uint32_t late;    /* The last to arrive of the endpoints that it waited for, or TG_NOWHERE. */
    bool whole_match; /* It waited for every endpoint of its match. */
    bool inferred;    /* The operation's semantics do not demand the wait, but the times show it. */
    bool is_certain;  /* It cannot have ended before `late` arrived, whatever the clocks say. */
    struct tg_peer_return peer_return;
};

/* Of several peers' returns, an operation has waited for the last. */
static inline void tg_await_peer_return(struct tg_dependency *dependency, int64_t time, uint32_t point)
{
    if (!dependency->peer_return.is_awaited || time > dependency->peer_return.time)
        dependency->peer_return = (struct tg_peer_return){time, point, true};
}

/* Returns a dependency for each endpoint, which the caller frees. It also fills in the graph's
 * `last_to_arrive`. */
struct tg_dependency *tg_find_dependencies(struct tg_job_graph *graph);

/* Returns the time from which other ranks need not wait for this endpoint, or TG_UNSEEN. */
int64_t tg_arrival(const struct tg_matching *matching, const struct tg_endpoint *endpoint);

/* Says whether the message is so small that MPI sends it at once, without waiting for the receiver. */
bool tg_is_eager(const struct tg_matching *matching, const struct tg_endpoint *send);

#endif
