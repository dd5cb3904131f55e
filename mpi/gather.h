/* The gather: moves every rank's outbox to rank 0's inbox, in rounds of MPI_Igather (reports), MPI_Ibcast
 * (the order) and MPI_Igatherv (bytes). Rounds know nothing of windows, so ranks may have different numbers
 * of them, and a rank with nothing to send, or with no agent, still takes part. In a larger job, reports and
 * bytes climb in two steps, through the first rank of each group. */
#ifndef TG_MPI_GATHER_H
#define TG_MPI_GATHER_H

#include "runtime/control/control.h"

struct tg_gather;

/* Collective, just after MPI_Init. NULL on every rank or on none. `may_block` is for a proxy. */
struct tg_gather *tg_gather_start(struct tg_control *control, bool may_block);

/* For a host that has since found a thread to spare: the clocks can then be measured around every window. */
void tg_gather_allow_blocking(struct tg_gather *gather);

/* Does what can be done without waiting. Returns the time before which another call is of no use, or
 * INT64_MAX when the gather is over. */
int64_t tg_gather_poll(struct tg_gather *gather);

/* Collective. Returns when the trace is closed, or cannot be. Frees the gather. */
void tg_gather_finish(struct tg_gather *gather);

#endif
