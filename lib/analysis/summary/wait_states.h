/* Finds when each rank stood in an MPI call because another rank had not arrived yet. Unlike the verdict's
 * blame, it says only what kind of wait that was, and needs no dependency graph.
 *
 *     rank 0   [ MPI_Waitall ........................... ]
 *     rank 1              [ MPI_Send ]
 *     rank 2                            [ MPI_Recv ]
 *     waits    | sender   | receiver    |
 *
 * A tg_arrivals borrows its matching, and the caller frees `awaited` and the items of each list of waits. */
#ifndef TG_ANALYSIS_SUMMARY_WAIT_STATES_H
#define TG_ANALYSIS_SUMMARY_WAIT_STATES_H

#include "analysis/matches.h"

/* Where a rank waits in several ways at once, the first of these counts. */
enum tg_wait_state {
    TG_LATE_SENDER,
    TG_LATE_RECEIVER,
    TG_LATE_MEMBER,   /* of a collective, or of an RMA epoch */
    TG_MAYBE_WAITING, /* The other side is not in the selection, or the clocks cannot tell who came first. */
    TG_WAIT_STATE_COUNT,
};

struct tg_arrivals {
    const struct tg_matching *matching;
    /* For each endpoint, the last endpoint of its match that it can have waited for, or TG_NO_ENDPOINT. */
    uint32_t *awaited;
};

struct tg_wait_piece {
    int64_t begin, end;
    enum tg_wait_state state;
};

/* The pieces are sorted by time, and do not overlap. */
struct tg_wait_pieces {
    struct tg_wait_piece *items;
    size_t count, capacity;
};

/* Returns the most by which a time of one rank can be wrong against a time of another, or TG_NONE if that is
 * not known. */
int64_t tg_clock_bound_between(const struct tg_trace *trace, int a, int b);

struct tg_arrivals tg_find_arrivals(const struct tg_matching *matching);

/* Returns when the endpoint's rank stopped waiting for others, which is no earlier than its post. That post
 * must have been seen. */
int64_t tg_wait_end(const struct tg_arrivals *arrivals, uint32_t endpoint);

struct tg_wait_pieces tg_waits_of_rank(const struct tg_arrivals *arrivals, int rank);

#endif
