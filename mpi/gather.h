/* The gather moves every rank's outbox to rank 0's inbox, on a communicator of its own. It goes in rounds:
 *
 *     reports    MPI_Igather    each rank says how many bytes it has, and whether it is flushing or ending
 *     decision   MPI_Ibcast     rank 0 says who sends, and what has been committed (gather_plan.h)
 *     bytes      MPI_Igatherv   the chosen ranks send
 *
 * Rounds know nothing of windows, so ranks may have different numbers of those. A rank that has nothing to
 * send, or has no agent, still takes part. In a large job the ranks form gather groups, and reports and bytes
 * climb in two steps: to the head of each group, which is its first rank, and from the heads to rank 0.
 *
 * The proxy or the progress engine owns the gather, and calls it from one thread at a time. */
#ifndef TG_MPI_GATHER_H
#define TG_MPI_GATHER_H

#include "runtime/control/control.h"

struct tg_gather;

/* Starts the gather, and measures the clocks. It is collective, and returns NULL on every rank or on none.
 * The proxy passes `may_block`, since its waiting delays no program. `follows_init` says that all ranks have
 * just left MPI_Init together, so that one which does not come soon never will. */
struct tg_gather *tg_gather_start(struct tg_control *control, bool may_block, bool follows_init);

/* Says that the gather has got a thread of its own. The clocks can then be measured around every window. */
void tg_gather_allow_blocking(struct tg_gather *gather);

/* Does what can be done without waiting. Returns the time before which another call is of no use, or
 * INT64_MAX when the gather is over. */
int64_t tg_gather_poll(struct tg_gather *gather);

/* Goes on with the rounds until all ranks have called this. */
void tg_gather_await_all_ranks(struct tg_gather *gather);

/* Sends all that is left, and frees the gather. It is collective, and returns when the trace is closed, or
 * cannot be. */
void tg_gather_finish(struct tg_gather *gather);

#endif
