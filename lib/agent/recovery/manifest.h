/* The manifest is a file in a rank's spool folder that says which traces the folder is for. By it, readers
 * and `merge` find what has been left on a node by an agent that was killed, or that could not write.
 *
 *     | head | the id and the path of the first trace | those of the second | ...
 *
 * Whoever works in the folder, an agent or a successor, holds the manifest's lock. */
#ifndef TG_AGENT_RECOVERY_MANIFEST_H
#define TG_AGENT_RECOVERY_MANIFEST_H

#include "core/liveness.h"
#include "store/trace.h"

/* This line of a trace's settings says where rank 0's spool folder was. Format 1 has only this line, and no
 * attribute. */
#define TG_SPOOLED_IN "spooled-in="

struct tg_manifest_head {
    int64_t alive_at; /* The agent's last sign of life, on the rank's clock. */
    uint64_t magic;
    struct tg_process owner;
    int64_t rank, started, to_wall, job_is_unique;
};

/* Creates or opens the manifest, and waits for its lock. Returns -1, with the cause in errno, on failure. */
int tg_manifest_open(const char *folder);

/* Does the same, but creates no manifest. ENOENT means that another merge has finished this folder. */
int tg_manifest_take_over(const char *folder);

/* Writes the head, unless the manifest has one already. */
bool tg_manifest_begin(int manifest, struct tg_manifest_head head);
bool tg_manifest_add_trace(int manifest, uint64_t job, const char *path);

void tg_manifest_note_life(int manifest, int64_t now);
int64_t tg_manifest_last_life(int manifest);

/* Removes the spool folder. */
void tg_manifest_remove(const char *folder);

/* The spool folder of a rank that has ended. */
struct tg_leftover {
    struct tg_path folder;
    uint64_t job;
    int64_t rank, started_on_wall;
    bool is_served; /* An agent is still at work in it. */
};

struct tg_leftovers {
    struct tg_leftover *items;
    size_t count, capacity;
};

/* Finds this user's leftovers of the trace on this node, one for each rank. If `trace` is NULL, it finds
 * those of the latest job that should have made a trace at `path`. */
struct tg_leftovers tg_find_leftovers(const char *path, const struct tg_trace *trace);

bool tg_has_leftovers(const struct tg_trace *trace);

#endif
