/* The fallback when packets cannot be gathered: each rank leaves its own in a folder beside the trace, and
 * a merge adds them. */
#ifndef TG_STORE_PARTS_H
#define TG_STORE_PARTS_H

#include <stdatomic.h>

#include "core/launcher.h"
#include "store/trace.h"

/* The packets between two offsets of a rank's outbox. */
struct tg_part {
    const struct tg_launch *launch;
    int outbox;
    uint64_t first, end;
    bool is_retry;           /* an earlier part of this rank is a copy of the same */
    _Atomic uint64_t *pulse; /* rises with the work */
};

/* These two leave the cause of a failure in errno. The first returns an open folder. */
int tg_parts_make_folder(const char *trace, uint64_t job);
bool tg_parts_save(const char *trace, const struct tg_part *part);

/* The parts that are ready in this folder. */
size_t tg_parts_count(const char *folder);

/* Where the job's trace is now: a later job with the same output renames it. False if there is none. */
bool tg_parts_locate_trace(const char *path, const struct tg_launch *launch, struct tg_path *found);

struct tg_clock_notes {
    struct tg_clock_note *items;
    size_t count, capacity;
};

struct tg_merge {
    /* Set for a rank at its job's end, which leaves the work to rank 0 if that has not closed the trace yet.
     */
    const struct tg_launch *launch;
    bool is_one_of_many;
    int64_t patience; /* with a job that is still writing */
    /* Finds further clock samples in the merged trace. */
    bool (*bound_clocks)(const struct tg_trace *trace, struct tg_clock_notes *samples);
    _Atomic uint64_t *pulse; /* rises with the work */

    int64_t added_events;
    struct tg_trace **opened; /* if set, gets the merged trace before another merge can change it */
};

/* Adds every saved packet to the trace and removes it. Safe to repeat or interrupt. True if the packets are,
 * or will be, in the trace. */
bool tg_parts_merge(const char *trace, struct tg_merge *merge);

/* For rank 0, before it starts the trace: whether a parts folder of this job's name is from ranks of this job
 * that have already ended, and not from the earlier trace at that path. */
bool tg_parts_are_new(const char *trace, const struct tg_launch *launch);

/* Why a trace is incomplete and what would help, as a clause. */
const char *tg_why_incomplete(const struct tg_trace *trace);

#endif
