#include "store/schema.h"

#include <stddef.h>

/* The sizes of chunks are part of the format, since they name datasets. The largest is format 1's only one.
 */
static const uint16_t many_rows[] = {8, 32, 128, 256, 512, 1024, 2048, 4096, 8192, 0};
static const uint16_t some_rows[] = {4, 256, 0};
static const uint16_t few_rows[] = {4, 64, 0};
static const uint16_t sampled_rows[] = {32, 256, 0};
static const uint16_t summary_rows[] = {32, 64, 256, 1024, 0};
static const uint16_t text_bytes[] = {128, 512, 2048, 8192, 32768, 0};

/* clang-format off */
#define NAMED(name, row, field, ...) {name, offsetof(struct row, field), sizeof((struct row *)0)->field, __VA_ARGS__}
#define COLUMN(row, field, ...) NAMED(#field, row, field, __VA_ARGS__)

/* A new column goes at the end of its table, with a `.since` and a `.default_value`. */

static const struct tg_column events_columns[] = {
    COLUMN(tg_event, start, TG_DELTAS),
    COLUMN(tg_event, duration, TG_SIGNED),
    COLUMN(tg_event, step, TG_DELTAS),
    COLUMN(tg_event, correlation, TG_DELTAS),
    COLUMN(tg_event, name, TG_UNSIGNED),
    COLUMN(tg_event, track, TG_UNSIGNED),
    COLUMN(tg_event, arg_count, TG_UNSIGNED),
    COLUMN(tg_event, operation_count, TG_UNSIGNED),
    COLUMN(tg_event, kind, TG_UNSIGNED),
    COLUMN(tg_event, flags, TG_UNSIGNED),
    COLUMN(tg_event, site, TG_UNSIGNED, .since = 4),
};

static const struct tg_column args_columns[] = {
    COLUMN(tg_arg, key, TG_UNSIGNED),
    COLUMN(tg_arg, type, TG_UNSIGNED),
    COLUMN(tg_arg, value, TG_SIGNED),
};

static const struct tg_column operations_columns[] = {
    COLUMN(tg_operation, kind, TG_UNSIGNED),
    COLUMN(tg_operation, phase, TG_UNSIGNED),
    COLUMN(tg_operation, communicator, TG_UNSIGNED),
    COLUMN(tg_operation, peer, TG_SIGNED),
    COLUMN(tg_operation, tag, TG_SIGNED),
    COLUMN(tg_operation, bytes, TG_SIGNED),
    COLUMN(tg_operation, sequence, TG_DELTAS),
    COLUMN(tg_operation, request, TG_DELTAS),
};

static const struct tg_column tracks_columns[] = {
    COLUMN(tg_track, process, TG_SIGNED),
    COLUMN(tg_track, device, TG_SIGNED),
    COLUMN(tg_track, id, TG_SIGNED),
    COLUMN(tg_track, name, TG_UNSIGNED),
};

static const struct tg_column communicators_columns[] = {
    COLUMN(tg_communicator, id, TG_UNSIGNED),
    COLUMN(tg_communicator, library, TG_UNSIGNED),
    NAMED("run_count", tg_communicator, rank_range_count, TG_UNSIGNED),
};

static const struct tg_column members_columns[] = {
    COLUMN(tg_rank_range, first, TG_SIGNED),
    COLUMN(tg_rank_range, stride, TG_SIGNED),
    COLUMN(tg_rank_range, count, TG_SIGNED),
};

static const struct tg_column strings_columns[] = {{"bytes", 0, 1, TG_UNSIGNED}};

static const struct tg_column places_columns[] = {
    COLUMN(tg_place, id, TG_DELTAS),
    COLUMN(tg_place, offset, TG_SIGNED),
    COLUMN(tg_place, function, TG_UNSIGNED),
    COLUMN(tg_place, file, TG_UNSIGNED),
    COLUMN(tg_place, line, TG_UNSIGNED),
    COLUMN(tg_place, module, TG_UNSIGNED),
    COLUMN(tg_place, build_id, TG_UNSIGNED),
    COLUMN(tg_place, owner, TG_UNSIGNED),
};

static const struct tg_column frames_columns[] = {
    COLUMN(tg_frame, id, TG_DELTAS),
    COLUMN(tg_frame, caller, TG_UNSIGNED),
    COLUMN(tg_frame, place, TG_UNSIGNED),
};

