/* The fallback when packets cannot be gathered: each rank leaves its own in a folder beside the trace, and
 * a merge adds them. */
#ifndef TG_STORE_PARTS_H
#define TG_STORE_PARTS_H

#include "core/launcher.h"

/* Copies the packets between two offsets of `outbox`. A failure leaves its cause in errno. */
bool tg_parts_save(const char *trace, uint64_t job, int rank, int outbox, uint64_t first, uint64_t end);

/* Adds every saved packet to the trace and removes it. Safe to repeat or interrupt. */
bool tg_parts_merge(const char *trace, int64_t *added_events);

/* The same for a rank at its job's end, which leaves the work to rank 0 if that has not closed the trace yet.
 * True if the packets are, or will be, in the trace. */
bool tg_parts_merge_if_closed(const char *trace, const struct tg_launch *launch);

/* For rank 0, before it starts the trace: whether a parts folder of this job's name is from ranks of this job
 * that have already ended, and not from the earlier trace at that path. */
bool tg_parts_are_new(const char *trace, const struct tg_launch *launch);

#endif
