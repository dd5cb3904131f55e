/* Why a finding's ranks are late, by what the agent has sampled and by their GPU work. why/explain.h finds
 * it. A finding owns its explanation, and a zeroed one says that there is no evidence. */
#ifndef TG_ANALYSIS_VERDICT_EXPLANATION_H
#define TG_ANALYSIS_VERDICT_EXPLANATION_H

#include "analysis/call_tree.h"
#include "analysis/surroundings.h"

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

/* An MPI call, and where the program makes it. The last two are NULL where unknown. */
struct tg_call_site {
    char *call, *function, *location;
};

/* A mechanism that holds a real part of the extra time. Its function and location are as in tg_explanation.
 */
struct tg_other_cause {
    enum tg_mechanism mechanism;
    uint32_t function;
    char *location;
};

struct tg_rank_gpu {
    int rank;
    int32_t device; /* It is TG_NONE if no one of the rank's GPUs holds most of the extra time. */
};

enum tg_parallelism {
    TG_DATA_PARALLEL,
    TG_TENSOR_PARALLEL,
    TG_PIPELINE_PARALLEL,
    TG_PARALLELISM_COUNT,
};

/* Where a rank lies in its device mesh. */
struct tg_coordinates {
    int rank;
    int64_t along[TG_PARALLELISM_COUNT]; /* Each is TG_NONE if the mesh does not tell. */
    struct tg_names dimensions;          /* It is empty if the rank has no mesh. */
    TG_ARRAY(int64_t) places;            /* These are indexed as the dimensions are. */
};

/* The late ranks and their peers had this many tokens in an affected step, on average. */
struct tg_token_counts {
    double own, peers;
    char *module; /* It is NULL unless more tokens explain the delay. */
};

struct tg_explanation {
    enum tg_mechanism mechanism;
    double shares[TG_MECHANISM_COUNT]; /* Each mechanism holds this share of the extra time. */
    double runnable;                   /* The late ranks wait for a core in this share of their work. */
    bool is_in_openmp; /* The recording thread waits for its OpenMP team, and the mechanism is that team's. */
    bool team_is_autograds;    /* That team is not OpenMP's, but the threads of PyTorch's backward pass. */
    bool is_in_loader_workers; /* The tree and the function are those of the workers that the rank waits for.
                                */
    bool holds_gil; /* They are those of another thread, which holds the GIL that the rank waits for. */

    /* The stacks of the late ranks and of their peers, over the time in which the delay lies. Each side's
     * times are those of one rank, in all of the delay's periods together. */
    struct tg_call_tree tree;
    uint32_t function;  /* This node of the tree holds most of the extra time. It is 0 if none does. */
    uint32_t innermost; /* This node is `function`, or the last of its callees that still holds most. */
    char *location;     /* The function's file and line, or NULL. */
    const char *why_no_function; /* It is NULL if there is a function, or if none is to be expected. */

    /* Without a function, most of the extra time may lie between these two. Either may lack its call, at the
     * ends of a recording. */
    struct tg_call_site after, before;

    TG_ARRAY(struct tg_other_cause) others; /* These are the mechanisms beside the leading one. */

    /* These are set only for a delay in GPU work. */
    TG_ARRAY(struct tg_rank_gpu) gpus;
    char *range;   /* The extra work was launched in this range, or it is NULL. */
    char *kernels; /* If the range has become the finding's cause, this is the cause that it replaced. */

    TG_ARRAY(struct tg_coordinates) coordinates; /* There is one for each late rank, or none. */
    struct tg_token_counts tokens;

    int rank; /* The surroundings are those of this late rank. */
    struct tg_surroundings surroundings;
};

static inline const char *tg_function_at(const struct tg_explanation *why, uint32_t node)
{
    return tg_names_get(&why->tree.names, why->tree.nodes.items[node].function);
}

void tg_coordinates_free(struct tg_coordinates *coordinates);
void tg_explanation_free(struct tg_explanation *why);

#endif
