/* gloo's operations are not in the live state, so a hang in them is inferred from the stacks. A rank waits if
 * a thread of its main process is in torch.distributed (stacks.h). The job is stuck if the main threads of
 * all such ranks have slept for unusually long. The ranks that do not wait are then missing.
 *
 * A stack shows no process group, so every rank is taken for a member. */
#ifndef TG_ANALYSIS_HANG_INFERENCE_H
#define TG_ANALYSIS_HANG_INFERENCE_H

#include "analysis/hang/diagnosis.h"

/* Adds the blockages with their missing ranks. Ranks that are known to wait elsewhere must be marked so. */
void tg_infer_blockages(struct tg_diagnosis *diagnosis);

/* Returns how much longer the present waits must last to count as stuck, or 0 if they do already, or if that
 * is too long to wait for. */
int64_t tg_time_until_inferred(const struct tg_snapshot *snapshot);

#endif
