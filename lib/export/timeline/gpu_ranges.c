#include "export/timeline/gpu_ranges.h"

#include <string.h>

/* Where these structs refer to each other, they hold an index plus one, or 0 for none. */

struct tg_host_range {
    int64_t step;
    uint32_t name, last_projection;
};

/* A set of open ranges is its innermost range, and the set around that. */
struct tg_range_link {
    uint32_t range, outer;
};

struct tg_projection {
    int64_t start, end, step;
    uint32_t name, stream;
    uint32_t range, previous; /* `previous` is the same range's projection on another stream. */
};

/* NCCL's own ranges hold one call each, so a projection would only repeat the kernel. */
static bool belongs_to_nccl(const struct tg_item *range)
{
    const struct tg_arg *domain = tg_find_arg(range->batch, range->event, TG_KEY_DOMAIN, TG_ARG_TEXT);
    return domain && strcmp(tg_batch_string(range->batch, domain->value), "NCCL") == 0;
}

static uint64_t key_of(uint32_t stream, const char *name)
{
    return tg_hash_bytes(stream, name, strlen(name));
}

void tg_gpu_ranges_see(struct tg_gpu_ranges *ranges, const struct tg_item *item)
{
    if (item->event->kind == TG_GPU_RANGE) {
        uint64_t *end =
            tg_map_add(&ranges->imported_ends, key_of(tg_gpu_ranges_stream(ranges, item), item->name));
        *end = (uint64_t)TG_MAX(*end ? (int64_t)*end : INT64_MIN, tg_event_end(item->event));
    } else if ((item->event->kind != TG_RANGE && item->event->kind != TG_SPAN) || !belongs_to_nccl(item)) {
        tg_launch_ranges_see(&ranges->open, item);
    }
}

uint32_t tg_gpu_ranges_around(struct tg_gpu_ranges *ranges, const struct tg_item *call)
{
    tg_launch_ranges_find(&ranges->open, call);
    size_t count = ranges->only_fills_gaps ? ranges->open.borrowed : ranges->open.around.count;
    uint32_t outer = 0;
    for (size_t i = 0; i < count; i++) {
        struct tg_open_range *open = ranges->open.around.items[i];
        if (ranges->only_fills_gaps && open->is_step) {
            outer = 0;
            continue;
        }
        /* Most ranges have no call inside, and need neither of these. */
        if (!open->range) {
            uint32_t name = tg_names_add(&ranges->tables.strings, open->name);
            open->range = (uint32_t)TG_APPEND(ranges->ranges, (struct tg_host_range){open->step, name}) + 1;
        }
        if (!open->link || open->outer != outer)
            open->link = (uint32_t)TG_APPEND(ranges->links, (struct tg_range_link){open->range, outer}) + 1;
        open->outer = outer;
        outer = open->link;
    }
    return outer;
}

uint32_t tg_gpu_ranges_stream(struct tg_gpu_ranges *ranges, const struct tg_item *work)
{
    struct tg_track track = *work->track;
    track.name = tg_names_add(&ranges->tables.strings, "");
    return tg_batch_add_track(&ranges->tables, track);
}

static struct tg_projection *projection_of(struct tg_gpu_ranges *ranges, uint32_t index, uint32_t stream)
{
    struct tg_host_range *range = &ranges->ranges.items[index - 1];
    for (uint32_t i = range->last_projection; i; i = ranges->projections.items[i - 1].previous)
        if (ranges->projections.items[i - 1].stream == stream)
            return &ranges->projections.items[i - 1];
    TG_APPEND(ranges->projections, (struct tg_projection){INT64_MAX, INT64_MIN, range->step, range->name,
                                                          stream, index, range->last_projection});
    range->last_projection = (uint32_t)ranges->projections.count;
    return &TG_LAST(ranges->projections);
}

static bool is_shown_already(const struct tg_gpu_ranges *ranges, uint32_t range, uint32_t stream, int64_t end)
{
    if (ranges->imported_ends.count == 0)
        return false;
    const char *name = tg_batch_string(&ranges->tables, ranges->ranges.items[range - 1].name);
    const uint64_t *shown_until = tg_map_find(&ranges->imported_ends, key_of(stream, name));
    return shown_until && (int64_t)*shown_until >= end;
}

void tg_gpu_ranges_add_work(struct tg_gpu_ranges *ranges, uint32_t around, uint32_t stream,
                            struct tg_interval work)
{
    for (; around; around = ranges->links.items[around - 1].outer) {
        uint32_t range = ranges->links.items[around - 1].range;
        if (is_shown_already(ranges, range, stream, work.end))
            continue;
        struct tg_projection *projection = projection_of(ranges, range, stream);
        projection->start = TG_MIN(projection->start, work.first);
        projection->end = TG_MAX(projection->end, work.end);
    }
}

/* Of two that cover the same work, the outer range has the lower number. */
static int parents_first(const void *left, const void *right)
{
    const struct tg_projection *a = left, *b = right;
    return a->start != b->start ? TG_COMPARE(a->start, b->start)
           : a->end != b->end   ? TG_COMPARE(b->end, a->end)
                                : TG_COMPARE(a->range, b->range);
}

void tg_gpu_ranges_sort(struct tg_gpu_ranges *ranges)
{
    /* In a trace that shows no range on its streams, these few would suggest that no other range has GPU
     * work. */
    if (ranges->only_fills_gaps && ranges->imported_ends.count == 0)
        ranges->projections.count = 0;
    tg_launch_ranges_free(&ranges->open);
    free(ranges->ranges.items);
    free(ranges->links.items);
    tg_map_free(&ranges->imported_ends);
    TG_SORT(ranges->projections, parents_first);
}

bool tg_gpu_ranges_next(struct tg_gpu_ranges *ranges, const struct tg_event *before, struct tg_item *item)
{
    if (ranges->next == ranges->projections.count)
        return false;
    const struct tg_projection *next = &ranges->projections.items[ranges->next];
    ranges->current = (struct tg_event){
        .start = next->start, .duration = next->end - next->start, .step = next->step, .kind = TG_GPU_RANGE};
    if (tg_event_order(&ranges->current, before) > 0)
        return false;
    *item = (struct tg_item){&ranges->tables, &ranges->current, &ranges->tables.tracks.items[next->stream],
                             tg_batch_string(&ranges->tables, next->name)};
    ranges->next++;
    return true;
}

void tg_gpu_ranges_free(struct tg_gpu_ranges *ranges)
{
    tg_batch_free(&ranges->tables);
    free(ranges->projections.items);
    *ranges = (struct tg_gpu_ranges){0};
}
