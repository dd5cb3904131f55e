/* The figures beside the verdict: each rank's time, who waits for whom, and the critical path. */
#ifndef TG_ANALYSIS_VERDICT_OVERVIEW_H
#define TG_ANALYSIS_VERDICT_OVERVIEW_H

#include "analysis/graph/path.h"
#include "analysis/verdict/blame.h"
#include "analysis/verdict/stages.h"
#include "analysis/verdict/stragglers.h"

/* Takes over the blame's table. */
void tg_add_overview(struct tg_stragglers *result, const struct tg_selection *selection,
                     const struct tg_stages *stages, struct tg_blame *blame);

/* In each recording, back from the actor that ends last. */
void tg_walk_critical_path(const struct tg_job_graph *graph,
                           void (*visit)(void *context, const struct tg_actor *actor, struct tg_stretch part),
                           void *context);

static inline uint64_t tg_pair_key(struct tg_waiting_pair pair)
{
    return (uint64_t)pair.waiter << 32 | (uint32_t)pair.awaited;
}

/* For qsort. */
int tg_longest_pair_first(const void *left, const void *right);

#endif
