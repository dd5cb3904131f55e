#include "import/builder.h"

#include <string.h>

#include "store/packet.h"

#define OVERFULL_ROWS (1 << 18)

uint32_t tg_builder_string(struct tg_builder *builder, const struct tg_file_record *record, uint32_t string)
{
    if (string & TG_OWN_TEXT)
        return tg_names_add(&builder->batch.strings, tg_record_text(record, builder->interned, string));
    if (!builder->string_cache)
        builder->string_cache = tg_allocate(builder->interned->offsets.count, sizeof *builder->string_cache);
    uint32_t *plus_one = &builder->string_cache[string];
    if (*plus_one == 0)
        *plus_one = tg_names_add(&builder->batch.strings, tg_interned_get(builder->interned, string)) + 1;
    return *plus_one - 1;
}

struct tg_event *tg_builder_event(struct tg_builder *builder, int64_t number)
{
    return number >= builder->first_event ? &builder->batch.events.items[number - builder->first_event]
                                          : NULL;
}

void tg_builder_add_arg(struct tg_builder *builder, int64_t number, struct tg_arg arg)
{
    TG_APPEND(builder->late_args, (struct tg_late_arg){arg, (uint32_t)(number - builder->first_event),
                                                       (uint32_t)builder->late_args.count});
}

static int compare_late_args(const void *left, const void *right)
{
    const struct tg_late_arg *a = left, *b = right;
    return a->event != b->event ? TG_COMPARE(a->event, b->event) : TG_COMPARE(a->order, b->order);
}

/* From the back, so that the arguments can move up in place. */
static void insert_late_args(struct tg_builder *builder)
{
    struct tg_batch *batch = &builder->batch;
    size_t late = builder->late_args.count;
    TG_SORT(builder->late_args, compare_late_args);
    struct tg_arg *args = TG_RESERVE(batch->args, batch->args.count + late);
    batch->args.count += late;
    for (size_t index = batch->events.count; late > 0;) {
        struct tg_event *event = &batch->events.items[--index];
        uint32_t own = event->arg_count;
        for (; late > 0 && builder->late_args.items[late - 1].event == index; late--, event->arg_count++)
            args[event->first_arg + own + late - 1] = builder->late_args.items[late - 1].arg;
        memmove(args + event->first_arg + late, args + event->first_arg, own * sizeof *args);
        event->first_arg += (uint32_t)late;
    }
    builder->late_args.count = 0;
}

/* Each table's number of rows, and then the rows. */
static void dump(const struct tg_batch *batch, struct tg_bytes *bytes)
{
    bytes->count = 0;
    for (int table = 0; table < TG_BATCH_TABLE_COUNT; table++) {
        struct tg_rows rows = tg_batch_rows(batch, table);
        tg_bytes_append(bytes, &rows.count, sizeof rows.count);
        tg_bytes_append(bytes, rows.items, rows.count * tg_batch_tables[table].row_size);
    }
}

bool tg_load_held(struct tg_scratch *scratch, struct tg_scratch_extent extent, struct tg_batch *batch)
{
    for (int table = 0; table < TG_BATCH_TABLE_COUNT; table++) {
        size_t count;
        if (!tg_scratch_read(scratch, (struct tg_scratch_extent){extent.offset, sizeof count}, &count))
            return false;
        extent =
            (struct tg_scratch_extent){extent.offset + sizeof count, count * tg_batch_tables[table].row_size};
        if (!tg_scratch_read(scratch, extent, tg_batch_set_rows(batch, table, count)))
            return false;
        extent.offset += extent.size;
    }
    return true;
}

void tg_builder_flush(struct tg_builder *builder)
{
    struct tg_batch *batch = &builder->batch;
    struct tg_bytes *packet = &builder->packet;
    if (batch->events.count == 0)
        return;
    insert_late_args(builder);
    if (builder->holds) {
        dump(batch, packet);
        TG_APPEND(builder->recording->held,
                  tg_scratch_append(builder->scratch, packet->items, packet->count));
    } else {
        tg_packet_encode(packet, 0, (struct tg_batch_row){0}, batch, &(struct tg_notes){0});
        TG_APPEND(builder->recording->packets,
                  tg_scratch_append(builder->scratch, packet->items, packet->count));
    }
    builder->first_event += (int64_t)batch->events.count;
    batch->events.count = batch->args.count = batch->tracks.count = 0;
    tg_map_clear(&batch->track_index);
    tg_names_free(&batch->strings);
    free(builder->string_cache);
    builder->string_cache = NULL;
}

/* The flows of an instant follow its slices, so a batch is ended between two instants if it can be. */
void tg_builder_make_room(struct tg_builder *builder, int64_t start)
{
    const struct tg_batch *batch = &builder->batch;
    if (tg_batch_is_full(batch) &&
        (TG_LAST(batch->events).start != start ||
         batch->events.count + batch->args.count + batch->strings.text.count / 32 > OVERFULL_ROWS))
        tg_builder_flush(builder);
}

void tg_builder_free(struct tg_builder *builder)
{
    tg_batch_free(&builder->batch);
    free(builder->string_cache);
    free(builder->late_args.items);
    free(builder->packet.items);
}
