#include "import/nsight/nvtx.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "analysis/known_names.h"
#include "analysis/steps.h"
#include "import/text.h"

#define COLUMNS \
    "start end globalTid eventType | text textId domainId category color jsonText binaryData " \
    "uint64Value int64Value doubleValue uint32Value int32Value floatValue"

enum column {
    START,
    END,
    THREAD,
    TYPE,
    TEXT,
    TEXT_ID,
    DOMAIN,
    CATEGORY,
    COLOR,
    JSON,
    BLOB,
    NUMBERS,
};

/* These are the export's numbers for its types of event. */
enum {
    NAMES_CATEGORY = 33,
    MARK = 34,
    NAMES_THREAD = 39,
    PUSH_AND_POP = 59,
    START_AND_END = 60,
    NAMES_DOMAIN = 75,
};

/* It is followed by NCCL's payload if it has one, by its name, and by its JSON payload. */
struct range {
    struct tg_nsight_row row;
    int64_t number; /* This is its payload, if `number_type` is one of the types of argument. */
    uint32_t domain, category, color;
    uint8_t number_type;
    bool is_of_nccl;
};

struct scan {
    struct tg_nsight_reader *reader;
    struct tg_map schemas;
    struct tg_bytes row;
};

static const char *text_of(struct tg_nsight_reader *reader, sqlite3_stmt *query)
{
    const char *text = tg_column_text(query, TEXT);
    return *text ? text
                 : tg_nsight_name(&reader->names, tg_column_integer(query, TEXT_ID, TG_NONE), NULL)->text;
}

static uint64_t category_key(uint32_t domain, uint32_t category)
{
    return (uint64_t)domain << 32 | category;
}

static void read_label(struct tg_nsight_reader *reader, sqlite3_stmt *query, int type)
{
    int64_t thread = sqlite3_column_int64(query, THREAD);
    uint32_t domain = (uint32_t)sqlite3_column_int64(query, DOMAIN);
    if (type == NAMES_THREAD)
        tg_nsight_set_label(reader, thread, TG_LABEL_THREAD, tg_thread_of_global_id(thread),
                            text_of(reader, query));
    else if (type == NAMES_DOMAIN)
        tg_nsight_set_label(reader, thread, TG_LABEL_DOMAIN, domain, text_of(reader, query));
    else if (type == NAMES_CATEGORY)
        tg_nsight_set_label(reader, thread, TG_LABEL_CATEGORY,
                            category_key(domain, (uint32_t)sqlite3_column_int64(query, CATEGORY)),
                            text_of(reader, query));
}

static void read_number(sqlite3_stmt *query, struct range *range)
{
    static const uint8_t types[] = {TG_ARG_UNSIGNED, TG_ARG_INTEGER, TG_ARG_REAL,
                                    TG_ARG_INTEGER,  TG_ARG_INTEGER, TG_ARG_REAL};
    range->number_type = TG_ARG_TYPE_COUNT;
    for (int i = 0; i < (int)TG_COUNT(types); i++) {
        if (sqlite3_column_type(query, NUMBERS + i) == SQLITE_NULL)
            continue;
        range->number_type = types[i];
        range->number = types[i] == TG_ARG_REAL ? tg_real_to_bits(sqlite3_column_double(query, NUMBERS + i))
                                                : sqlite3_column_int64(query, NUMBERS + i);
    }
}

static void read_range(struct scan *scan, sqlite3_stmt *query, struct tg_interval times, uint8_t flags)
{
    struct tg_nsight_reader *reader = scan->reader;
    struct range range = {0};
    if (!tg_nsight_make_row(reader, sqlite3_column_int64(query, THREAD), times, &range.row))
        return;
    int type = sqlite3_column_int(query, TYPE);
    const char *name = text_of(reader, query), *json = tg_column_text(query, JSON);
    range.row.source = TG_FROM_NVTX;
    range.row.kind = type == MARK ? TG_MARK : type == START_AND_END ? TG_SPAN : TG_RANGE;
    range.row.flags |= flags;
    range.domain = (uint32_t)sqlite3_column_int64(query, DOMAIN);
    range.category = (uint32_t)sqlite3_column_int64(query, CATEGORY);
    range.color = (uint32_t)sqlite3_column_int64(query, COLOR);
    range.is_of_nccl = type == PUSH_AND_POP && tg_is_nccl_call(name);
    if (type != MARK)
        tg_step_ranges_see(&reader->step_ranges, range.row.process, name);
    read_number(query, &range);

    struct tg_bytes *row = &scan->row;
    row->count = 0;
    tg_bytes_append(row, &range, sizeof range);
    if (range.is_of_nccl) {
        const char *blob = sqlite3_column_blob(query, BLOB);
        struct tg_nccl_payload payload =
            tg_nccl_payload_of(&scan->schemas, json, blob, (size_t)sqlite3_column_bytes(query, BLOB));
        tg_bytes_append(row, &payload, sizeof payload);
        json = "";
    }
    tg_bytes_append(row, name, strlen(name) + 1);
    tg_bytes_append(row, json, strlen(json));
    tg_bytes_append(row, &(int64_t){0}, sizeof(int64_t) - row->count % sizeof(int64_t));
    tg_nsight_sort_row(reader, (const struct tg_nsight_row *)row->items, row->count);
}

