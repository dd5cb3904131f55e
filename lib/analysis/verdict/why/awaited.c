#include "analysis/verdict/why/awaited.h"

void tg_add_awaited_stack(struct tg_awaited_sums *sums, const struct tg_frames *frames,
                          const struct tg_place *const *stack, size_t depth, enum tg_sample_state state,
                          enum tg_side side, double weight)
{
    uint32_t node = tg_call_tree_add(&sums->tree, frames, stack, depth, side, weight);
    tg_add_stack(&sums->stacks, node, stack, depth, state, side, weight);
}

bool tg_find_awaited_function(struct tg_explanation *why, struct tg_awaited_sums *sums, double extra)
{
    /* Other causes refer to the explanation's own tree. */
    if (sums->tree.nodes.count == 0 || why->others.count > 0)
        return false;
    double awaited_extra = 0;
    for (size_t i = 0; i < sums->stacks.each.count; i++) {
        const double *time = sums->stacks.each.items[i].sampled.time;
        awaited_extra += time[TG_OWN_SIDE] - time[TG_PEERS_SIDE];
    }
    /* Code that takes no longer than on the peers is not the reason for the wait. */
    struct tg_explanation awaited = {.tree = sums->tree};
    if (2 * awaited_extra >= extra)
        tg_find_function(&awaited, &sums->stacks, awaited_extra);
    if (!awaited.function)
        return false;
    sums->tree = why->tree;
    why->tree = awaited.tree;
    why->function = awaited.function;
    why->innermost = awaited.innermost;
    why->location = awaited.location;
    return true;
}

void tg_awaited_sums_free(struct tg_awaited_sums *sums)
{
    tg_call_tree_free(&sums->tree);
    tg_stack_sums_free(&sums->stacks);
}
