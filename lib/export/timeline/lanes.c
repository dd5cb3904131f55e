#include "export/timeline/lanes.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static bool try_to_nest(struct tg_lane *lane, const struct tg_event *event)
{
    while (lane->open_ends.count > 0 && TG_LAST(lane->open_ends) <= event->start)
        lane->open_ends.count--;
    if (lane->open_ends.count > 0 && TG_LAST(lane->open_ends) < tg_event_end(event))
        return false;
    TG_APPEND(lane->open_ends, tg_event_end(event));
    return true;
}

size_t tg_lanes_assign(struct tg_lanes *lanes, const struct tg_item *item)
{
    enum tg_event_kind kind = item->event->kind;
    struct tg_lane fresh = {.track = *item->track,
                            .use = kind == TG_STEP       ? TG_LANE_STEPS
                                   : kind == TG_SPAN     ? TG_LANE_SPANS
                                   : kind == TG_GPU_SYNC ? TG_LANE_SYNCS
                                                         : TG_LANE_MAIN};
    fresh.track.name = lanes->all.count == 0 ? tg_names_add(&lanes->names, "") : 0;
    uint64_t *first = tg_map_add(&lanes->first_plus_one, tg_track_key(item->track) + fresh.use);
    if (*first == 0)
        *first = TG_APPEND(lanes->all, fresh) + 1;

    size_t index = *first - 1;
    while (!try_to_nest(&lanes->all.items[index], item->event)) {
        if (lanes->all.items[index].next_plus_one == 0) {
            fresh.depth = lanes->all.items[index].depth + 1;
            size_t added = TG_APPEND(lanes->all, fresh);
            lanes->all.items[index].next_plus_one = added + 1;
        }
        index = lanes->all.items[index].next_plus_one - 1;
    }
    /* A thread may be named late, so the latest name wins. */
    struct tg_lane *lane = &lanes->all.items[index];
    if (item->row && lane->named_by == item->row)
        return index;
    lane->named_by = item->row;
    const char *name = tg_batch_string(item->batch, item->track->name);
    if (*name && strcmp(name, tg_names_get(&lanes->names, lane->track.name)) != 0)
        lane->track.name = tg_names_add(&lanes->names, name);
    return index;
}

const char *tg_lane_title(const struct tg_lanes *lanes, const struct tg_lane *lane, struct tg_bytes *storage)
{
    static const char *const uses[] = {[TG_LANE_STEPS] = " (steps)",
                                       [TG_LANE_MAIN] = "",
                                       [TG_LANE_SPANS] = " (start/end ranges)",
                                       [TG_LANE_SYNCS] = " (synchronisation)"};
    const char *name = tg_names_get(&lanes->names, lane->track.name);
    char unnamed[64], overflow[24] = "";
    if (lane->track.device == TG_NONE)
        snprintf(unnamed, sizeof unnamed, "thread %" PRId64, lane->track.id);
    else if (lane->track.id == TG_NONE)
        snprintf(unnamed, sizeof unnamed, "GPU %d", lane->track.device);
    else
        snprintf(unnamed, sizeof unnamed, "GPU %d stream %" PRId64, lane->track.device, lane->track.id);
    if (lane->depth > 0)
        snprintf(overflow, sizeof overflow, " #%d", lane->depth + 1);
    TG_RESERVE(*storage, strlen(name) + 128);
    snprintf(storage->items, storage->capacity, "%s%s%s", *name ? name : unnamed, uses[lane->use], overflow);
    return storage->items;
}

static int compare_lanes(const void *left, const void *right, void *all)
{
    static const int position[] = {
        [TG_LANE_STEPS] = 0, [TG_LANE_MAIN] = 1, [TG_LANE_SPANS] = 2, [TG_LANE_SYNCS] = 3};
    const struct tg_lane *a = (const struct tg_lane *)all + *(const size_t *)left,
                         *b = (const struct tg_lane *)all + *(const size_t *)right;
    return a->track.process != b->track.process ? TG_COMPARE(a->track.process, b->track.process)
           : a->track.device != b->track.device ? TG_COMPARE(a->track.device, b->track.device)
           : a->track.id != b->track.id         ? TG_COMPARE(a->track.id, b->track.id)
           : a->use != b->use                   ? TG_COMPARE(position[a->use], position[b->use])
                                                : TG_COMPARE(a->depth, b->depth);
}

size_t *tg_lanes_order(const struct tg_lanes *lanes)
{
    size_t *order = tg_allocate(lanes->all.count, sizeof *order);
    for (size_t i = 0; i < lanes->all.count; i++)
        order[i] = i;
    qsort_r(order, lanes->all.count, sizeof *order, compare_lanes, lanes->all.items);
    return order;
}

void tg_lanes_free(struct tg_lanes *lanes)
{
    for (size_t i = 0; i < lanes->all.count; i++)
        free(lanes->all.items[i].open_ends.items);
    free(lanes->all.items);
    tg_map_free(&lanes->first_plus_one);
    tg_names_free(&lanes->names);
    *lanes = (struct tg_lanes){0};
}
