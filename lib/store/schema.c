#include "store/schema.h"

#include <stddef.h>

#define NAMED(name, row, field, type) \
    { \
        name, offsetof(struct row, field), sizeof((struct row *)0)->field, type \
    }
#define COLUMN(row, field, type) NAMED(#field, row, field, type)
#define PLACE(name, table) \
    NAMED(name "_first", tg_batch_row, first[table], TG_SIGNED), \
        NAMED(name "_count", tg_batch_row, count[table], TG_SIGNED)

/* clang-format off */
const struct tg_table tg_batch_tables[] = {
    [TG_EVENTS] = {"events", sizeof(struct tg_event), 8192, {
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
    }},
    [TG_ARGS] = {"args", sizeof(struct tg_arg), 8192, {
        COLUMN(tg_arg, key, TG_UNSIGNED),
        COLUMN(tg_arg, type, TG_UNSIGNED),
        COLUMN(tg_arg, value, TG_SIGNED),
    }},
    [TG_OPERATIONS] = {"operations", sizeof(struct tg_operation), 8192, {
        COLUMN(tg_operation, kind, TG_UNSIGNED),
        COLUMN(tg_operation, phase, TG_UNSIGNED),
        COLUMN(tg_operation, communicator, TG_UNSIGNED),
        COLUMN(tg_operation, peer, TG_SIGNED),
        COLUMN(tg_operation, tag, TG_SIGNED),
        COLUMN(tg_operation, bytes, TG_SIGNED),
        COLUMN(tg_operation, sequence, TG_DELTAS),
        COLUMN(tg_operation, request, TG_DELTAS),
    }},
    [TG_TRACKS] = {"tracks", sizeof(struct tg_track), 64, {
        COLUMN(tg_track, process, TG_SIGNED),
        COLUMN(tg_track, device, TG_SIGNED),
        COLUMN(tg_track, id, TG_SIGNED),
        COLUMN(tg_track, name, TG_UNSIGNED),
    }},
    [TG_COMMUNICATORS] = {"communicators", sizeof(struct tg_communicator), 64, {
        COLUMN(tg_communicator, id, TG_UNSIGNED),
        COLUMN(tg_communicator, library, TG_UNSIGNED),
        NAMED("run_count", tg_communicator, range_count, TG_UNSIGNED),
    }},
    [TG_MEMBERS] = {"members", sizeof(struct tg_rank_range), 256, {
        COLUMN(tg_rank_range, first, TG_SIGNED),
        COLUMN(tg_rank_range, stride, TG_SIGNED),
        COLUMN(tg_rank_range, count, TG_SIGNED),
    }},
    [TG_STRINGS] = {"strings", 1, 32768, {{"bytes", 0, 1, TG_UNSIGNED}}},
};

