#include "import/chrome/exported.h"

#include <stdio.h>
#include <string.h>

#include "core/text.h"
#include "import/chrome/kineto.h"
#include "import/groups.h"
#include "import/json/scanner.h"
#include "import/text.h"

struct listed_operation {
    int64_t kind, bytes, peer, tag, sequence;
    struct tg_group group;
};

struct reader {
    const struct tg_document *document;
    struct tg_rank_trace *rank_trace;
    struct tg_map *unfinished;
    const struct tg_seen_event *seen;
};

void tg_exported_host(const struct tg_document *document, struct tg_rank_trace *rank_trace)
{
    const char *title = tg_document_name(document, &document->process_names, (uint64_t)rank_trace->rank + 1);
    const char *open = strchr(title, '('), *close = strrchr(title, ')');
    if (open && close && close > open)
        snprintf(rank_trace->host, sizeof rank_trace->host, "%.*s", (int)(close - open - 1), open + 1);
}

void tg_exported_join_rows(struct tg_document *document)
{
    struct tg_map rows = {
        0}; /* by process and title, an index plus one; or TG_NONE if several have that title */
    struct tg_file_thread *threads = document->threads.items;
    for (size_t i = 0; i < document->threads.count; i++) {
        const char *title = tg_names_get(&document->names, threads[i].name);
        uint64_t *row = tg_map_add(&rows, tg_hash_bytes((uint64_t)threads[i].pid, title, strlen(title)));
        *row = *row == 0 ? i + 1 : (uint64_t)TG_NONE;
    }
    for (size_t i = 0; i < document->threads.count; i++) {
        const char *title = tg_names_get(&document->names, threads[i].name), *mark = strrchr(title, '#');
        if (!mark || mark == title || mark[-1] != ' ' || !tg_parse_number(mark + 1, INT32_MAX, &(int64_t){0}))
            continue;
        const uint64_t *row =
            tg_map_find(&rows, tg_hash_bytes((uint64_t)threads[i].pid, title, (size_t)(mark - 1 - title)));
        if (row && *row != (uint64_t)TG_NONE) {
            threads[i].tid = threads[*row - 1].tid;
            threads[i].name = threads[*row - 1].name;
        }
    }
    tg_map_free(&rows);
}

bool tg_is_exported_operation_key(uint32_t key)
{
    switch (key) {
    case TG_STRING_OPERATION:
    case TG_STRING_OPERATIONS:
    case TG_STRING_COMMUNICATOR:
    case TG_STRING_MEMBERS:
    case TG_STRING_PEER:
    case TG_STRING_ROOT:
    case TG_STRING_TAG:
    case TG_STRING_SEQUENCE:
    case TG_STRING_BYTES:
        return true;
    default:
        return false;
    }
}

static int64_t kind_named(const char *name)
{
    for (int kind = 0; kind < TG_OPERATION_KIND_COUNT; kind++)
        if (strcmp(name, tg_operation_name(kind)) == 0)
            return kind;
    return TG_NONE;
}

/* The export shows an operation alike at its post and at its completion, so the call's name must tell which.
 */
static enum tg_phase phase_of(const char *call, enum tg_operation_kind kind)
{
    /* The first row that the name starts with counts. */
    static const struct {
        const char *start;
        enum tg_phase phase;
    } calls[] = {
        {"MPI_Wait", TG_COMPLETES},    {"MPI_Test", TG_COMPLETES},     {"MPI_Request_free", TG_COMPLETES},
        {"gloo:", TG_COMPLETES},       {"MPI_Intercomm", TG_BLOCKING}, {"MPI_I", TG_POSTS},
        {"MPI_Start", TG_POSTS},       {"MPI_Comm_idup", TG_POSTS},    {"MPI_Pready", TG_POSTS},
        {"MPI_File_i", TG_POSTS},      {"MPI_Rput", TG_POSTS},         {"MPI_Rget", TG_POSTS},
        {"MPI_Raccumulate", TG_POSTS}, {"c10d::", TG_POSTS},
    };
    for (size_t i = 0; kind != TG_PROBE && i < TG_COUNT(calls); i++)
        if (tg_starts_with(call, calls[i].start))
            return calls[i].phase;
    return TG_BLOCKING;
}

/* Operations without a sequence number can be alike in all else. So a key in `unfinished` has a count, and
 * each of its posts has a key of its own. */
static void add_post(struct tg_map *unfinished, uint64_t key, size_t index)
{
    uint64_t count = ++*tg_map_add(unfinished, key);
    *tg_map_add(unfinished, tg_hash_mix(key, count)) = index;
}

/* Takes the latest post with this key. Returns false if there is none. */
static bool take_post(struct tg_map *unfinished, uint64_t key, size_t *index)
{
    uint64_t *count = tg_map_find(unfinished, key);
    if (!count)
        return false;
    uint64_t own_key = tg_hash_mix(key, (*count)--);
    if (*count == 0)
        tg_map_remove(unfinished, key);
    *index = *tg_map_add(unfinished, own_key);
    tg_map_remove(unfinished, own_key);
    return true;
}

