#include "import/chrome/document.h"

void tg_document_start(struct tg_document *document, const char *path, const char *scratch_folder)
{
    *document = (struct tg_document){.path = path,
                                     .records.scratch.folder = scratch_folder,
                                     .begins_and_ends.scratch.folder = scratch_folder,
                                     .rank = TG_NONE,
                                     .world_size = TG_NONE,
                                     .first_positive = INT64_MAX,
                                     .last_end = INT64_MIN};
    tg_interned_start(&document->interned);
    tg_names_add(&document->names, "");
}

void tg_document_add(struct tg_document *document, const struct tg_draft *draft)
{
    int64_t pid = document->threads.items[draft->thread].pid;
    tg_draft_pack(draft, tg_sorter_add(&document->records, document->is_export ? (uint32_t)pid : 0,
                                       draft->start, draft->duration));
}

const char *tg_document_name(const struct tg_document *document, const struct tg_map *map, uint64_t key)
{
    const uint64_t *name = tg_map_find(map, key);
    return tg_names_get(&document->names, name ? (uint32_t)*name : 0);
}

void tg_document_free(struct tg_document *document)
{
    tg_interned_free(&document->interned);
    tg_sorter_free(&document->records);
    tg_sorter_free(&document->begins_and_ends);
    free(document->threads.items);
    free(document->devices.items);
    tg_names_free(&document->names);
    tg_map_free(&document->thread_index);
    tg_map_free(&document->process_names);
    tg_map_free(&document->process_labels);
    tg_map_free(&document->group_ranks);
    tg_map_free(&document->hccl_connections);
    tg_map_free(&document->hccl_sizes);
}