const struct tg_table tg_plain_tables[] = {
    [TG_RANKS] = {"ranks", sizeof(struct tg_rank_note), 32, {
        COLUMN(tg_rank_note, rank, TG_SIGNED),
        COLUMN(tg_rank_note, recorded, TG_SIGNED),
        COLUMN(tg_rank_note, clock_id, TG_UNSIGNED),
        COLUMN(tg_rank_note, started, TG_SIGNED),
        COLUMN(tg_rank_note, to_wall, TG_SIGNED),
        COLUMN(tg_rank_note, host, TG_CHARACTERS),
    }},
    [TG_DEVICES] = {"devices", sizeof(struct tg_device_note), 32, {
        COLUMN(tg_device_note, rank, TG_SIGNED),
        COLUMN(tg_device_note, device, TG_SIGNED),
        COLUMN(tg_device_note, name, TG_CHARACTERS),
    }},
    [TG_WINDOWS] = {"windows", sizeof(struct tg_window_note), 128, {
        COLUMN(tg_window_note, rank, TG_SIGNED),
        COLUMN(tg_window_note, window, TG_SIGNED),
        COLUMN(tg_window_note, begin, TG_SIGNED),
        COLUMN(tg_window_note, end, TG_SIGNED),
        COLUMN(tg_window_note, first_step, TG_SIGNED),
        COLUMN(tg_window_note, last_step, TG_SIGNED),
    }},
    [TG_CLOCKS] = {"clocks", sizeof(struct tg_clock_note), 128, {
        COLUMN(tg_clock_note, rank, TG_SIGNED),
        COLUMN(tg_clock_note, reference, TG_SIGNED),
        COLUMN(tg_clock_note, time, TG_SIGNED),
        COLUMN(tg_clock_note, offset, TG_SIGNED),
        COLUMN(tg_clock_note, error, TG_SIGNED),
    }},
    [TG_DROPS] = {"drops", sizeof(struct tg_drop_note), 32, {
        COLUMN(tg_drop_note, rank, TG_SIGNED),
        COLUMN(tg_drop_note, window, TG_SIGNED),
        COLUMN(tg_drop_note, count, TG_SIGNED),
        {"reason", offsetof(struct tg_drop_note, reason), 64, TG_CHARACTERS},
    }},
    [TG_BATCHES] = {"batches", sizeof(struct tg_batch_row), 64, {
        COLUMN(tg_batch_row, rank, TG_SIGNED),
        COLUMN(tg_batch_row, window, TG_SIGNED),
        COLUMN(tg_batch_row, number, TG_SIGNED),
        COLUMN(tg_batch_row, final, TG_SIGNED),
        COLUMN(tg_batch_row, shift, TG_SIGNED),
        COLUMN(tg_batch_row, first_start, TG_SIGNED),
        COLUMN(tg_batch_row, last_end, TG_SIGNED),
        COLUMN(tg_batch_row, first_step, TG_SIGNED),
        COLUMN(tg_batch_row, last_step, TG_SIGNED),
        PLACE("events", TG_EVENTS),
        PLACE("args", TG_ARGS),
        PLACE("operations", TG_OPERATIONS),
        PLACE("tracks", TG_TRACKS),
        PLACE("communicators", TG_COMMUNICATORS),
        PLACE("members", TG_MEMBERS),
        PLACE("strings", TG_STRINGS),
    }},
    [TG_COMMITS] = {"commits", sizeof(struct tg_commit_row), 64, {
        COLUMN(tg_commit_row, file_size, TG_SIGNED),
        NAMED("ranks", tg_commit_row, rows[TG_RANKS], TG_SIGNED),
        NAMED("devices", tg_commit_row, rows[TG_DEVICES], TG_SIGNED),
        NAMED("windows", tg_commit_row, rows[TG_WINDOWS], TG_SIGNED),
        NAMED("clocks", tg_commit_row, rows[TG_CLOCKS], TG_SIGNED),
        NAMED("drops", tg_commit_row, rows[TG_DROPS], TG_SIGNED),
        NAMED("batches", tg_commit_row, rows[TG_BATCHES], TG_SIGNED),
    }},
};

/* clang-format on */

#define BATCH_ARRAYS(X) \
    X(TG_EVENTS, events) \
    X(TG_ARGS, args) \
    X(TG_OPERATIONS, operations) \
    X(TG_TRACKS, tracks) \
    X(TG_COMMUNICATORS, communicators) \
    X(TG_MEMBERS, members) \
    X(TG_STRINGS, strings.text)

struct tg_rows tg_batch_rows(const struct tg_batch *batch, enum tg_batch_table table)
{
#define ROWS(table, array) [table] = {batch->array.items, batch->array.count},
    return (struct tg_rows[]){BATCH_ARRAYS(ROWS)}[table];
}

void *tg_batch_set_rows(struct tg_batch *batch, enum tg_batch_table table, size_t count)
{
#define RESIZE(which, array) \
    if (table == (which)) { \
        TG_RESERVE(batch->array, count); \
        batch->array.count = count; \
    }
    BATCH_ARRAYS(RESIZE)
    return tg_batch_rows(batch, table).items;
}
