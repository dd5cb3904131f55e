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

void tg_transfer_recordings(const struct tg_route *route, struct tg_recording_list *recordings,
                            struct tg_scratch *scratch)
{
    TG_TRANSFER_ARRAY(route, *recordings);
    for (size_t i = 0; i < recordings->count; i++) {
        struct tg_recording *recording = &recordings->items[i];
        TG_TRANSFER_ARRAY(route, recording->devices);
        TG_TRANSFER_ARRAY(route, recording->operations);
        TG_TRANSFER_ARRAY(route, recording->clock);
        TG_TRANSFER_ARRAY(route, recording->groups);
        for (size_t k = 0; k < recording->groups.count; k++)
            TG_TRANSFER_ARRAY(route, recording->groups.items[k].ranges);
        TG_TRANSFER_ARRAY(route, recording->packets);
        TG_TRANSFER_ARRAY(route, recording->held);
        transfer_extents(route, recording->packets.items, recording->packets.count, scratch);
        transfer_extents(route, recording->held.items, recording->held.count, scratch);
    }
    int error = scratch->error;
    tg_transfer(route, &error, sizeof error);
    if (error)
        scratch->error = error;
}
