/* Follows a delay from a blocked thread to the code that it waits for. The thread's own stacks would name
 * only the place where it happened to stop. A zeroed struct is empty. */
#ifndef TG_ANALYSIS_VERDICT_WHY_AWAITED_H
#define TG_ANALYSIS_VERDICT_WHY_AWAITED_H

#include "analysis/verdict/why/functions.h"

struct tg_awaited_sums {
    struct tg_call_tree tree;
    struct tg_stack_sums stacks;
};

/* Adds a sample of the awaited code. */
void tg_add_awaited_stack(struct tg_awaited_sums *sums, const struct tg_frames *frames,
                          const struct tg_place *const *stack, size_t depth, enum tg_sample_state state,
                          enum tg_side side, double weight);

/* If the awaited code's extra time is most of `extra`, and one function holds it, this gives the
 * explanation that function and its stacks in place of its own. Otherwise it returns false. */
bool tg_find_awaited_function(struct tg_explanation *why, struct tg_awaited_sums *sums, double extra);

void tg_awaited_sums_free(struct tg_awaited_sums *sums);

#endif
