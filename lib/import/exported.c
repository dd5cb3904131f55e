#include "import/exported.h"

#include <stdio.h>
#include <string.h>

#include "import/groups.h"
#include "import/kineto.h"

struct endpoint {
    int64_t kind, bytes, peer, tag, sequence;
    struct tg_group group;
};

struct reader {
    const struct tg_document *document;
    struct tg_recording *recording;
    struct tg_map *unfinished;
    const struct tg_sighting *sighting;
};

void tg_exported_host(const struct tg_document *document, struct tg_recording *recording)
{
    const char *title = tg_document_name(document, &document->process_names, (uint64_t)recording->rank + 1);
    const char *open = strchr(title, '('), *close = strrchr(title, ')');
    if (open && close && close > open)
        snprintf(recording->host, sizeof recording->host, "%.*s", (int)(close - open - 1), open + 1);
}

bool tg_is_exported_operation_key(uint32_t key)
{
    return key >= TG_WORD_OPERATION && key <= TG_WORD_BYTES;
}

static int64_t kind_named(const char *name)
{
    for (int kind = 0; kind < TG_OPERATION_KIND_COUNT; kind++)
        if (strcmp(name, tg_operation_name(kind)) == 0)
            return kind;
    return TG_NONE;
}

/* The export shows an operation alike where it is posted and where it completes. */
static enum tg_phase phase_of(const char *call, enum tg_operation_kind kind)
{
    if (kind == TG_PROBE)
        return TG_BLOCKING;
    if (tg_starts_with(call, "MPI_Wait") || tg_starts_with(call, "MPI_Test") || tg_starts_with(call, "gloo:"))
        return TG_COMPLETES;
    bool posts = tg_starts_with(call, "MPI_I") || tg_starts_with(call, "MPI_Start") ||
                 strcmp(call, "MPI_Comm_idup") == 0 || tg_starts_with(call, "c10d::");
    return posts ? TG_POSTS : TG_BLOCKING;
}

static void add_endpoint(const struct reader *reader, struct endpoint *endpoint)
{
    const struct tg_sighting *sighting = reader->sighting;
    const struct tg_event *event = sighting->event;
    struct tg_recording *recording = reader->recording;
    const char *call = tg_record_text(sighting->record, &reader->document->words, sighting->record->name);
    endpoint->group.size = TG_NONE;
    endpoint->group.is_exported = true;
    endpoint->group.library = event->kind == TG_MPI_CALL ? TG_LIBRARY_MPI : TG_LIBRARY_PROCESS_GROUP;
    int64_t identity[] = {(int64_t)endpoint->group.id, endpoint->kind, endpoint->peer, endpoint->tag,
                          endpoint->sequence};
    uint64_t key = tg_hash_bytes(0, identity, sizeof identity);
    uint32_t group = tg_recording_add_group(recording, endpoint->group);
    enum tg_phase phase = phase_of(call, endpoint->kind);
    const uint64_t *post = phase == TG_COMPLETES ? tg_map_find(reader->unfinished, key) : NULL;
    size_t index = post ? *post : recording->exchanges.count;
    if (post) {
        tg_map_remove(reader->unfinished, key);
    } else {
        phase = phase == TG_COMPLETES && event->kind != TG_MPI_CALL ? TG_BLOCKING : phase;
        TG_APPEND(recording->exchanges,
                  (struct tg_exchange){.posted = event->start,
                                       .entered = phase & TG_POSTS ? event->start : TG_NOT_ENTERED,
                                       .left = TG_NOT_LEFT,
                                       .bytes = TG_MAX(endpoint->bytes, 0),
                                       .step = event->step,
                                       .number = TG_MAX(endpoint->sequence, TG_NONE),
                                       .posting_event = phase & TG_POSTS ? sighting->number : TG_NONE,
                                       .completing_event = TG_NONE,
                                       .group = group,
                                       .peer = (int32_t)endpoint->peer,
                                       .tag = (int32_t)endpoint->tag,
                                       .place_in_title = TG_NONE,
                                       .kind = (uint8_t)endpoint->kind,
                                       .on_host = event->kind != TG_KERNEL});
    }
    if (phase == TG_POSTS) {
        *tg_map_add(reader->unfinished, key) = index;
        return;
    }
    recording->exchanges.items[index].left = tg_event_end(event);
    recording->exchanges.items[index].completing_event = sighting->number;
}

static void read_listed_endpoint(const struct reader *reader, struct tg_scanner *scanner,
                                 struct tg_bytes *text)
{
    struct endpoint endpoint = {TG_NONE, 0, TG_NONE, TG_NONE, TG_NONE};
    while (tg_scan_key(scanner)) {
        if (tg_scanned(scanner, "operation"))
            endpoint.kind = kind_named(tg_scan_text(scanner, text));
        else if (tg_scanned(scanner, "communicator"))
            endpoint.group.id = strtoull(tg_scan_text(scanner, text), NULL, 16);
        else if (tg_scanned(scanner, "members"))
            tg_group_parse_members(&endpoint.group, tg_scan_text(scanner, text));
        else if (tg_scanned(scanner, "peer") || tg_scanned(scanner, "root"))
            tg_scan_integer(scanner, &endpoint.peer);
        else
            tg_scan_integer(scanner, tg_scanned(scanner, "bytes")      ? &endpoint.bytes
                                     : tg_scanned(scanner, "tag")      ? &endpoint.tag
                                     : tg_scanned(scanner, "sequence") ? &endpoint.sequence
                                                                       : &(int64_t){0});
    }
    if (endpoint.kind != TG_NONE)
        add_endpoint(reader, &endpoint);
    else
        free(endpoint.group.runs.items);
}

bool tg_exported_operations(const struct tg_document *document, struct tg_recording *recording,
                            struct tg_map *unfinished, const struct tg_sighting *sighting)
{
    const struct tg_file_record *record = sighting->record;
    const struct tg_words *words = &document->words;
    const struct reader reader = {document, recording, unfinished, sighting};
    if (record->shape != TG_SHAPE_SLICE)
        return false;
    const char *list = tg_record_string(record, words, TG_WORD_OPERATIONS);
    if (*list == '[' && strstr(list, "\"communicator\":")) {
        struct tg_scanner scanner;
        struct tg_bytes text = {0};
        tg_scanner_open_text(&scanner, list);
        for (tg_scan_value(&scanner); tg_scan_item(&scanner);)
            if (tg_scan_enter(&scanner, TG_TOKEN_OBJECT))
                read_listed_endpoint(&reader, &scanner, &text);
        tg_scanner_close(&scanner);
        free(text.items);
        return true;
    }
    const char *communicator = tg_record_string(record, words, TG_WORD_COMMUNICATOR);
    struct endpoint endpoint = {*communicator ? kind_named(tg_record_string(record, words, TG_WORD_OPERATION))
                                              : TG_NONE};
    if (endpoint.kind == TG_NONE)
        return false;
    endpoint.bytes = tg_record_integer(record, words, TG_WORD_BYTES, 0);
    endpoint.peer = tg_record_integer(record, words, TG_WORD_PEER,
                                      tg_record_integer(record, words, TG_WORD_ROOT, TG_NONE));
    endpoint.tag = tg_record_integer(record, words, TG_WORD_TAG, TG_NONE);
    endpoint.sequence = tg_record_integer(record, words, TG_WORD_SEQUENCE, TG_NONE);
    endpoint.group.id = strtoull(communicator, NULL, 16);
    tg_group_parse_members(&endpoint.group, tg_record_string(record, words, TG_WORD_MEMBERS));
    add_endpoint(&reader, &endpoint);
    return true;
}
