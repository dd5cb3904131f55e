/* Finds where a host thread waited for its own rank's GPUs and worker threads. Each function appends to the
 * location's waits, which the caller then sorts. */
#ifndef TG_ANALYSIS_GRAPH_HOST_WAITS_H
#define TG_ANALYSIS_GRAPH_HOST_WAITS_H

#include "analysis/graph/recording.h"

/* Adds the wait in a CUDA call, if edges/recorded_waits.h or call_waits.h finds one. */
void tg_wait_for_gpu_in_call(struct tg_job_graph *graph, const struct tg_rank_recording *recording,
                             uint32_t location, const struct tg_slice *slice);

/* Adds the waits of a thread whose synchronisations the trace lacks, and sets its `waits_unrecorded`. */
void tg_wait_for_gpu_unseen(struct tg_job_graph *graph, const struct tg_rank_recording *recording,
                            uint32_t location);

/* Adds the waits outside any call: those for a worker, as the source torch has recorded them or else as
 * edges/worker_waits.h finds likely, and those for a stream in which the thread polls, or pauses until its
 * communication ends. A thread whose calls were not recorded also waits where it pauses until a stream is
 * empty. */
void tg_wait_in_pauses(struct tg_job_graph *graph, const struct tg_rank_recording *recording,
                       uint32_t location);

#endif
