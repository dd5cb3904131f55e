/* Finds the function and the line that hold a delay, from the stacks that were sampled on both sides. */
#ifndef TG_ANALYSIS_VERDICT_WHY_FUNCTIONS_H
#define TG_ANALYSIS_VERDICT_WHY_FUNCTIONS_H

#include "analysis/verdict/explanation.h"

/* A difference in sampled time counts only if it is this many standard errors. */
#define TG_MIN_STANDARD_ERRORS 3

struct tg_sampled_time {
    double time[TG_SIDE_COUNT], squares[TG_SIDE_COUNT];
    int64_t own_samples;
};

/* The samples of one stack, with the same lines, in one state. */
struct tg_stack_sum {
    uint32_t node;     /* This is the innermost one in the explanation's tree. */
    size_t first_line; /* The stack's lines begin here in `lines`, the innermost first. */
    enum tg_sample_state state;
    struct tg_sampled_time sampled;
};

/* A zeroed struct is empty. */
struct tg_stack_sums {
    TG_ARRAY(struct tg_stack_sum) each;
    TG_ARRAY(uint32_t) lines;
    struct tg_map index;
    double cpu_time; /* The late ranks ran for this long, with a stack or without. */
};

/* Adds one sample, whose stack is in the tree already and ends at `node`. */
void tg_add_stack(struct tg_stack_sums *sums, uint32_t node, const struct tg_place *const *stack,
                  size_t depth, enum tg_sample_state state, enum tg_side side, double weight);

void tg_scale_blocked_stacks(struct tg_stack_sums *sums, enum tg_side side, double factor);

/* Sets the function, its location and `innermost`, if one function holds most of `extra` beyond doubt. It
 * looks only at the samples that fit the mechanism. Returns false if those are too few to tell. */
bool tg_find_function(struct tg_explanation *why, const struct tg_stack_sums *sums, double extra);

void tg_stack_sums_free(struct tg_stack_sums *sums);

/* Returns an allocated text such as "data.py:8", or NULL without a file. */
char *tg_location_of(const char *file, uint32_t line);

#endif
