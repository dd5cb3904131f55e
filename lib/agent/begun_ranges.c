#include "agent/begun_ranges.h"

#include <string.h>

#include "agent/checkpoint.h"

/* A range in a checkpoint. Its label follows it. */
struct saved_range {
    uint64_t window_step;
    int64_t thread;
    struct tg_boundary_record begin;
};

_Static_assert(sizeof(struct saved_range) ==
                   sizeof(struct tg_begun_range) - offsetof(struct tg_begun_range, window_step),
               "a range is saved from its window_step on");

void tg_begun_add(struct tg_begun_ranges *set, uint64_t window_step, int64_t thread,
                  struct tg_boundary_record begin, const void *label)
{
    struct tg_begun_range *range = malloc(offsetof(struct tg_begun_range, begin) + begin.head.size);
    if (!range)
        tg_out_of_memory();
    uint64_t *entry = tg_map_add(&set->newest_by_id, begin.range);
    *range = (struct tg_begun_range){.older = set->newest,
                                     .older_with_id = tg_map_pointer(*entry),
                                     .window_step = window_step,
                                     .thread = thread,
                                     .begin = begin};
    memcpy(range + 1, label, begin.head.size - sizeof begin);
    *entry = (uintptr_t)range;
    if (range->older_with_id)
        range->older_with_id->newer_with_id = range;
    *(set->newest ? &set->newest->newer : &set->oldest) = range;
    set->newest = range;
    set->count++;
    set->record_bytes += begin.head.size;
}

struct tg_begun_range *tg_begun_find(const struct tg_begun_ranges *set, uint64_t id)
{
    if (set->newest && set->newest->begin.range == id)
        return set->newest;
    const uint64_t *entry = tg_map_find(&set->newest_by_id, id);
    return entry ? tg_map_pointer(*entry) : NULL;
}

void tg_begun_remove(struct tg_begun_ranges *set, struct tg_begun_range *range)
{
    *(range->older ? &range->older->newer : &set->oldest) = range->newer;
    *(range->newer ? &range->newer->older : &set->newest) = range->older;
    if (range->older_with_id)
        range->older_with_id->newer_with_id = range->newer_with_id;
    if (range->newer_with_id)
        range->newer_with_id->older_with_id = range->older_with_id;
    else if (range->older_with_id)
        *tg_map_add(&set->newest_by_id, range->begin.range) = (uintptr_t)range->older_with_id;
    else
        tg_map_remove(&set->newest_by_id, range->begin.range);
    set->count--;
    set->record_bytes -= range->begin.head.size;
    free(range);
}

void tg_begun_save(const struct tg_begun_ranges *set, struct tg_bytes *out)
{
    for (const struct tg_begun_range *range = set->oldest; range; range = range->newer)
        tg_save_piece(out, (const char *)range + offsetof(struct tg_begun_range, window_step),
                      offsetof(struct saved_range, begin) + range->begin.head.size);
    tg_save_piece(out, NULL, 0);
}

void tg_begun_restore(struct tg_begun_ranges *set, struct tg_unread *saved)
{
    size_t size;
    do {
        struct saved_range *range = tg_restore_piece(saved, 1, &size);
        if (size > 0)
            tg_begun_add(set, range->window_step, range->thread, range->begin, range + 1);
        free(range);
    } while (size > 0);
}

void tg_begun_free(struct tg_begun_ranges *set)
{
    for (struct tg_begun_range *range = set->oldest, *next; range; range = next) {
        next = range->newer;
        free(range);
    }
    tg_map_free(&set->newest_by_id);
    *set = (struct tg_begun_ranges){0};
}
