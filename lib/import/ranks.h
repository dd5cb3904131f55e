/* Decides which rank traces are ranks of the job, and which rank each is.
 *
 * The replicas of an inference server each count from rank 0. They are renumbered one after the other:
 *
 *   replica 0: ranks 0 1   ->   0 1
 *   replica 1: ranks 0 1   ->   2 3 */
#ifndef TG_IMPORT_RANKS_H
#define TG_IMPORT_RANKS_H

#include "import/rank_trace.h"

/* Removes the rank traces that are no rank, and gives every other one a rank. Returns false, after logging
 * why, if there are more ranks than a trace can hold. */
bool tg_assign_ranks(struct tg_job *job);

#endif