static const struct tg_column samples_columns[] = {
    COLUMN(tg_sample, time, TG_DELTAS),
    COLUMN(tg_sample, weight, TG_SIGNED),
    COLUMN(tg_sample, step, TG_DELTAS),
    COLUMN(tg_sample, frame, TG_UNSIGNED),
    COLUMN(tg_sample, track, TG_UNSIGNED),
    COLUMN(tg_sample, state, TG_UNSIGNED),
};

static const struct tg_column thread_times_columns[] = {
    COLUMN(tg_thread_time, start, TG_DELTAS),
    COLUMN(tg_thread_time, duration, TG_SIGNED),
    COLUMN(tg_thread_time, running, TG_SIGNED),
    COLUMN(tg_thread_time, runnable, TG_SIGNED),
    COLUMN(tg_thread_time, blocked, TG_SIGNED),
    COLUMN(tg_thread_time, track, TG_UNSIGNED),
};

static const struct tg_column readings_columns[] = {
    COLUMN(tg_reading, start, TG_DELTAS),
    COLUMN(tg_reading, duration, TG_SIGNED),
    COLUMN(tg_reading, value, TG_SIGNED),
    COLUMN(tg_reading, process, TG_SIGNED),
    COLUMN(tg_reading, unit, TG_SIGNED),
    COLUMN(tg_reading, name, TG_UNSIGNED),
    COLUMN(tg_reading, detail, TG_UNSIGNED),
};

static const struct tg_column summaries_columns[] = {
    COLUMN(tg_summary_row, step, TG_DELTAS),
    COLUMN(tg_summary_row, start, TG_DELTAS),
    COLUMN(tg_summary_row, value, TG_SIGNED),
    COLUMN(tg_summary_row, name, TG_UNSIGNED),
    COLUMN(tg_summary_row, subject, TG_SIGNED),
    COLUMN(tg_summary_row, kind, TG_UNSIGNED),
};

static const struct tg_column ranks_columns[] = {
    COLUMN(tg_rank_note, rank, TG_SIGNED),
    COLUMN(tg_rank_note, recorded, TG_SIGNED),
    COLUMN(tg_rank_note, clock_id, TG_UNSIGNED),
    COLUMN(tg_rank_note, started, TG_SIGNED),
    COLUMN(tg_rank_note, to_wall, TG_SIGNED),
    COLUMN(tg_rank_note, host, TG_CHARACTERS),
};

static const struct tg_column devices_columns[] = {
    COLUMN(tg_device_note, rank, TG_SIGNED),
    COLUMN(tg_device_note, device, TG_SIGNED),
    COLUMN(tg_device_note, name, TG_CHARACTERS),
    COLUMN(tg_device_note, uuid, TG_CHARACTERS, .since = 5),
    COLUMN(tg_device_note, bus_id, TG_CHARACTERS, .since = 5),
};

static const struct tg_column windows_columns[] = {
    COLUMN(tg_window_note, rank, TG_SIGNED),
    COLUMN(tg_window_note, window, TG_SIGNED),
    COLUMN(tg_window_note, begin, TG_SIGNED),
    COLUMN(tg_window_note, end, TG_SIGNED),
    COLUMN(tg_window_note, first_step, TG_SIGNED),
    COLUMN(tg_window_note, last_step, TG_SIGNED),
};

static const struct tg_column clocks_columns[] = {
    COLUMN(tg_clock_note, rank, TG_SIGNED),
    COLUMN(tg_clock_note, reference, TG_SIGNED),
    COLUMN(tg_clock_note, time, TG_SIGNED),
    COLUMN(tg_clock_note, offset, TG_SIGNED),
    COLUMN(tg_clock_note, error, TG_SIGNED),
};

static const struct tg_column drops_columns[] = {
    COLUMN(tg_drop_note, rank, TG_SIGNED),
    COLUMN(tg_drop_note, window, TG_SIGNED),
    COLUMN(tg_drop_note, count, TG_SIGNED),
    COLUMN(tg_drop_note, reason, TG_CHARACTERS, .stored_size = 64),
    COLUMN(tg_drop_note, kind, TG_UNSIGNED, .since = 2, .default_value = TG_DROPPED_EVENTS),
};

static const struct tg_column alerts_columns[] = {
    COLUMN(tg_alert_note, number, TG_SIGNED),
    COLUMN(tg_alert_note, json, TG_CHARACTERS),
};

