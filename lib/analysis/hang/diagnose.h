/* Works out who waits for whom in a job that stands still.
 *
 *     snapshot.h       the saved state of each rank
 *     diagnose.c       -> the ranks that are frozen, and so wait for nobody
 *     communicators.h  -> each communicator's members, and the first collective on which they disagree
 *     endpoints.h      -> the operations that each rank still waits for
 *     diagnose.c       -> blockages: the endpoints of one operation, and the ranks that have not come to it
 *     inference.h      -> further blockages, which only the stacks show
 *     cycles.h         -> deadlocks
 *     diagnose.c       -> culprits: the ranks that are awaited and wait for nobody
 *
 * For Flight Recorder dumps, dump_blockages.h makes the blockages, and dump_doubts.h checks the culprits.
 */
#ifndef TG_ANALYSIS_HANG_DIAGNOSE_H
#define TG_ANALYSIS_HANG_DIAGNOSE_H

#include "analysis/hang/diagnosis.h"

/* The diagnosis points into the snapshot, which must outlive it. The caller frees the diagnosis. */
void tg_diagnose_hang(struct tg_diagnosis *diagnosis, const struct tg_snapshot *snapshot);

#endif
