/* Finds the samples of the worker processes of PyTorch's DataLoader, and of the rank's wait for them.
 *
 * Workers run ahead of their ranks, and so are compared over all the recorded time, in which each rank's load
 * as many batches. */
#ifndef TG_ANALYSIS_VERDICT_WHY_LOADERS_H
#define TG_ANALYSIS_VERDICT_WHY_LOADERS_H

#include "analysis/sampled_threads.h"
#include "analysis/verdict/why/awaited.h"

/* Says whether a thread with this stack waits for a batch from its workers. */
bool tg_awaits_loader(const struct tg_frames *frames, const struct tg_place *const *stack, size_t depth);

/* Adds the time in which one rank's workers load batches. `weight` is negative for a peer. */
void tg_add_loader_workers(struct tg_awaited_sums *sums, const struct tg_sampled_threads *threads,
                           const struct tg_frames *frames, struct tg_interval time, double weight);

#endif