#define ROWS_IN_INDEX(table, name, array, revision, ...) \
    NAMED(#name "_first", tg_batch_row, first[table], TG_SIGNED, .since = (revision)), \
    NAMED(#name "_count", tg_batch_row, count[table], TG_UNSIGNED, .since = (revision), .stored_size = 4), \
    NAMED(#name "_chunk", tg_batch_row, chunk_rows[table], TG_UNSIGNED, .since = TG_MAX(revision, 2)),

#define HEAD_OF_INDEX \
    COLUMN(tg_batch_row, rank, TG_SIGNED), \
    COLUMN(tg_batch_row, window, TG_SIGNED), \
    COLUMN(tg_batch_row, number, TG_UNSIGNED, .stored_size = 4), \
    COLUMN(tg_batch_row, final, TG_UNSIGNED, .stored_size = 1), \
    COLUMN(tg_batch_row, shift, TG_SIGNED), \
    COLUMN(tg_batch_row, first_start, TG_SIGNED), \
    COLUMN(tg_batch_row, last_end, TG_SIGNED), \
    COLUMN(tg_batch_row, first_step, TG_SIGNED), \
    COLUMN(tg_batch_row, last_step, TG_SIGNED),

static const struct tg_column batches_columns[] = {HEAD_OF_INDEX TG_EVENT_TABLES(ROWS_IN_INDEX)};
static const struct tg_column sampled_batches_columns[] = {HEAD_OF_INDEX TG_BATCH_TABLES(ROWS_IN_INDEX)};

static const struct tg_column empty_packets_columns[] = {
    COLUMN(tg_empty_packet_row, rank, TG_SIGNED),
    COLUMN(tg_empty_packet_row, number, TG_UNSIGNED, .stored_size = 4),
};

#define COUNTED_TABLES(X) \
    TG_NOTE_TABLES(X) \
    X(TG_BATCHES, batches, tg_batch_row, 1, 64) \
    X(TG_EMPTY_PACKETS, empty_packets, tg_empty_packet_row, 2, 128) \
    X(TG_SAMPLED_BATCHES, sampled_batches, tg_batch_row, 4, 8)

#define COUNT_IN_COMMIT(table, name, row, revision, ...) \
    NAMED(#name, tg_commit_row, rows[table], TG_UNSIGNED, .since = (revision), .stored_size = 4),

static const struct tg_column commits_columns[] = {
    COLUMN(tg_commit_row, file_size, TG_SIGNED),
    COUNTED_TABLES(COUNT_IN_COMMIT)
};

#define BATCH_TABLE(table, name, array, revision, sizes, repeats) \
    {#name, sizeof *((struct tg_batch *)0)->array.items, name##_columns, TG_COUNT(name##_columns), \
     sizes, revision, repeats},
#define PLAIN_TABLE(table, name, row, revision, rows) \
    {#name, sizeof(struct row), name##_columns, TG_COUNT(name##_columns), (const uint16_t[]){rows, 0}, revision},
#define PLAIN_TABLES(X) COUNTED_TABLES(X) X(TG_COMMITS, commits, tg_commit_row, 1, 64)

const struct tg_table tg_batch_tables[] = {TG_BATCH_TABLES(BATCH_TABLE)};
const struct tg_table tg_plain_tables[] = {PLAIN_TABLES(PLAIN_TABLE)};

#define CHECK_COLUMNS(table, name, ...) \
    _Static_assert(TG_COUNT(name##_columns) <= TG_MAX_COLUMNS, "raise TG_MAX_COLUMNS for " #name);
#define CHECK_SIZES(table, name, array, revision, sizes, ...) \
    _Static_assert(TG_COUNT(sizes) - 1 <= TG_MAX_CHUNK_SIZES, "raise TG_MAX_CHUNK_SIZES for " #name);
TG_BATCH_TABLES(CHECK_COLUMNS)
TG_BATCH_TABLES(CHECK_SIZES)
PLAIN_TABLES(CHECK_COLUMNS)
/* clang-format on */

struct tg_rows tg_batch_rows(const struct tg_batch *batch, enum tg_batch_table table)
{
#define ROWS(which, name, array, ...) {batch->array.items, batch->array.count},
    return (struct tg_rows[]){TG_BATCH_TABLES(ROWS)}[table];
}

void *tg_batch_set_rows(struct tg_batch *batch, enum tg_batch_table table, size_t count)
{
#define RESIZE(which, name, array, ...) \
    if (table == (which)) { \
        TG_RESERVE(batch->array, count); \
        batch->array.count = count; \
    }
    TG_BATCH_TABLES(RESIZE)
    return tg_batch_rows(batch, table).items;
}
