#include "import/transfer.h"

#include <string.h>

static void transfer_paths(const struct tg_route *route, struct tg_import_file *files, size_t count)
{
    for (struct tg_import_file *file = files; file && file < files + count; file++) {
        struct tg_bytes path = {file->path, route->receives ? 0 : strlen(file->path) + 1};
        file->path = TG_TRANSFER_ARRAY(route, path);
    }
}

void tg_transfer_import_files(const struct tg_route *route, struct tg_import_files *files)
{
    TG_TRANSFER_ARRAY(route, files->traces);
    TG_TRANSFER_ARRAY(route, files->companions);
    transfer_paths(route, files->traces.items, files->traces.count);
    transfer_paths(route, files->companions.items, files->companions.count);
}

static void transfer_extents(const struct tg_route *route, struct tg_scratch_extent *extents, size_t count,
                             struct tg_scratch *scratch)
{
    for (size_t i = 0; i < count; i++) {
        void *data = tg_allocate(extents[i].size, 1);
        if (!route->receives)
            tg_scratch_read(scratch, extents[i], data);
        tg_transfer(route, data, extents[i].size);
        if (route->receives)
            extents[i] = tg_scratch_append(scratch, data, extents[i].size);
        free(data);
    }
}

void tg_transfer_rank_traces(const struct tg_route *route, struct tg_rank_trace_list *rank_traces,
                             struct tg_scratch *scratch)
{
    TG_TRANSFER_ARRAY(route, *rank_traces);
    for (size_t i = 0; i < rank_traces->count; i++) {
        struct tg_rank_trace *rank_trace = &rank_traces->items[i];
        TG_TRANSFER_ARRAY(route, rank_trace->devices);
        TG_TRANSFER_ARRAY(route, rank_trace->operations);
        TG_TRANSFER_ARRAY(route, rank_trace->clock);
        TG_TRANSFER_ARRAY(route, rank_trace->groups);
        for (size_t k = 0; k < rank_trace->groups.count; k++)
            TG_TRANSFER_ARRAY(route, rank_trace->groups.items[k].rank_ranges);
        TG_TRANSFER_ARRAY(route, rank_trace->packets);
        TG_TRANSFER_ARRAY(route, rank_trace->held);
        transfer_extents(route, rank_trace->packets.items, rank_trace->packets.count, scratch);
        transfer_extents(route, rank_trace->held.items, rank_trace->held.count, scratch);
    }
    int error = scratch->error;
    tg_transfer(route, &error, sizeof error);
    if (error)
        scratch->error = error;
}
