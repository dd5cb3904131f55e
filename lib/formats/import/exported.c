#include "formats/import/exported.h"

#include <stdio.h>
#include <string.h>

#include "formats/import/groups.h"
#include "formats/import/kineto.h"

struct side {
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

static void add_side(const struct reader *reader, struct side *side)
{
    const struct tg_sighting *sighting = reader->sighting;
    const struct tg_event *event = sighting->event;
    struct tg_recording *recording = reader->recording;
    const char *call = tg_record_text(sighting->record, &reader->document->words, sighting->record->name);
    side->group.size = TG_NONE;
    side->group.is_exported = true;
    side->group.library = event->kind == TG_MPI_CALL ? TG_LIBRARY_MPI : TG_LIBRARY_PROCESS_GROUP;
    int64_t identity[] = {(int64_t)side->group.id, side->kind, side->peer, side->tag, side->sequence};
    uint64_t key = tg_hash_bytes(0, identity, sizeof identity);
    uint32_t group = tg_recording_add_group(recording, side->group);
    enum tg_phase phase = phase_of(call, side->kind);
    const uint64_t *post = phase == TG_COMPLETES ? tg_map_find(reader->unfinished, key) : NULL;
    size_t index = post ? *post : recording->exchanges.count;
    if (post) {
        tg_map_remove(reader->unfinished, key);
    } else {
        phase = phase == TG_COMPLETES && event->kind != TG_MPI_CALL ? TG_BLOCKING : phase;
        TG_APPEND(recording->exchanges,
                  (struct tg_exchange){.posted = event->start,
                                       .entered = phase & TG_POSTS ? event->start : INT64_MIN,
                                       .left = INT64_MAX,
                                       .bytes = TG_MAX(side->bytes, 0),
                                       .step = event->step,
                                       .number = TG_MAX(side->sequence, TG_NONE),
                                       .posting_event = phase & TG_POSTS ? sighting->number : TG_NONE,
                                       .completing_event = TG_NONE,
                                       .group = group,
                                       .peer = (int32_t)side->peer,
                                       .tag = (int32_t)side->tag,
                                       .place_in_title = TG_NONE,
                                       .kind = (uint8_t)side->kind,
                                       .on_host = event->kind != TG_KERNEL});
    }
    if (phase == TG_POSTS) {
        *tg_map_add(reader->unfinished, key) = index;
        return;
    }
    recording->exchanges.items[index].left = tg_event_end(event);
    recording->exchanges.items[index].completing_event = sighting->number;
}

static void read_listed_side(const struct reader *reader, struct tg_scanner *scanner, struct tg_bytes *text)
{
    struct side side = {TG_NONE, 0, TG_NONE, TG_NONE, TG_NONE};
    while (tg_scan_key(scanner)) {
        if (tg_scanned(scanner, "operation"))
            side.kind = kind_named(tg_scan_text(scanner, text));
        else if (tg_scanned(scanner, "communicator"))
            side.group.id = strtoull(tg_scan_text(scanner, text), NULL, 16);
        else if (tg_scanned(scanner, "members"))
            tg_group_parse_members(&side.group, tg_scan_text(scanner, text));
        else if (tg_scanned(scanner, "peer") || tg_scanned(scanner, "root"))
            tg_scan_integer(scanner, &side.peer);
        else
            tg_scan_integer(scanner, tg_scanned(scanner, "bytes")      ? &side.bytes
                                     : tg_scanned(scanner, "tag")      ? &side.tag
                                     : tg_scanned(scanner, "sequence") ? &side.sequence
                                                                       : &(int64_t){0});
    }
    if (side.kind != TG_NONE)
        add_side(reader, &side);
    else
        free(side.group.runs.items);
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
                read_listed_side(&reader, &scanner, &text);
        tg_scanner_close(&scanner);
        free(text.items);
        return true;
    }
    const char *communicator = tg_record_string(record, words, TG_WORD_COMMUNICATOR);
    struct side side = {*communicator ? kind_named(tg_record_string(record, words, TG_WORD_OPERATION))
                                      : TG_NONE};
    if (side.kind == TG_NONE)
        return false;
    side.bytes = tg_record_integer(record, words, TG_WORD_BYTES, 0);
    side.peer = tg_record_integer(record, words, TG_WORD_PEER,
                                  tg_record_integer(record, words, TG_WORD_ROOT, TG_NONE));
    side.tag = tg_record_integer(record, words, TG_WORD_TAG, TG_NONE);
    side.sequence = tg_record_integer(record, words, TG_WORD_SEQUENCE, TG_NONE);
    side.group.id = strtoull(communicator, NULL, 16);
    tg_group_parse_members(&side.group, tg_record_string(record, words, TG_WORD_MEMBERS));
    add_side(&reader, &side);
    return true;
}
