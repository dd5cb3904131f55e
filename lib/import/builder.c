#include "import/builder.h"

#include <assert.h>
#include <string.h>

#include "store/packet.h"

/* A batch of this many rows is ended even in the middle of an instant. */
#define OVERFULL_ROWS (1 << 18)

uint32_t tg_open_batch_string(struct tg_open_batch *open, uint32_t id, size_t id_count, const char *text)
{
    assert(id < id_count);
    if (!open->string_cache)
        open->string_cache = tg_allocate(id_count, sizeof *open->string_cache);
    uint32_t *plus_one = &open->string_cache[id];
    if (*plus_one == 0)
        *plus_one = tg_names_add(&open->batch.strings, text) + 1;
    return *plus_one - 1;
}

struct tg_event *tg_open_batch_event(struct tg_open_batch *open, int64_t number)
{
    return number >= open->first_event ? &open->batch.events.items[number - open->first_event] : NULL;
}

void tg_open_batch_add_arg(struct tg_open_batch *open, int64_t number, struct tg_arg arg)
{
    TG_APPEND(open->late_args, (struct tg_late_arg){arg, (uint32_t)(number - open->first_event),
                                                    (uint32_t)open->late_args.count});
}

static int compare_late_args(const void *left, const void *right)
{
    const struct tg_late_arg *a = left, *b = right;
    return a->event != b->event ? TG_COMPARE(a->event, b->event) : TG_COMPARE(a->order, b->order);
}

/* This works from the back, so that the arguments can move up in place. */
static void insert_late_args(struct tg_open_batch *open)
{
    struct tg_batch *batch = &open->batch;
    size_t late = open->late_args.count;
    TG_SORT(open->late_args, compare_late_args);
    struct tg_arg *args = TG_RESERVE(batch->args, batch->args.count + late);
    batch->args.count += late;
    for (size_t index = batch->events.count; late > 0;) {
        struct tg_event *event = &batch->events.items[--index];
        uint32_t own = event->arg_count;
        for (; late > 0 && open->late_args.items[late - 1].event == index; late--, event->arg_count++)
            args[event->first_arg + own + late - 1] = open->late_args.items[late - 1].arg;
        memmove(args + event->first_arg + late, args + event->first_arg, own * sizeof *args);
        event->first_arg += (uint32_t)late;
    }
    open->late_args.count = 0;
}

/* A held batch is written as each table's number of rows, and then those rows. */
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

static void flush(struct tg_builder *builder, struct tg_open_batch *open)
{
    struct tg_batch *batch = &open->batch;
    struct tg_bytes *packet = &builder->packet;
    if (batch->events.count == 0)
        return;
    insert_late_args(open);
    if (builder->sink.take) {
        builder->sink.take(builder->sink.context, batch, builder->rank_trace.base);
    } else if (open == &builder->held) {
        dump(batch, packet);
        TG_APPEND(builder->rank_trace.held,
                  tg_scratch_append(builder->scratch, packet->items, packet->count));
    } else {
        tg_packet_encode(packet, 0, (struct tg_batch_row){0}, batch, &(struct tg_notes){0});
        TG_APPEND(builder->rank_trace.packets,
                  tg_scratch_append(builder->scratch, packet->items, packet->count));
    }
    open->first_event += (int64_t)batch->events.count;
    batch->events.count = batch->args.count = batch->tracks.count = 0;
    tg_map_clear(&batch->track_index);
    tg_names_free(&batch->strings);
    free(open->string_cache);
    open->string_cache = NULL;
}

void tg_builder_start(struct tg_builder *builder, struct tg_scratch *scratch, int64_t rank)
{
    *builder = (struct tg_builder){.scratch = scratch,
                                   .rank_trace = {.rank = rank,
                                                  .world_size = TG_NONE,
                                                  .node = TG_NONE,
                                                  .first_step = TG_NONE,
                                                  .last_step = TG_NONE}};
}

struct tg_open_batch *tg_builder_batch_for(struct tg_builder *builder, const struct tg_event *event,
                                           bool communicates)
{
    struct tg_open_batch *open = &builder->plain;
    if (communicates)
        open = &builder->held;
    else if (event->kind == TG_MARK || event->kind == TG_COUNTER || event->kind == TG_SPAN)
        open = &builder->marks;
    /* An arrow is added to its event after all events of that instant. So a full batch is ended between two
     * instants where it can be. */
    const struct tg_batch *batch = &open->batch;
    if (tg_batch_is_full(batch) &&
        (TG_LAST(batch->events).start != event->start ||
         batch->events.count + batch->args.count + batch->strings.text.count / 32 > OVERFULL_ROWS))
        flush(builder, open);
    return open;
}

int64_t tg_builder_add_event(struct tg_builder *builder, struct tg_open_batch *open, struct tg_event event)
{
    struct tg_rank_trace *rank_trace = &builder->rank_trace;
    bool is_first = rank_trace->events++ == 0;
    rank_trace->begin = is_first ? event.start : TG_MIN(rank_trace->begin, event.start);
    rank_trace->end = is_first ? tg_event_end(&event) : TG_MAX(rank_trace->end, tg_event_end(&event));
    if (event.step != TG_NONE && (rank_trace->first_step == TG_NONE || event.step < rank_trace->first_step))
        rank_trace->first_step = event.step;
    rank_trace->last_step = TG_MAX(rank_trace->last_step, event.step);
    rank_trace->has_gpu_work |= tg_is_gpu_work(event.kind);
    tg_batch_add_event(&open->batch, event);
    return tg_open_batch_next_number(open) - 1;
}

struct tg_rank_trace tg_builder_finish(struct tg_builder *builder)
{
    struct tg_open_batch *batches[] = {&builder->plain, &builder->marks, &builder->held};
    for (size_t i = 0; i < TG_COUNT(batches); i++) {
        flush(builder, batches[i]);
        tg_batch_free(&batches[i]->batch);
        free(batches[i]->string_cache);
        free(batches[i]->late_args.items);
    }
    free(builder->packet.items);
    tg_map_free(&builder->rank_trace.group_index);
    return builder->rank_trace;
}
