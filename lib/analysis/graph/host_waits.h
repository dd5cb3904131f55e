/* Where a host thread waited for its own GPUs and workers. */
#ifndef TG_ANALYSIS_GRAPH_HOST_WAITS_H
#define TG_ANALYSIS_GRAPH_HOST_WAITS_H

#include "analysis/graph/builder.h"

/* Each appends to the location's waits, in any order. */
void tg_wait_for_gpu_in_call(struct tg_job_graph *graph, const struct tg_rank_recording *recording,
                             uint32_t location, const struct tg_slice *call);
void tg_wait_for_gpu_unseen(struct tg_job_graph *graph, const struct tg_rank_recording *recording,
                            uint32_t location);
void tg_wait_for_workers(struct tg_job_graph *graph, const struct tg_rank_recording *recording,
                         uint32_t location);

#endif
