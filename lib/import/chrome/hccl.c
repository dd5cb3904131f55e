#include "import/chrome/hccl.h"

#include <string.h>

#include "core/files.h"
#include "core/text.h"
#include "import/groups.h"
#include "import/report.h"
#include "import/text.h"
#include "store/schema.h"

/* Older releases number a rank's groups from 0 in place of naming them. No rank has more than this many. */
#define MAX_GROUP_INDEX 9999

void tg_hccl_survey(struct tg_document *document, const struct tg_draft *draft)
{
    bool is_operation = tg_starts_with(tg_draft_text(draft, &document->interned, draft->name), "hcom_");
    int64_t connection = TG_NONE;
    for (size_t i = 0; i < draft->args.count; i++) {
        const struct tg_arg *arg = &draft->args.items[i];
        if (arg->key == TG_STRING_TASK_TYPE)
            return;
        is_operation |= arg->key == TG_STRING_ALGORITHM;
        if (arg->type != TG_ARG_INTEGER || arg->value < 0)
            continue;
        if (arg->key == TG_STRING_CONNECTION_ID)
            connection = arg->value;
        if ((arg->key == TG_STRING_PLANE_SOURCE || arg->key == TG_STRING_PLANE_DESTINATION) &&
            arg->value < TG_MAX_RANKS) {
            uint64_t *size = tg_map_add(&document->hccl_sizes, draft->thread);
            *size = TG_MAX(*size, (uint64_t)arg->value + 1);
        }
    }
    document->has_connections |= connection != TG_NONE;
    if (is_operation)
        tg_map_add(&document->hccl_connections, (uint64_t)connection);
}

static void read_groups(struct tg_document *document, struct tg_scanner *scanner)
{
    struct tg_bytes text = {0};
    while (tg_scan_key(scanner)) {
        uint64_t key = tg_hash_bytes(0, scanner->text, scanner->length);
        if (!tg_scan_enter(scanner, TG_TOKEN_OBJECT))
            continue;
        while (tg_scan_key(scanner)) {
            if (!tg_scanned(scanner, "global_ranks")) {
                tg_scan_skip(scanner, tg_scan_value(scanner));
                continue;
            }
            const char *ranks = tg_scan_text(scanner, &text);
            if (scanner->state == TG_SCAN_VALID)
                *tg_map_add(&document->group_ranks, key) = tg_names_add(&document->names, ranks);
        }
    }
    free(text.items);
}

void tg_hccl_read_members(struct tg_document *document)
{
    struct tg_path path = tg_path_format("%s/../" TG_ASCEND_METADATA, tg_path_folder(document->path).text);
    struct tg_scanner scanner;
    if (!tg_starts_with(basename(document->path), "trace_view.json") || !tg_scanner_open(&scanner, path.text))
        return;
    bool is_object = tg_scan_enter(&scanner, TG_TOKEN_OBJECT);
    while (is_object && tg_scan_key(&scanner)) {
        if (!tg_scanned(&scanner, "parallel_group_info"))
            tg_scan_skip(&scanner, tg_scan_value(&scanner));
        else if (tg_scan_enter(&scanner, TG_TOKEN_OBJECT))
            read_groups(document, &scanner);
    }
    if (scanner.state != TG_SCAN_VALID)
        tg_report(path.text, "warning: it is damaged, so the members of some groups may be missed");
    tg_scanner_close(&scanner);
}

/* An operation's name ends in the last digits of its group's hash, its number and its iteration. Returns a
 * hash of those digits: the 428 of hcom_allReduce__428_0_1, or of allreduceAicpuKernel_428_0_1. */
static uint64_t tag_in_name(const char *name)
{
    const char *tag = tg_starts_with(name, "hcom_") ? strstr(name, "__") : NULL;
    if (tag)
        return tg_hash_bytes(0, tag + 2, strcspn(tag + 2, "_"));
    tag = name + strlen(name);
    for (int field = 0; field < 3 && tag; field++)
        tag = memrchr(name, '_', (size_t)(tag - name));
    return tag ? tg_hash_bytes(0, tag + 1, strcspn(tag + 1, "_")) : 0;
}

/* Returns a hash of the NAME in "Group NAME Communication", or 0 if the row has no name that all ranks share.
 */
static uint64_t name_of_row(const char *row)
{
    if (!tg_starts_with(row, "Group "))
        return 0;
    const char *name = row + strlen("Group "), *after_index = name;
    size_t length = strcspn(name, " ");
    bool is_index =
        tg_take_number(&after_index, MAX_GROUP_INDEX, &(int64_t){0}) && after_index == name + length;
    return is_index ? 0 : tg_hash_bytes(0, name, length);
}

static int64_t size_in_planes(const struct tg_document *document, const struct tg_file_thread *row)
{
    int64_t size = TG_NONE;
    for (int64_t tid = row->tid; tid < INT64_MAX;) {
        const uint64_t *plus_one = tg_map_find(&document->thread_index, tg_thread_key(row->pid, ++tid));
        const uint64_t *seen = plus_one ? tg_map_find(&document->hccl_sizes, *plus_one - 1) : NULL;
        if (!seen)
            break;
        size = TG_MAX(size, (int64_t)*seen);
    }
    return size;
}

struct tg_group tg_hccl_group(const struct tg_document *document, const struct tg_file_record *record)
{
    const struct tg_file_thread *row = &document->threads.items[record->thread];
    const char *name = tg_record_text(record, &document->interned, record->name);
    uint64_t row_name = name_of_row(tg_names_get(&document->names, row->name));
    /* What the AI CPU carries out is listed and numbered apart, and may repeat the group's other operations.
     */
    bool is_on_ai_cpu = strstr(name, "AicpuKernel") != NULL;
    struct tg_group group = {.id = tg_hash_mix(row_name ? row_name : tag_in_name(name), is_on_ai_cpu),
                             .size = tg_record_integer(record, &document->interned, TG_STRING_RANK_SIZE, 0),
                             .library = TG_LIBRARY_PROCESS_GROUP};
    tg_group_parse_members(&group, tg_document_name(document, &document->group_ranks, row_name));
    if (group.size <= 0 || group.size > TG_MAX_RANKS)
        group.size = group.rank_ranges.count > 0 ? tg_group_count(&group) : size_in_planes(document, row);
    return group;
}
