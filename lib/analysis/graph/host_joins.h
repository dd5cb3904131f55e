/* Where a host thread waited for its own GPUs and workers. */
#ifndef TG_ANALYSIS_GRAPH_HOST_JOINS_H
#define TG_ANALYSIS_GRAPH_HOST_JOINS_H

#include "analysis/graph/builder.h"

/* Each appends to the actor's joins, in any order. */
void tg_join_gpu_in_call(struct tg_job_graph *graph, const struct tg_rank_recording *recording,
                         uint32_t actor, const struct tg_slice *call);
void tg_join_gpu_unseen(struct tg_job_graph *graph, const struct tg_rank_recording *recording,
                        uint32_t actor);
void tg_join_workers(struct tg_job_graph *graph, const struct tg_rank_recording *recording, uint32_t actor);

#endif
