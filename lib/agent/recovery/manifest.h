/* The manifest in a rank's spool folder says which traces the folder is for. By it, readers and `merge` find
 * what an agent that was killed, or that could not write, has left on a node. */
#ifndef TG_AGENT_RECOVERY_MANIFEST_H
#define TG_AGENT_RECOVERY_MANIFEST_H

#include "core/liveness.h"
#include "store/trace.h"

/* A line of a trace's settings: where rank 0's spool folder was. */
#define TG_SPOOLED_IN "spooled-in="

struct tg_manifest_head {
    int64_t alive_at; /* the agent's last sign of life, on the rank's clock */
    uint64_t magic;
    struct tg_process owner;
    int64_t rank, started, to_wall, job_is_unique;
};

/* Creates or takes over the manifest, and holds its lock. -1, with the cause in errno, on failure. */
int tg_manifest_open(const char *folder);

/* The same, but it creates none: ENOENT means that another merge has done this folder. */
int tg_manifest_take_over(const char *folder);

/* Does nothing if it has a head already. */
bool tg_manifest_begin(int manifest, struct tg_manifest_head head);
bool tg_manifest_add_trace(int manifest, uint64_t job, const char *path);

void tg_manifest_note_life(int manifest, int64_t now);
int64_t tg_manifest_last_life(int manifest);

/* Removes the spool folder. */
void tg_manifest_remove(const char *folder);

struct tg_leftover {
    struct tg_path folder;
    uint64_t job;
    int64_t rank, started_on_wall;
    bool is_served; /* an agent is still at work there */
};

struct tg_leftovers {
    struct tg_leftover *items;
    size_t count, capacity;
};

/* This user's folders on this node whose rank has ended, one for each rank. Without a trace: those of the
 * latest job that should have made one at this path. */
struct tg_leftovers tg_find_leftovers(const char *path, const struct tg_trace *trace);

bool tg_has_leftovers(const struct tg_trace *trace);

#endif
