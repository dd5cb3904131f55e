/* A trace that is open for reading. Its index and its notes are in memory, checked and summarised, and load.h
 * and cursor.h read its events on demand. All times are on rank 0's clock unless a field says otherwise.
 *
 * The trace knows only its file. Whether `merge` could add more is for agent/recovery/completeness.h to say.
 */
#ifndef TG_STORE_TRACE_H
#define TG_STORE_TRACE_H

#include <inttypes.h>
#include <stdatomic.h>

#include "core/files.h"
#include "core/text.h"
#include "store/clock_model.h"
#include "store/schema.h"

struct tg_trace_rank {
    const struct tg_rank_note *note; /* It is NULL if nothing of this rank has arrived. */
    bool ended;                      /* The rank's last packet is in the trace. */
    const struct tg_batch_row *batches;
    size_t batch_count;
    const struct tg_window_note *windows; /* They are sorted by number, and on the rank's own clock. */
    size_t window_count;
    struct tg_clock_model clock; /* It has no samples if the clock was never measured. */
    int64_t clock_offset;        /* The offset at the first sample. */
    int64_t clock_error;         /* The widest bound during the rank's events, or TG_NONE if none is known. */
};

struct tg_trace_window {
    int64_t first_step, last_step, events;
    bool complete;
    struct tg_interval times; /* They are those of its events, if it has any. */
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
    int64_t origin, end; /* The first start and the last end of all events and step summaries. */

    /* Some clocks are bounded only by the job's communication, so their bounds are as wide as any steady
     * delay. */
    bool clocks_from_collectives;
    bool imported;
    int root; /* The times are on this rank's clock. It is rank 0, or the lowest rank of an import. */
    bool all_ranks_ended;
    bool unclosed; /* The file's writer is still at work, or was killed. */

    /* The caller may set this to the user's patterns (core/comm_kernels.h), before it loads any batch. */
    const char *comm_kernels;

    /* The rest is private to lib/store. */
    struct tg_file *file;
    void *tables[TG_COMMITS];
    size_t batch_count;
    _Atomic uint32_t *skipped; /* The rows of unknown kinds in each batch that has been loaded. */
};

/* Returns NULL on failure, with a message. */
struct tg_trace *tg_trace_open(const char *path);

/* Opens the trace with only about so many of each rank's latest batches of summaries, so that the memory does
 * not grow with the length of the run. */
struct tg_trace *tg_trace_open_latest(const char *path, size_t batches_of_a_rank);

/* Frees the trace, and tells the user if anything that was read of it had to be skipped. */
void tg_trace_close(struct tg_trace *trace);

/* Returns the rows of a table of notes, as its structs. A trace of an earlier revision than the table's has
 * none. */
struct tg_rows tg_trace_notes(const struct tg_trace *trace, enum tg_plain_table table);

/* Counts the events, operations and arguments that loading has skipped so far (unknown_kinds.h). */
int64_t tg_trace_skipped(const struct tg_trace *trace);

/* This format takes that count. */
#define TG_SKIPPED_MESSAGE \
    "%" PRId64 \
    " of the events, operations and arguments had to be skipped, because this tracegather does not " \
    "know their kinds; upgrade tracegather"

/* Says whether the file is a trace of this job. It reads no index and logs nothing. */
bool tg_is_trace_of_job(const char *path, uint64_t job);

static inline bool tg_trace_recorded(const struct tg_trace *trace, int rank)
{
    return trace->ranks[rank].note && trace->ranks[rank].note->recorded;
}

/* Both ranks must be recorded. Returns false also if the trace does not name their hosts. */
bool tg_share_a_host(const struct tg_trace *trace, int a, int b);

/* Converts a time from a rank's own clock to rank 0's. */
int64_t tg_trace_align(const struct tg_trace *trace, int rank, int64_t time);

#endif
