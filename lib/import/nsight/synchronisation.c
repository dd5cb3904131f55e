#include "import/nsight/synchronisation.h"

/* An event shares its slot with others, so a wait finds no record that lies about this many events back. */
#define REMEMBERED_EVENTS 65536

/* These are CUPTI's numbers, which the export keeps. */
enum {
    EVENT_SYNC = 1,
    STREAM_WAIT = 2,
};

struct record {
    int64_t event, correlation;
    uint32_t process, stream;
    int32_t device;
};

/* This is a wait, whose name is its type; or, with no source, the record of an event. */
struct wait {
    struct tg_nsight_row row;
    struct record record;
    uint32_t context;
    bool may_know_record;
};

static void sort_by_correlation(struct tg_sorter *sorter, const struct wait *wait)
{
    tg_bytes_append(tg_sorter_add(sorter, wait->row.process, wait->row.correlation, 0), wait, sizeof *wait);
}

/* Returns whether there are any. By default, newer releases of nsys leave them out. */
static bool read_records(struct tg_nsight_reader *reader, struct tg_sorter *sorter)
{
    bool has_any = false;
    sqlite3_stmt *query = tg_database_select(&reader->database, "CUPTI_ACTIVITY_KIND_CUDA_EVENT",
                                             "| globalPid eventId correlationId streamId deviceId", "");
    for (; tg_database_next(&reader->database, query); has_any = true) {
        const struct tg_nsight_process *process =
            tg_nsight_process(&reader->processes, sqlite3_column_int64(query, 0));
        struct record record = {sqlite3_column_int64(query, 1), sqlite3_column_int64(query, 2),
                                (uint32_t)(process - reader->processes.each.items),
                                (uint32_t)sqlite3_column_int64(query, 3), sqlite3_column_int(query, 4)};
        sort_by_correlation(
            sorter, &(struct wait){{.correlation = record.correlation, .process = record.process}, record});
    }
    return has_any;
}

static void join(struct tg_nsight_reader *reader, struct tg_sorter *sorter)
{
    struct record *records = tg_allocate(REMEMBERED_EVENTS, sizeof *records);
    for (const struct wait *next; (next = tg_sorter_next(sorter));) {
        struct wait wait = *next;
        struct record *latest = &records[(uint64_t)wait.record.event % REMEMBERED_EVENTS];
        if (wait.row.source != TG_FROM_SYNCHRONISATION) {
            *latest = wait.record;
            continue;
        }
        if (latest->event == wait.record.event && latest->process == wait.row.process)
            wait.record = *latest;
        tg_nsight_sort_row(reader, &wait.row, sizeof wait);
    }
    free(records);
}

bool tg_nsight_read_synchronisation(struct tg_nsight_reader *reader)
{
    struct tg_sorter sorter = {.scratch.folder = reader->rows.scratch.folder};
    bool has_records = read_records(reader, &sorter);
    sqlite3_stmt *query = tg_database_select(
        &reader->database, "CUPTI_ACTIVITY_KIND_SYNCHRONIZATION",
        "start end globalPid | deviceId streamId correlationId contextId eventId syncType deprecatedSyncType",
        "");
    for (struct wait wait = {0}; tg_database_next(&reader->database, query);) {
        if (!tg_nsight_take_row(reader, query, &wait.row))
            continue;
        wait.row.source = TG_FROM_SYNCHRONISATION;
        wait.row.kind = TG_GPU_SYNC;
        wait.row.device = TG_MAX(sqlite3_column_int(query, 3), 0);
        wait.row.track = (uint32_t)sqlite3_column_int64(query, 4);
        wait.row.correlation = sqlite3_column_int64(query, 5);
        wait.context = (uint32_t)sqlite3_column_int64(query, 6);
        wait.record = (struct record){.event = sqlite3_column_int64(query, 7)};
        wait.row.name = sqlite3_column_int(query, sqlite3_column_int(query, 8) != 0 ? 8 : 9);
        wait.may_know_record = has_records && (wait.row.name == EVENT_SYNC || wait.row.name == STREAM_WAIT);
        if (wait.may_know_record)
            sort_by_correlation(&sorter, &wait);
        else
            tg_nsight_sort_row(reader, &wait.row, sizeof wait);
    }
    join(reader, &sorter);
    bool valid = tg_scratch_check(&sorter.scratch);
    tg_sorter_free(&sorter);
    return valid;
}

void tg_nsight_add_synchronisation(struct tg_nsight_reader *reader, const struct tg_nsight_row *row)
{
    const struct wait *wait = (const struct wait *)row;
    const struct record *record = &wait->record;
    struct tg_event event = tg_nsight_begin_event(reader, row, false);
    event.name = tg_names_add(&reader->open->batch.strings, tg_sync_name((uint64_t)row->name));
    tg_nsight_add_arg(reader, TG_ARG_CONTEXT, TG_ARG_INTEGER, wait->context);
    if (wait->may_know_record) {
        bool is_known = record->correlation != 0;
        tg_nsight_add_arg(reader, TG_ARG_WAIT_STREAM, TG_ARG_INTEGER,
                          is_known ? (int64_t)record->stream : TG_NONE);
        tg_nsight_add_arg(reader, TG_ARG_WAIT_RECORD, TG_ARG_INTEGER,
                          is_known ? record->correlation : TG_NONE);
        tg_nsight_add_arg(reader, TG_ARG_WAIT_EVENT, TG_ARG_INTEGER, record->event);
        if (is_known && record->device != row->device)
            tg_nsight_add_arg(reader, TG_ARG_WAIT_DEVICE, TG_ARG_INTEGER, record->device);
    }
    tg_nsight_end_event(reader, event);
}
