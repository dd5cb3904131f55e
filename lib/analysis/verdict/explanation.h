/* Why a finding's ranks are late, by what the agent has sampled. A finding owns its explanation, and a zeroed
 * one says that there is no evidence. */
#ifndef TG_ANALYSIS_VERDICT_EXPLANATION_H
#define TG_ANALYSIS_VERDICT_EXPLANATION_H

#include "analysis/call_tree.h"

/* X(enumerator, name in JSON) */
#define TG_MECHANISMS(X) \
    X(TG_NO_MECHANISM, NULL) \
    X(TG_COMPUTING, "computing") \
    X(TG_CPU_CONTENTION, "cpu_contention") \
    X(TG_BLOCKING_CALL, "blocked") \
    X(TG_FILE_IO, "io") \
    X(TG_COLLECTING_GARBAGE, "gc") \
    X(TG_GPU_THROTTLED, "gpu_throttled")

enum tg_mechanism {
    TG_MECHANISMS(TG_ENUMERATOR) TG_MECHANISM_COUNT
};

struct tg_explanation {
    enum tg_mechanism mechanism;

    /* The stacks of the late ranks and of their peers, over the time in which the delay lies. Each side's
     * times are those of one rank, in all of the delay's periods together. */
    struct tg_call_tree tree;
    uint32_t function; /* This node of the tree holds most of the extra time. It is 0 if none does. */
};

#endif
