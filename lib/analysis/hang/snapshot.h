/* The asking side: the states of all ranks of a job. */
#ifndef TG_ANALYSIS_HANG_SNAPSHOT_H
#define TG_ANALYSIS_HANG_SNAPSHOT_H

#include "analysis/hang/exchange.h"
#include "analysis/hang/state.h"

struct tg_snapshot {
    struct tg_path path;
    int world_size;
    int64_t asked_for;             /* how long the last request took */
    bool may_run, seems_to_run;    /* with the latter, answers are worth a longer wait */
    struct tg_rank_state **states; /* by rank; NULL where there is none */
    bool *answered;                /* the last request; otherwise the state was saved earlier */
    int answer_count, damaged_count;
};

/* False, with a message, if the trace cannot be read. */
bool tg_snapshot_open(struct tg_snapshot *snapshot, const char *trace);
void tg_snapshot_close(struct tg_snapshot *snapshot);

/* Reads what ranks have saved, without asking. */
void tg_snapshot_read(struct tg_snapshot *snapshot);

/* Leaves the request until all ranks have answered, or none has for a while. False, with the cause in errno,
 * if it cannot be written. */
bool tg_snapshot_ask(struct tg_snapshot *snapshot, const char *name, struct tg_watch_request request);

#endif
