/* The tables of a trace and their columns: the one description that packing, writing and reading follow.
 * docs/format.md is its specification. */
#ifndef TG_STORE_SCHEMA_H
#define TG_STORE_SCHEMA_H

#include "core/batch.h"
#include "core/notes.h"

#define TG_FORMAT_NAME "tracegather"
#define TG_FORMAT_VERSION 1
#define TG_REVISION 1

#define TG_IMPORTED "imported=yes" /* the first line of an imported trace's settings */
#define TG_CLOCKS_UNMEASURED "clock samples, which the job's communication replaces" /* a drop's reason */
#define TG_CUT_SHORT "an input was cut short" /* the reason of a drop that has no count */

/* A batch's tables. Each column is a dataset of deflated chunks, and each batch starts a new chunk. */
enum tg_batch_table {
    TG_EVENTS,
    TG_ARGS,
    TG_OPERATIONS,
    TG_TRACKS,
    TG_COMMUNICATORS,
    TG_MEMBERS,
    TG_STRINGS,
    TG_BATCH_TABLE_COUNT,
};

/* The small tables, each one dataset of plain rows. Packets carry those before TG_BATCHES. */
enum tg_plain_table {
    TG_RANKS,
    TG_DEVICES,
    TG_WINDOWS,
    TG_CLOCKS,
    TG_DROPS,
    TG_BATCHES,
    TG_COMMITS,
    TG_PLAIN_TABLE_COUNT,
};

enum {
    TG_NOTE_TABLE_COUNT = TG_BATCHES,
    TG_MAX_COLUMNS = 24,
    TG_MAX_BATCH_ROWS = 1 << 30,
    TG_MAX_RANKS = 1 << 24,
};

/* The index: a row for each packet. */
struct tg_batch_row {
    int32_t rank, window;
    int64_t number; /* among the rank's packets, from 0 */
    int64_t final;  /* 1 if the rank had nothing more to send */
    int64_t shift;  /* was subtracted from the rank's own clock to give the stored times */
    int64_t first_start, last_end;
    int64_t first_step, last_step;
    int64_t first[TG_BATCH_TABLE_COUNT], count[TG_BATCH_TABLE_COUNT];
};

/* Only the rows that the last commit counts are part of the trace. */
struct tg_commit_row {
    int64_t file_size;
    int64_t rows[TG_COMMITS];
};

/* The attributes of the file's root. */
struct tg_trace_header {
    int64_t world_size;
    uint64_t job;
    int64_t max_drift_ppm, max_wander_ppm;
    int64_t continuous; /* 1 if each window begins where the one before ends */
    const char *command;
    const char *settings;     /* A name=value line for each setting, for people. No code parses it. */
    const char *step_range;   /* The name of the ranges that mark steps. It may be empty or NULL. */
    const char *spool_folder; /* The folder that held rank 0's spool. It may be empty or NULL. */
    int64_t imported;
    int64_t revision; /* Of the schema. When a trace is created, 0 stands for TG_REVISION. */
};

enum tg_column_type {
    TG_SIGNED,
    TG_UNSIGNED,
    TG_CHARACTERS,
    TG_DELTAS, /* 64-bit and signed, each stored as its difference from the batch's row before */
};

struct tg_column {
    const char *name;
    size_t offset, size;
    enum tg_column_type type;
};

struct tg_table {
    const char *name;
    size_t row_size, chunk_rows;
    struct tg_column columns[TG_MAX_COLUMNS]; /* ends at the first without a name */
};

extern const struct tg_table tg_batch_tables[TG_BATCH_TABLE_COUNT];
extern const struct tg_table tg_plain_tables[TG_PLAIN_TABLE_COUNT];

struct tg_rows {
    void *items;
    size_t count;
};

struct tg_rows tg_batch_rows(const struct tg_batch *batch, enum tg_batch_table table);

/* Gives the table this many rows, for the caller to fill. */
void *tg_batch_set_rows(struct tg_batch *batch, enum tg_batch_table table, size_t count);

static inline size_t tg_table_chunks(const struct tg_table *table, size_t rows)
{
    return (rows + table->chunk_rows - 1) / table->chunk_rows;
}

#endif
