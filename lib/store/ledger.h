/* The ledger in a rank's spool folder says which traces the folder is for. By it, readers and `merge` find
 * what an agent that was killed, or that could not write, has left on a node. */
#ifndef TG_STORE_LEDGER_H
#define TG_STORE_LEDGER_H

#include "core/life.h"
#include "store/trace.h"

/* A line of a trace's settings: where rank 0's spool folder was. */
#define TG_SPOOLED_IN "spooled-in="

struct tg_ledger_head {
    int64_t alive_at; /* the agent's last sign of life, on the rank's clock */
    uint64_t magic;
    struct tg_process owner;
    int64_t rank, started, to_wall, job_is_unique;
};

/* Creates or takes over the ledger, and holds its lock. -1, with the cause in errno, on failure. */
int tg_ledger_open(const char *folder);

/* The same, but it creates none: ENOENT means that another merge has done this folder. */
int tg_ledger_take_over(const char *folder);

/* Does nothing if it has a head already. */
bool tg_ledger_begin(int ledger, struct tg_ledger_head head);
bool tg_ledger_add_trace(int ledger, uint64_t job, const char *path);

void tg_ledger_note_life(int ledger, int64_t now);
int64_t tg_ledger_last_life(int ledger);

/* Removes the spool folder. */
void tg_ledger_remove(const char *folder);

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
