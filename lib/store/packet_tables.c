#include "store/packet_tables.h"

#include <string.h>

#include "store/inflate.h"
#include "store/unpack.h"

static bool load_table(const struct tg_packet_contents *contents, enum tg_batch_table table,
                       struct tg_bytes *planes, struct tg_batch *batch)
{
    size_t count = (size_t)contents->row.count[table];
    void *rows = tg_batch_set_rows(batch, table, count);
    struct tg_layout layout;
    if (count == 0)
        return true;
    tg_layout_of(&layout, &tg_batch_tables[table], contents->revision, contents->row.chunk_rows[table]);
    tg_rows_set_defaults(&layout, rows, count);
    struct tg_packet_view chunks = contents->chunks[table];
    for (size_t dataset = 0; dataset < layout.dataset_count; dataset++) {
        struct tg_field_group group = tg_layout_group(&layout, dataset);
        size_t size = layout.chunk_rows * group.size;
        TG_RESERVE(*planes, size + TG_PLANES_SLACK);
        for (size_t done = 0; done < count; done += layout.chunk_rows) {
            struct tg_packet_view chunk = tg_packet_take_chunk(&chunks);
            if (chunk.size == 0)
                memset(planes->items, 0, size);
            else if (!tg_inflate(chunk.data, chunk.size, (uint8_t *)planes->items, size))
                return false;
            for (const struct tg_field *field = group.fields; field < group.fields + group.count; field++)
                tg_chunk_scatter(&layout, field->column,
                                 (const uint8_t *)planes->items +
                                     (field->offset - group.offset) * layout.chunk_rows,
                                 rows, done, TG_MIN(count - done, layout.chunk_rows));
        }
    }
    return true;
}

bool tg_packet_load(const struct tg_packet_contents *contents, int world_size, struct tg_batch *batch)
{
    struct tg_bytes planes = {0};
    bool loaded = true;
    for (int table = 0; loaded && table < TG_BATCH_TABLE_COUNT; table++)
        loaded = load_table(contents, table, &planes, batch);
    free(planes.items);
    return loaded && tg_batch_link(batch, world_size);
}

bool tg_packet_rank_note(const struct tg_packet_contents *contents, struct tg_rank_note *note)
{
    struct tg_layout layout;
    if (contents->note_counts[TG_RANKS] == 0)
        return false;
    tg_layout_of(&layout, &tg_plain_tables[TG_RANKS], contents->revision, 0);
    tg_rows_restore(&layout, contents->notes[TG_RANKS], 1, note);
    return true;
}