static void add_operation(const struct reader *reader, struct listed_operation *listed)
{
    const struct tg_seen_event *seen = reader->seen;
    const struct tg_event *event = seen->event;
    struct tg_rank_trace *rank_trace = reader->rank_trace;
    const char *call = tg_record_text(seen->record, &reader->document->interned, seen->record->name);
    listed->group.size = TG_NONE;
    listed->group.is_exported = true;
    listed->group.library = event->kind == TG_MPI_CALL ? TG_LIBRARY_MPI : TG_LIBRARY_PROCESS_GROUP;
    int64_t identity[] = {(int64_t)listed->group.id,
                          listed->kind,
                          listed->peer,
                          listed->tag,
                          listed->sequence,
                          tg_has_counterpart(listed->kind) ? 0 : listed->bytes};
    uint64_t key = tg_hash_bytes(0, identity, sizeof identity);
    uint32_t group = tg_rank_trace_add_group(rank_trace, listed->group);
    enum tg_phase phase = phase_of(call, listed->kind);
    size_t index = rank_trace->operations.count;
    if (phase != TG_COMPLETES || !take_post(reader->unfinished, key, &index)) {
        phase = phase == TG_COMPLETES && event->kind != TG_MPI_CALL ? TG_BLOCKING : phase;
        TG_APPEND(rank_trace->operations,
                  (struct tg_file_operation){.posted = event->start,
                                             .entered = phase & TG_POSTS ? event->start : TG_NOT_ENTERED,
                                             .left = TG_NOT_LEFT,
                                             .bytes = TG_MAX(listed->bytes, 0),
                                             .step = event->step,
                                             .number = TG_MAX(listed->sequence, TG_NONE),
                                             .posting_event = phase & TG_POSTS ? seen->number : TG_NONE,
                                             .completing_event = TG_NONE,
                                             .group = group,
                                             .peer = (int32_t)listed->peer,
                                             .tag = (int32_t)listed->tag,
                                             .comm_rank_in_title = TG_NONE,
                                             .kind = (uint8_t)listed->kind,
                                             .on_host = event->kind != TG_KERNEL});
    }
    if (phase == TG_POSTS) {
        add_post(reader->unfinished, key, index);
        return;
    }
    rank_trace->operations.items[index].left = tg_event_end(event);
    rank_trace->operations.items[index].completing_event = seen->number;
}

static void read_listed_operation(const struct reader *reader, struct tg_scanner *scanner,
                                  struct tg_bytes *text)
{
    struct listed_operation listed = {TG_NONE, 0, TG_NONE, TG_NONE, TG_NONE};
    while (tg_scan_key(scanner)) {
        if (tg_scanned(scanner, "operation"))
            listed.kind = kind_named(tg_scan_text(scanner, text));
        else if (tg_scanned(scanner, "communicator"))
            listed.group.id = strtoull(tg_scan_text(scanner, text), NULL, 16);
        else if (tg_scanned(scanner, "members"))
            tg_group_parse_members(&listed.group, tg_scan_text(scanner, text));
        else if (tg_scanned(scanner, "peer") || tg_scanned(scanner, "root"))
            tg_scan_integer(scanner, &listed.peer);
        else if (tg_scanned(scanner, "bytes"))
            tg_scan_integer(scanner, &listed.bytes);
        else if (tg_scanned(scanner, "tag"))
            tg_scan_integer(scanner, &listed.tag);
        else if (tg_scanned(scanner, "sequence"))
            tg_scan_integer(scanner, &listed.sequence);
        else
            tg_scan_skip(scanner, tg_scan_value(scanner));
    }
    if (listed.kind != TG_NONE)
        add_operation(reader, &listed);
    else
        free(listed.group.rank_ranges.items);
}

bool tg_exported_operations(const struct tg_document *document, struct tg_rank_trace *rank_trace,
                            struct tg_map *unfinished, const struct tg_seen_event *seen)
{
    const struct tg_file_record *record = seen->record;
    const struct tg_interned *interned = &document->interned;
    const struct reader reader = {document, rank_trace, unfinished, seen};
    if (record->type != TG_RECORD_SLICE)
        return false;
    const char *list = tg_record_string(record, interned, TG_STRING_OPERATIONS);
    if (*list == '[' && strstr(list, "\"communicator\":")) {
        struct tg_scanner scanner;
        struct tg_bytes text = {0};
        tg_scanner_open_text(&scanner, list);
        for (tg_scan_value(&scanner); tg_scan_item(&scanner);)
            if (tg_scan_enter(&scanner, TG_TOKEN_OBJECT))
                read_listed_operation(&reader, &scanner, &text);
        tg_scanner_close(&scanner);
        free(text.items);
        return true;
    }
    const char *communicator = tg_record_string(record, interned, TG_STRING_COMMUNICATOR);
    struct listed_operation listed = {kind_named(tg_record_string(record, interned, TG_STRING_OPERATION))};
    if (listed.kind == TG_NONE || (!*communicator && seen->event->kind != TG_KERNEL))
        return false;
    /* The members of such a kernel were inferred from the times, and will be again. */
    if (!*communicator) {
        TG_APPEND(rank_trace->operations, tg_blocking_operation(listed.kind, tg_unnamed_group(rank_trace),
                                                                seen->event, seen->number));
        return true;
    }
    listed.bytes = tg_record_integer(record, interned, TG_STRING_BYTES, 0);
    listed.peer = tg_record_integer(record, interned, TG_STRING_PEER,
                                    tg_record_integer(record, interned, TG_STRING_ROOT, TG_NONE));
    listed.tag = tg_record_integer(record, interned, TG_STRING_TAG, TG_NONE);
    listed.sequence = tg_record_integer(record, interned, TG_STRING_SEQUENCE, TG_NONE);
    listed.group.id = strtoull(communicator, NULL, 16);
    tg_group_parse_members(&listed.group, tg_record_string(record, interned, TG_STRING_MEMBERS));
    add_operation(&reader, &listed);
    return true;
}
