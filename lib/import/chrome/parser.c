#include "import/chrome/parser.h"

#include <errno.h>
#include <string.h>

#include "core/text.h"
#include "import/chrome/begin_end.h"
#include "import/chrome/events.h"
#include "import/report.h"
#include "import/text.h"
#include "store/schema.h"

struct reader {
    struct tg_document *document;
    struct tg_scanner scanner;
    struct tg_bytes text;
};

static uint32_t read_name(struct reader *reader)
{
    return tg_names_add(&reader->document->names, tg_scan_text(&reader->scanner, &reader->text));
}

static void skip_value(struct reader *reader)
{
    tg_scan_skip(&reader->scanner, tg_scan_value(&reader->scanner));
}

static void read_rank(struct reader *reader, int64_t *rank)
{
    if (!tg_scan_integer(&reader->scanner, rank) || *rank < 0)
        *rank = TG_NONE;
    else if (*rank >= TG_MAX_RANKS)
        tg_scan_fail(&reader->scanner, "a rank or a world size is above the limit of 16,777,215");
}

static void read_objects(struct reader *reader, void (*read)(struct reader *reader))
{
    if (tg_scan_enter(&reader->scanner, TG_TOKEN_ARRAY))
        while (tg_scan_item(&reader->scanner))
            if (tg_scan_enter(&reader->scanner, TG_TOKEN_OBJECT))
                read(reader);
}

static void read_group(struct reader *reader)
{
    uint64_t key = 0;
    uint32_t ranks = 0;
    while (tg_scan_key(&reader->scanner)) {
        if (tg_scanned(&reader->scanner, "pg_name"))
            key = tg_text_key(tg_scan_text(&reader->scanner, &reader->text));
        else if (tg_scanned(&reader->scanner, "ranks"))
            ranks = read_name(reader);
        else
            skip_value(reader);
    }
    *tg_map_add(&reader->document->group_ranks, key) = ranks;
}

static void read_device(struct reader *reader)
{
    struct tg_device_note note = {0};
    int64_t id = (int64_t)reader->document->devices.count;
    while (tg_scan_key(&reader->scanner)) {
        if (tg_scanned(&reader->scanner, "id"))
            tg_scan_integer(&reader->scanner, &id);
        else if (tg_scanned(&reader->scanner, "name"))
            tg_copy_text(note.name, sizeof note.name, tg_scan_text(&reader->scanner, &reader->text));
        else if (tg_scanned(&reader->scanner, "uuid"))
            tg_copy_text(note.uuid, sizeof note.uuid, tg_scan_text(&reader->scanner, &reader->text));
        else if (tg_scanned(&reader->scanner, "bus_id"))
            tg_copy_text(note.bus_id, sizeof note.bus_id, tg_scan_text(&reader->scanner, &reader->text));
        else
            skip_value(reader);
    }
    note.device = (int32_t)id;
    TG_APPEND(reader->document->devices, note);
}

static void read_distributed_info(struct reader *reader)
{
    while (tg_scan_key(&reader->scanner)) {
        if (tg_scanned(&reader->scanner, "rank"))
            read_rank(reader, &reader->document->rank);
        else if (tg_scanned(&reader->scanner, "world_size"))
            read_rank(reader, &reader->document->world_size);
        else if (tg_scanned(&reader->scanner, "pg_config"))
            read_objects(reader, read_group);
        else
            skip_value(reader);
    }
}

/* Only an export of ours has both an origin and a world size here. */
static void read_other_data(struct reader *reader)
{
    struct tg_document *document = reader->document;
    int64_t origin = 0, world_size = TG_NONE;
    bool has_origin = false;
    while (tg_scan_key(&reader->scanner)) {
        if (tg_scanned(&reader->scanner, "origin_ns"))
            has_origin = tg_scan_integer(&reader->scanner, &origin);
        else if (tg_scanned(&reader->scanner, "world_size"))
            read_rank(reader, &world_size);
        else
            skip_value(reader);
    }
    if (!has_origin || world_size == TG_NONE)
        return;
    if (document->threads.count > 0)
        tg_scan_fail(&reader->scanner, "in an export of tracegather, otherData must come before traceEvents");
    document->is_export = document->has_base = true;
    document->base = origin;
    document->world_size = world_size;
}

static void read_key(struct reader *reader)
{
    struct tg_document *document = reader->document;
    struct tg_scanner *scanner = &reader->scanner;
    if (tg_scanned(scanner, "traceEvents")) {
        if (tg_scan_value(scanner) == TG_TOKEN_ARRAY)
            tg_read_events(document, scanner);
        else
            tg_scan_fail(scanner, "traceEvents is not a list");
    } else if (tg_scanned(scanner, "baseTimeNanoseconds")) {
        document->has_base = tg_scan_integer(scanner, &document->base);
        if (!document->has_base)
            tg_scan_fail(scanner, "baseTimeNanoseconds is not a time");
    } else if (tg_scanned(scanner, "host_name")) {
        document->host = read_name(reader);
        document->host = strcmp(reader->text.items, "null") == 0 ? 0 : document->host;
    } else if (tg_scanned(scanner, "deviceProperties")) {
        read_objects(reader, read_device);
    } else if (tg_scanned(scanner, "distributedInfo")) {
        if (tg_scan_enter(scanner, TG_TOKEN_OBJECT))
            read_distributed_info(reader);
    } else if (tg_scanned(scanner, "otherData")) {
        if (tg_scan_enter(scanner, TG_TOKEN_OBJECT))
            read_other_data(reader);
    } else {
        skip_value(reader);
    }
}

static void read_root(struct reader *reader)
{
    struct tg_scanner *scanner = &reader->scanner;
    enum tg_token token = tg_scan_value(scanner);
    if (token == TG_TOKEN_ARRAY) {
        tg_read_events(reader->document, scanner);
        /* At depth 1, the file ended between two events. */
        if (scanner->state == TG_SCAN_TRUNCATED && scanner->depth == 1 &&
            !tg_input_is_truncated(scanner->input)) {
            tg_report(reader->document->path, "note: the list has no closing bracket, as the format allows");
            scanner->state = TG_SCAN_VALID;
        }
    } else if (token == TG_TOKEN_OBJECT) {
        while (tg_scan_key(scanner))
            read_key(reader);
    } else {
        tg_scan_fail(scanner, "a trace begins with { or [");
    }
    tg_scan_finish(scanner);
}

bool tg_parse_document(struct tg_document *document)
{
    const char *path = document->path;
    struct reader reader = {document};
    if (!tg_scanner_open(&reader.scanner, path)) {
        tg_report(path, "cannot be read: %s", strerror(errno));
        return false;
    }
    reader.scanner.options = document->options;
    read_root(&reader);
    document->is_truncated = reader.scanner.state == TG_SCAN_TRUNCATED;
    bool valid = tg_report_scan(path, &reader.scanner);
    tg_scanner_close(&reader.scanner);
    free(reader.text.items);
    if (valid)
        tg_pair_begins_and_ends(document);
    return valid && tg_scratch_check(&document->begins_and_ends.scratch) &&
           tg_scratch_check(&document->records.scratch);
}
