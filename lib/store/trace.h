/* A trace opened for reading: its index and notes in memory, its batches on demand. All times that it gives
 * are on rank 0's clock. */
#ifndef TG_STORE_TRACE_H
#define TG_STORE_TRACE_H

#include "core/files.h"
#include "store/clock_model.h"
#include "store/schema.h"

struct tg_trace_rank {
    const struct tg_rank_note *note; /* NULL if nothing of this rank has arrived */
    bool ended;                      /* its last packet is in the trace */
    const struct tg_batch_row *batches;
    size_t batch_count;
    const struct tg_window_note *windows; /* by number; on the rank's own clock */
    size_t window_count;
    struct tg_clock_model clock; /* with no samples if it was never measured */
    int64_t clock_offset;        /* at the first sample */
    int64_t clock_error;         /* the widest, or TG_NONE if none is known */
};

struct tg_trace_window {
    int64_t first_step, last_step, events;
    bool complete;
};

struct tg_trace {
    const char *path;
    struct tg_trace_header header;
    int world_size;
    struct tg_trace_rank *ranks;
    struct tg_trace_window *windows;
    size_t window_count;
    const struct tg_device_note *devices;
    const struct tg_drop_note *drops;
    size_t device_count, drop_count;
    int64_t events, dropped;
    int64_t origin, end;          /* of all events */
    bool clocks_from_collectives; /* some bounds are, and so are as wide as a steady delay */
    bool imported;
    int root; /* whose clock the times are on: rank 0, or the lowest rank of an import */
    bool all_ranks_ended;
    bool unclosed; /* Its writer is still at work, or was killed. */

    /* The caller may set this to the user's patterns (core/comm_kernels.h), before it loads any batch. */
    const char *comm_kernels;

    struct tg_file *file;
    void *tables[TG_COMMITS];
};

/* NULL on failure, with a message. */
struct tg_trace *tg_trace_open(const char *path);
void tg_trace_close(struct tg_trace *trace);

/* Whether the file is a trace of this job. It reads no index and logs nothing. */
bool tg_is_trace_of_job(const char *path, uint64_t job);

static inline bool tg_trace_recorded(const struct tg_trace *trace, int rank)
{
    return trace->ranks[rank].note && trace->ranks[rank].note->recorded;
}

/* Both ranks must be recorded. It is false also if the trace does not name their hosts. */
bool tg_share_a_host(const struct tg_trace *trace, int a, int b);

/* From a rank's own clock to rank 0's. */
int64_t tg_trace_align(const struct tg_trace *trace, int rank, int64_t time);

/* Fills a batch, which may have been used before. It gains the operations of store/named_operations.h.
 * False, with a message, for a damaged batch. */
bool tg_trace_load(const struct tg_trace *trace, const struct tg_batch_row *row, struct tg_batch *batch);

struct tg_wanted_args {
    uint32_t of_kinds; /* a bit for each tg_event_kind */
    bool flows;
};

/* The same, but no event has an argument unless the batch holds one that is wanted. */
bool tg_trace_load_wanted(const struct tg_trace *trace, const struct tg_batch_row *row,
                          struct tg_wanted_args wanted, struct tg_batch *batch);

/* The same for its communicators and their members alone. */
bool tg_trace_load_communicators(const struct tg_trace *trace, const struct tg_batch_row *row,
                                 struct tg_batch *batch);

/* False only if the batch holds no operation and no empty poll. */
bool tg_trace_may_communicate(const struct tg_trace *trace, const struct tg_batch_row *row,
                              struct tg_batch *scratch);

#endif
