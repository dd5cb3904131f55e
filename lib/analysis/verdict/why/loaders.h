/* Follows a delay into the worker processes of PyTorch's DataLoader. The late rank only waits for them, so
 * its own stacks would name the training loop.
 *
 * Workers run ahead of their ranks, and so are compared over all the recorded time, in which each rank's load
 * as many batches. A zeroed struct is empty. */
#ifndef TG_ANALYSIS_VERDICT_WHY_LOADERS_H
#define TG_ANALYSIS_VERDICT_WHY_LOADERS_H

#include "analysis/sampled_threads.h"
#include "analysis/verdict/why/compared_time.h"
#include "analysis/verdict/why/functions.h"

struct tg_loader_sums {
    double awaited; /* The late ranks were sampled for this long while they waited for their workers. */
    struct tg_call_tree tree;
    struct tg_stack_sums stacks;
};

/* Says whether a thread with this stack waits for a batch from its workers. */
bool tg_awaits_loader(const struct tg_frames *frames, const struct tg_place *const *stack, size_t depth);

/* Adds the time in which one rank's workers load batches. `weight` is negative for a peer. */
void tg_add_loader_workers(struct tg_loader_sums *sums, const struct tg_sampled_threads *threads,
                           const struct tg_frames *frames, struct tg_interval time, double weight);

/* If that wait is most of `extra`, this gives the explanation the workers' function and stacks in place of
 * its own. It changes nothing unless one function holds the workers' extra time. */
void tg_find_loaders_function(struct tg_explanation *why, struct tg_loader_sums *sums, double extra);

void tg_loader_sums_free(struct tg_loader_sums *sums);

#endif