static void read_thread_names(struct tg_nsight_reader *reader)
{
    sqlite3_stmt *query = tg_database_select(&reader->database, "ThreadNames", "| globalTid nameId", "");
    while (tg_database_next(&reader->database, query)) {
        int64_t thread = sqlite3_column_int64(query, 0);
        tg_nsight_set_label(reader, thread, TG_LABEL_THREAD, tg_thread_of_global_id(thread),
                            tg_nsight_name(&reader->names, sqlite3_column_int64(query, 1), NULL)->text);
    }
}

static void read_unfinished(struct scan *scan)
{
    struct tg_nsight_reader *reader = scan->reader;
    sqlite3_stmt *query =
        tg_database_select(&reader->database, "NVTX_EVENTS", COLUMNS, "WHERE \"end\" IS NULL");
    while (tg_database_next(&reader->database, query)) {
        int type = sqlite3_column_int(query, TYPE);
        if (type != PUSH_AND_POP && type != START_AND_END)
            continue;
        int64_t start = tg_nsight_time(reader, query, START),
                end = tg_nsight_process(&reader->processes, sqlite3_column_int64(query, THREAD))->end;
        read_range(scan, query, (struct tg_interval){start, TG_MAX(start, end)}, TG_EVENT_UNFINISHED);
    }
}

void tg_nsight_read_nvtx(struct tg_nsight_reader *reader)
{
    read_thread_names(reader);
    struct scan scan = {reader, tg_read_payload_schemas(&reader->database)};
    bool has_unfinished = false;
    sqlite3_stmt *query = tg_database_select(&reader->database, "NVTX_EVENTS", COLUMNS, "");
    while (tg_database_next(&reader->database, query)) {
        int type = sqlite3_column_int(query, TYPE);
        int64_t start = tg_nsight_time(reader, query, START);
        if (type == MARK)
            read_range(&scan, query, (struct tg_interval){start, start}, 0);
        else if (type != PUSH_AND_POP && type != START_AND_END)
            read_label(reader, query, type);
        else if (sqlite3_column_type(query, END) != SQLITE_NULL)
            read_range(&scan, query, (struct tg_interval){start, tg_nsight_time(reader, query, END)}, 0);
        else
            has_unfinished = true;
    }
    if (has_unfinished)
        read_unfinished(&scan);
    tg_step_ranges_choose(&reader->step_ranges);
    tg_map_free(&scan.schemas);
    free(scan.row.items);
}

/* Returns what follows the key, or NULL if the text does not begin with it. */
static const char *after(const char *text, const char *key)
{
    return tg_starts_with(text, key) ? text + strlen(key) : NULL;
}

/* PyTorch's emit_nvtx writes "aten::mul, seq = 7, op_id = 12, sizes = [[4], [4]]". Without those details,
 * which become arguments, the same operator has the same name in every step. Returns where they begin. */
static const char *read_torch_details(struct tg_nsight_reader *reader, const char *name)
{
    const char *details = name;
    while ((details = strchr(details, ',')) && !after(details, ", seq = ") && !after(details, ", op_id = ") &&
           !after(details, ", sizes = "))
        details++;
    if (!details)
        return NULL;
    const char *rest = details, *value;
    int64_t number;
    if ((value = after(rest, ", seq = ")) && tg_take_number(&value, INT64_MAX, &number)) {
        tg_nsight_add_arg(reader, TG_ARG_SEQUENCE_NUMBER, TG_ARG_INTEGER, number);
        rest = value;
    }
    if ((value = after(rest, ", op_id = ")) && tg_take_number(&value, INT64_MAX, &number)) {
        tg_nsight_add_arg(reader, TG_ARG_OP_ID, TG_ARG_INTEGER, number);
        rest = value;
    }
    if ((value = after(rest, ", sizes = ")))
        tg_nsight_add_text(reader, TG_ARG_SIZES, value);
    return rest > details || value ? details : NULL;
}

/* emit_nvtx also marks what the program has named with record_function, and that stays a range. */
static bool is_operator(const char *name)
{
    const char *backward = strstr(name, "Backward");
    if (backward)
        backward += strlen("Backward");
    return (strstr(name, "::") && !tg_starts_with(name, "FSDP::")) ||
           strcmp(name, "record_param_comms") == 0 ||
           (backward && backward > name + strlen("Backward") && !backward[strspn(backward, "0123456789")]);
}

