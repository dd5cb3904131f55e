/* The tables of a trace and their columns. Packing, writing and reading all follow this one description, and
 * docs/format.md is its specification.
 *
 * The schema only grows. Each addition raises TG_REVISION (core/model.h), and names that revision as its
 * `since`. A trace keeps the revision of the job that began it, and a reader gives later columns their
 * defaults and later tables no rows. An older reader passes over what it does not know, so an addition leaves
 * TG_FORMAT_VERSION as it is. That number rises only with a change that older readers would misread. */
#ifndef TG_STORE_SCHEMA_H
#define TG_STORE_SCHEMA_H

#include "core/batch.h"
#include "core/notes.h"

#define TG_FORMAT_NAME "tracegather"
#define TG_FORMAT_VERSION 2

/* A batch's tables, which the ranks deflate. New ones go at the end.
 * X(enumerator, name, array in tg_batch, since, sizes of its chunks, whether batches often repeat its rows)
 */
#define TG_BATCH_TABLES(X) TG_EVENT_TABLES(X) TG_SAMPLED_TABLES(X)
#define TG_EVENT_TABLES(X) \
    X(TG_EVENTS, events, events, 1, many_rows, false) \
    X(TG_ARGS, args, args, 1, many_rows, true) \
    X(TG_OPERATIONS, operations, operations, 1, many_rows, false) \
    X(TG_TRACKS, tracks, tracks, 1, few_rows, true) \
    X(TG_COMMUNICATORS, communicators, communicators, 1, few_rows, true) \
    X(TG_MEMBERS, members, members, 1, some_rows, true) \
    X(TG_STRINGS, strings, strings.text, 1, text_bytes, true)

/* Only sampled batches have these. They have an index of their own, so that the rows of the other stay short.
 */
#define TG_SAMPLED_TABLES(X) \
    X(TG_PLACES, places, places, 4, sampled_rows, false) \
    X(TG_FRAMES, frames, frames, 4, sampled_rows, false) \
    X(TG_SAMPLES, samples, samples, 4, sampled_rows, false) \
    X(TG_THREAD_TIMES, thread_times, thread_times, 4, sampled_rows, false) \
    X(TG_READINGS, readings, readings, 4, sampled_rows, false) \
    X(TG_SUMMARIES, summaries, summaries, 6, summary_rows, false)

/* The notes, which travel in packets and are stored as plain rows. New ones go at the end.
 * X(enumerator, name, struct of a row, since, rows in a chunk) */
#define TG_NOTE_TABLES(X) \
    X(TG_RANKS, ranks, tg_rank_note, 1, 32) \
    X(TG_DEVICES, devices, tg_device_note, 1, 32) \
    X(TG_WINDOWS, windows, tg_window_note, 1, 128) \
    X(TG_CLOCKS, clocks, tg_clock_note, 1, 128) \
    X(TG_DROPS, drops, tg_drop_note, 1, 32) \
    X(TG_ALERTS, alerts, tg_alert_note, 6, 16)

enum tg_batch_table {
    TG_BATCH_TABLES(TG_ENUMERATOR) TG_BATCH_TABLE_COUNT
};

/* The tables that are each one dataset of plain rows: the notes, and those that the writer makes. */
enum tg_plain_table {
    TG_NOTE_TABLES(TG_ENUMERATOR) TG_BATCHES,
    TG_EMPTY_PACKETS,
    TG_SAMPLED_BATCHES,
    TG_COMMITS,
    TG_PLAIN_TABLE_COUNT,
};

enum {
    TG_NOTE_TABLE_COUNT = TG_BATCHES,
    TG_MAX_COLUMNS = 64, /* schema.c asserts that every table fits. */
    TG_MAX_CHUNK_SIZES = 9,
    TG_MAX_BATCH_ROWS = 1 << 30,
    TG_MAX_RANKS = 1 << 24,
};

/* A row of the trace's index, which says where a packet's batch is stored. */
struct tg_batch_row {
    int32_t rank, window;
    int64_t number; /* Counts the rank's packets from 0. */
    int64_t final;  /* It is 1 if the rank had nothing more to send. */
    int64_t shift;  /* This was subtracted from the rank's own clock to give the stored times. */
    int64_t first_start, last_end;
    int64_t first_step, last_step;

    /* Where the batch's rows of each table are. The size of their chunks names the dataset (layout.h). */
    int64_t first[TG_BATCH_TABLE_COUNT], count[TG_BATCH_TABLE_COUNT];
    uint16_t chunk_rows[TG_BATCH_TABLE_COUNT];
};

/* A packet that brought only notes has this row in place of one in the index, which is many times as long. A
 * writer that continues the trace needs it to know which packet is due. */
struct tg_empty_packet_row {
    int32_t rank;
    int64_t number;
};

/* Only the rows that the last commit counts are part of the trace. */
struct tg_commit_row {
    int64_t file_size;
    int64_t rows[TG_COMMITS];
};

/* The attributes of the file's root. A text may be NULL when a trace is created, and is then read as empty.
 */
/* An imported trace has this among its settings if its profiler does not record all MPI calls that can wait.
 */
#define TG_LACKS_SOME_MPI_CALLS "lacks-some-mpi-calls=yes\n"

struct tg_trace_header {
    int64_t world_size;
    uint64_t job;
    int64_t max_drift_ppm, max_wander_ppm;
    int64_t continuous; /* It is 1 if each window begins where the one before ends. */
    const char *command;
    const char *settings;     /* A name=value line for each setting, for people to read. */
    const char *step_range;   /* The name of the ranges that mark steps. */
    const char *spool_folder; /* The folder that held rank 0's spool folder. */
    int64_t imported;
    int64_t revision; /* When a trace is created, 0 stands for TG_REVISION. */
    uint64_t author;  /* It is not stored. It tells apart processes that create one job's trace at once. */
};

static inline int tg_format_version(const struct tg_trace_header *header)
{
    return header->revision == 1 ? 1 : TG_FORMAT_VERSION;
}

enum tg_column_type {
    TG_SIGNED,
    TG_UNSIGNED,
    TG_CHARACTERS,
    TG_DELTAS, /* Each value has 64 bits, and is stored as its difference from the batch's row before. */
};

/* A field of a row's struct. In a batch table it has 1, 4 or 8 bytes. */
struct tg_column {
    const char *name;
    size_t offset, size;
    enum tg_column_type type;
    int since;             /* The revision that added it, or 0 if it came with its table. */
    int64_t default_value; /* Rows of earlier revisions are read with this value. */
    size_t stored_size;    /* Set only in a plain table, where it differs from `size`. */
};

struct tg_table {
    const char *name;
    size_t row_size; /* This is the size of the struct in memory. */
    const struct tg_column *columns;
    size_t column_count;
    const uint16_t *chunk_sizes; /* They count rows, ascend, and end with 0. A plain table has one. */
    int since;
    bool repeats;
};

extern const struct tg_table tg_batch_tables[TG_BATCH_TABLE_COUNT];
extern const struct tg_table tg_plain_tables[TG_PLAIN_TABLE_COUNT];

struct tg_rows {
    void *items;
    size_t count;
};

struct tg_rows tg_batch_rows(const struct tg_batch *batch, enum tg_batch_table table);

/* Gives the table this many rows, and returns them for the caller to fill. */
void *tg_batch_set_rows(struct tg_batch *batch, enum tg_batch_table table, size_t count);

#endif
