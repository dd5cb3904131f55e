/* A part is a file with those of a rank's packets that the gather has not committed. The rank's agent leaves
 * it in a folder beside the trace, and a merge adds it (merge.h).
 *
 *     trace.h5
 *     trace.h5.parts-JOB/rank-0.packets, rank-1.packets, ... */
#ifndef TG_AGENT_RECOVERY_PARTS_H
#define TG_AGENT_RECOVERY_PARTS_H

#include <dirent.h>
#include <stdatomic.h>

#include "core/launcher.h"

#define TG_PART_PREFIX "rank-"
#define TG_PART_SUFFIX ".packets"

/* Ranks that have found no trace leave this empty one with their parts (orphans.h). */
#define TG_ORPHANS_HEADER "header.h5"

/* The packets between two offsets of a rank's outbox. */
struct tg_part {
    const struct tg_launch *launch;
    int outbox;
    uint64_t first, end;
    bool is_retry;               /* An earlier part of this rank holds the same packets, so it is replaced. */
    bool is_only_copy;           /* The outbox is about to be removed, so the part is synced. */
    _Atomic uint64_t *heartbeat; /* It rises as the work goes on. */
};

/* These three leave the cause of a failure in errno. The first returns an open folder. */
int tg_parts_make_folder(const char *trace, uint64_t job);
bool tg_parts_write(int folder, const char *name, const struct tg_part *part);
bool tg_parts_save(const char *trace, const struct tg_part *part);

struct tg_path tg_part_name(int rank);
int tg_is_part(const struct dirent *entry);

/* Counts the finished parts in this folder. */
size_t tg_parts_count(const char *folder);

/* Finds the trace of a rank that began at `started`. A later job with the same output will have renamed it.
 * Returns false, and gives `path`, if there is none. */
bool tg_parts_locate_trace(const char *path, const struct tg_launch *launch, int64_t started,
                           struct tg_path *found);

/* Finds a trace that was at `path` by its inode, without opening any. */
bool tg_parts_find_by_inode(const char *path, uint64_t inode, struct tg_path *found);

/* Rank 0 asks this before it creates the trace. A parts folder with this job's id may be from ranks of this
 * job that have ended already, which gives true, or belong to an earlier trace at that path. */
bool tg_parts_are_new(const char *trace, const struct tg_launch *launch);

#endif
