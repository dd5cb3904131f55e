/* The fallback when packets cannot be gathered: each rank leaves its own in a folder beside the trace, and
 * a merge adds them. */
#ifndef TG_AGENT_RECOVERY_PARTS_H
#define TG_AGENT_RECOVERY_PARTS_H

#include <dirent.h>
#include <stdatomic.h>

#include "core/launcher.h"

/* The packets between two offsets of a rank's outbox. */
struct tg_part {
    const struct tg_launch *launch;
    int outbox;
    uint64_t first, end;
    bool is_retry;               /* an earlier part of this rank is a copy of the same */
    _Atomic uint64_t *heartbeat; /* rises with the work */
};

/* These two leave the cause of a failure in errno. The first returns an open folder. */
int tg_parts_make_folder(const char *trace, uint64_t job);
bool tg_parts_save(const char *trace, const struct tg_part *part);

struct tg_path tg_part_name(int rank);
int tg_is_part(const struct dirent *entry);

/* The parts that are ready in this folder. */
size_t tg_parts_count(const char *folder);

/* Where the job's trace is now: a later job with the same output renames it. False if there is none. */
bool tg_parts_locate_trace(const char *path, const struct tg_launch *launch, struct tg_path *found);

/* For rank 0, before it starts the trace: whether a parts folder of this job's name is from ranks of this job
 * that have already ended, and not from the earlier trace at that path. */
bool tg_parts_are_new(const char *trace, const struct tg_launch *launch);

#endif
