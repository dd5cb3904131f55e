/* Finds a pipeline's stages from who sends to whom. Stages differ by design, so a rank's peers are its stage.
 */
#ifndef TG_ANALYSIS_VERDICT_STAGES_H
#define TG_ANALYSIS_VERDICT_STAGES_H

#include "analysis/graph/graph.h"

struct tg_stage {
    TG_ARRAY(int) ranks;
};

/* A job with fewer than two pipelines has one stage, of all the ranks that have actors. */
struct tg_stages {
    struct tg_stage *items;
    size_t count;
    int *of_rank; /* TG_NONE for a rank with no actor */
};

void tg_find_stages(struct tg_stages *stages, const struct tg_job_graph *graph);
void tg_stages_free(struct tg_stages *stages);

#endif
