/* Infers where a thread waited for an operation that it had handed to a library's worker thread, such as
 * gloo's. No event shows that wait. It appears as a pause in the thread's events, in which or soon after
 * which the operation ends:
 *
 *     thread   [ operator ][ post ]....... pause .......[ operator ]
 *     worker                  [ gloo:all_reduce      ]
 *
 * The operation may end after the pause, because the worker can wake the thread and then lose its core. */
#ifndef TG_ANALYSIS_EDGES_WORKER_WAITS_H
#define TG_ANALYSIS_EDGES_WORKER_WAITS_H

#include "analysis/edges/evidence.h"
#include "core/text.h"

/* The two flags serve users for whom opposite errors are costly. */
struct tg_worker_edge {
    /* The times allow the wait. A simulation needs no more, since without an edge its thread would run ahead
     * of the communication. */
    bool is_possible;
    /* The times are hard to explain without the wait. Blame needs that, since a wrong edge would charge this
     * thread's own delay to another rank. */
    bool is_likely;
    int64_t until; /* The time at which the wait would have ended. */
    enum tg_evidence evidence;
};

/* `pause` is a time in which the thread began and ended no event, and did not compute in an operator.
 * `operation` is the worker's time in the operation. */
struct tg_worker_edge tg_infer_worker_edge(struct tg_interval pause, struct tg_interval operation);

#endif