static void add_name(struct tg_nsight_reader *reader, const char *name, struct tg_event *event)
{
    struct tg_names *strings = &reader->open->batch.strings;
    const char *details = event->kind == TG_RANGE ? read_torch_details(reader, name) : NULL;
    if (!details) {
        event->name = tg_names_add(strings, name);
        return;
    }
    reader->text.count = 0;
    tg_bytes_append(&reader->text, name, (size_t)(details - name));
    tg_bytes_append(&reader->text, "", 1);
    event->name = tg_names_add(strings, reader->text.items);
    if (is_operator(reader->text.items))
        event->kind = TG_OPERATOR;
}

static void begin_step_if_marked(struct tg_nsight_reader *reader, const struct tg_nsight_row *row,
                                 struct tg_event *event)
{
    const char *name = tg_batch_string(&reader->open->batch, event->name);
    int64_t step =
        tg_step_marked_by(&reader->step_ranges, name, reader->steps.has_begun ? reader->steps.step + 1 : 0);
    if (step == TG_NONE || tg_step_at(&reader->steps, event->start) != TG_NONE)
        return;
    reader->builder.rank_trace.stepping_process = reader->processes.each.items[row->process].pid;
    tg_begin_step(&reader->steps, step, tg_event_end(event));
    event->step = step;
    /* The analysis knows only PyTorch's steps by their names. */
    event->kind = tg_is_profiler_step(name) ? event->kind : TG_STEP;
}

static void add_attributes(struct tg_nsight_reader *reader, const struct range *range, struct tg_event *event)
{
    const struct tg_nsight_row *row = &range->row;
    const char *domain = range->domain ? tg_nsight_label(reader, row, TG_LABEL_DOMAIN, range->domain) : NULL;
    /* Older releases of nsys have no tables for MPI, and give its calls only as ranges. */
    if (domain && strcmp(domain, "MPI") == 0 && event->kind == TG_RANGE)
        event->kind = TG_MPI_CALL;
    else if (domain)
        tg_nsight_add_text(reader, TG_ARG_DOMAIN, domain);
    if (range->category) {
        const char *category =
            tg_nsight_label(reader, row, TG_LABEL_CATEGORY, category_key(range->domain, range->category));
        if (category)
            tg_nsight_add_text(reader, TG_ARG_CATEGORY, category);
        else
            tg_nsight_add_arg(reader, TG_ARG_CATEGORY, TG_ARG_INTEGER, range->category);
    }
    if (range->color) {
        char color[sizeof "#rrggbb"];
        snprintf(color, sizeof color, "#%06" PRIx32, range->color & 0xffffff);
        tg_nsight_add_text(reader, TG_ARG_COLOR, color);
    }
    if (range->number_type != TG_ARG_TYPE_COUNT)
        tg_nsight_add_arg(reader, TG_ARG_PAYLOAD, range->number_type, range->number);
}

static void add_nccl_args(struct tg_nsight_reader *reader, const int64_t *fields)
{
    if (fields[TG_FIELD_BYTES] != TG_NONE)
        tg_nsight_add_arg(reader, TG_ARG_BYTES, TG_ARG_UNSIGNED, fields[TG_FIELD_BYTES]);
    if (fields[TG_FIELD_COMMUNICATOR] != TG_NONE) {
        char id[sizeof "0123456789abcdef"];
        snprintf(id, sizeof id, "%016" PRIx64, (uint64_t)fields[TG_FIELD_COMMUNICATOR]);
        tg_nsight_add_text(reader, TG_ARG_COMMUNICATOR, id);
    }
    if (fields[TG_FIELD_PEER] != TG_NONE)
        tg_nsight_add_arg(reader, TG_ARG_PEER, TG_ARG_INTEGER, fields[TG_FIELD_PEER]);
    if (fields[TG_FIELD_ROOT] != TG_NONE)
        tg_nsight_add_arg(reader, TG_ARG_ROOT, TG_ARG_INTEGER, fields[TG_FIELD_ROOT]);
}

void tg_nsight_add_nvtx(struct tg_nsight_reader *reader, struct tg_nsight_nccl *nccl,
                        const struct tg_nsight_row *row)
{
    const struct range *range = (const struct range *)row;
    const struct tg_nccl_payload *payload = (const struct tg_nccl_payload *)(range + 1);
    const char *name = (const char *)(range->is_of_nccl ? payload + 1 : payload),
               *json = name + strlen(name) + 1;
    struct tg_event event = tg_nsight_begin_event(reader, row, false);
    add_name(reader, name, &event);
    if (event.kind == TG_RANGE || event.kind == TG_SPAN)
        begin_step_if_marked(reader, row, &event);
    add_attributes(reader, range, &event);
    if (*json && range->number_type == TG_ARG_TYPE_COUNT)
        tg_nsight_add_text(reader, TG_ARG_PAYLOAD, json);
    if (range->is_of_nccl) {
        add_nccl_args(reader, payload->fields);
        tg_nsight_nccl_see_range(nccl, row, name, payload);
    }
    tg_nsight_end_event(reader, event);
}
