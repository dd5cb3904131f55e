/* A snapshot is the saved states (state.h) of all ranks of a job. `hang` and `trigger` take one by leaving
 * a request in the exchange folder (exchange.h) and reading the answers. The snapshot owns its states. */
#ifndef TG_ANALYSIS_HANG_SNAPSHOT_H
#define TG_ANALYSIS_HANG_SNAPSHOT_H

#include "analysis/hang/dumps.h"
#include "analysis/hang/exchange.h"

struct tg_snapshot {
    struct tg_path path; /* This is the exchange folder. */
    int world_size;
    int64_t asked_for;             /* The last request took this long. */
    bool may_run;                  /* Nothing shows that the job has ended. */
    bool seems_to_run;             /* The job is writing its trace, so answers are worth a longer wait. */
    struct tg_rank_state **states; /* Each rank has one, or NULL. */
    bool *answered; /* A rank that has not answered the last request may still have an older state. */
    int answer_count, damaged_count;
    /* Unless this is NULL, the snapshot was read from Flight Recorder dumps, and its states hold only stacks.
     */
    struct tg_dumps *dumps;
};

/* Begins an empty snapshot of the job that writes this trace. Returns false, with a message, if the trace
 * cannot be read. */
bool tg_snapshot_open(struct tg_snapshot *snapshot, const char *trace);
void tg_snapshot_close(struct tg_snapshot *snapshot);

/* Takes over an allocated state, or NULL, in place of the one that the rank had. */
void tg_snapshot_put(struct tg_snapshot *snapshot, int rank, struct tg_rank_state *state);

/* Reads the states that ranks have saved, without asking for new ones. */
void tg_snapshot_read(struct tg_snapshot *snapshot);

/* Posts a request in the file `name`, and waits until all ranks have answered or the answers stop coming.
 * A rank answers at once, and adds its stacks later, so this then waits for those. Returns false, with the
 * cause in errno, if the file cannot be written. */
bool tg_snapshot_ask(struct tg_snapshot *snapshot, const char *name, struct tg_watch_request request);

#endif
