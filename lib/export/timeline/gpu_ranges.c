#include "export/timeline/gpu_ranges.h"

#include <string.h>

/* Each call and each piece of work visits all ranges that are open, so a thread keeps only this many. */
enum {
    MAX_OPEN = 256
};

/* Where these structs refer to each other, they hold an index plus one, or 0 for none. */

struct open_range {
    int64_t end, step;
    char *name;
    uint32_t range, link; /* They are made at the first call inside the range, as most ranges have none. */
};

struct tg_range_thread {
    TG_ARRAY(struct open_range) open;
};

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

/* Returns the event's thread, without the ranges that have ended. Start/end ranges may end in any order. */
static struct tg_range_thread *thread_at(struct tg_gpu_ranges *ranges, const struct tg_item *item)
{
    uint64_t *entry = tg_map_add(&ranges->thread_of_track, tg_track_key(item->track));
    if (*entry == 0)
        *entry = TG_APPEND(ranges->threads, (struct tg_range_thread){0}) + 1;
    struct tg_range_thread *thread = &ranges->threads.items[*entry - 1];
    size_t kept = 0;
    for (size_t i = 0; i < thread->open.count; i++) {
        struct open_range open = thread->open.items[i];
        open.link = kept == i ? open.link : 0;
        if (open.end > item->event->start)
            thread->open.items[kept++] = open;
        else
            free(open.name);
    }
    thread->open.count = kept;
    return thread;
}

/* NCCL's own ranges hold one call each, so a projection would only repeat the kernel. */
static bool belongs_to_nccl(const struct tg_item *range)
{
    const struct tg_arg *domain = tg_find_arg(range->batch, range->event, "domain", TG_ARG_TEXT);
    return domain && strcmp(tg_batch_string(range->batch, domain->value), "NCCL") == 0;
}

static void drop_oldest(struct tg_range_thread *thread, size_t count)
{
    for (size_t i = 0; i < thread->open.count; i++) {
        if (i < count) {
            free(thread->open.items[i].name);
        } else {
            thread->open.items[i].link = 0;
            thread->open.items[i - count] = thread->open.items[i];
        }
    }
    thread->open.count -= count;
}

void tg_gpu_ranges_enter(struct tg_gpu_ranges *ranges, const struct tg_item *range)
{
    if (belongs_to_nccl(range))
        return;
    struct tg_range_thread *thread = thread_at(ranges, range);
    if (thread->open.count == MAX_OPEN) {
        drop_oldest(thread, MAX_OPEN / 2);
        ranges->given_up += MAX_OPEN / 2;
    }
    char *name = strdup(range->name);
    if (!name)
        tg_out_of_memory();
    TG_APPEND(thread->open, (struct open_range){tg_event_end(range->event), range->event->step, name});
}

uint32_t tg_gpu_ranges_around(struct tg_gpu_ranges *ranges, const struct tg_item *call)
{
    struct tg_range_thread *thread = thread_at(ranges, call);
    uint32_t outer = 0;
    for (size_t i = 0; i < thread->open.count; i++) {
        struct open_range *open = &thread->open.items[i];
        if (!open->range) {
            uint32_t name = tg_names_add(&ranges->tables.strings, open->name);
            open->range = (uint32_t)TG_APPEND(ranges->ranges, (struct tg_host_range){open->step, name}) + 1;
        }
        if (!open->link)
            open->link = (uint32_t)TG_APPEND(ranges->links, (struct tg_range_link){open->range, outer}) + 1;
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

void tg_gpu_ranges_add_work(struct tg_gpu_ranges *ranges, uint32_t around, uint32_t stream,
                            struct tg_interval work)
{
    for (; around; around = ranges->links.items[around - 1].outer) {
        struct tg_projection *projection =
            projection_of(ranges, ranges->links.items[around - 1].range, stream);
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
    for (size_t i = 0; i < ranges->threads.count; i++) {
        drop_oldest(&ranges->threads.items[i], ranges->threads.items[i].open.count);
        free(ranges->threads.items[i].open.items);
    }
    free(ranges->threads.items);
    free(ranges->ranges.items);
    free(ranges->links.items);
    tg_map_free(&ranges->thread_of_track);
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
