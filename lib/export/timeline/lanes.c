#include "export/timeline/lanes.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* A track's lanes after its first. A binary tree over them finds the first that may take a slice, without
 * trying each. Node n has the children 2n and 2n + 1, and holds the least and the greatest of the innermost
 * open ends of the lanes below it. For an empty lane, and one that does not exist yet, that end is INT64_MAX.
 */
struct tg_further_lanes {
    TG_ARRAY(size_t) lanes;
    struct extremes {
        int64_t least, greatest;
    } * nodes;
    size_t leaf_count;
};

static bool try_to_nest(struct tg_lane *lane, const struct tg_event *event)
{
    while (lane->open_ends.count > 0 && TG_LAST(lane->open_ends) <= event->start)
        lane->open_ends.count--;
    if (lane->open_ends.count > 0 && TG_LAST(lane->open_ends) < tg_event_end(event))
        return false;
    TG_APPEND(lane->open_ends, tg_event_end(event));
    return true;
}

static void set_leaf(struct tg_further_lanes *further, size_t leaf, const struct tg_lane *lane)
{
    struct extremes *nodes = further->nodes;
    size_t node = further->leaf_count + leaf;
    int64_t end = lane->open_ends.count > 0 ? TG_LAST(lane->open_ends) : INT64_MAX;
    nodes[node] = (struct extremes){end, end};
    while ((node /= 2) > 0)
        nodes[node] = (struct extremes){TG_MIN(nodes[2 * node].least, nodes[2 * node + 1].least),
                                        TG_MAX(nodes[2 * node].greatest, nodes[2 * node + 1].greatest)};
}

static void enlarge_tree(const struct tg_lanes *lanes, struct tg_further_lanes *further)
{
    further->leaf_count = TG_MAX(2 * further->leaf_count, 2);
    free(further->nodes);
    further->nodes = tg_allocate(2 * further->leaf_count, sizeof *further->nodes);
    for (size_t node = 0; node < 2 * further->leaf_count; node++)
        further->nodes[node] = (struct extremes){INT64_MAX, INT64_MAX};
    for (size_t leaf = 0; leaf < further->lanes.count; leaf++)
        set_leaf(further, leaf, &lanes->all.items[further->lanes.items[leaf]]);
}

/* Returns the first lane whose innermost slice holds the event, or has ended before it. */
static size_t first_candidate(const struct tg_further_lanes *further, const struct tg_event *event)
{
    size_t node = 1;
    while (node < further->leaf_count) {
        struct extremes left = further->nodes[2 * node];
        node = 2 * node + (left.greatest >= tg_event_end(event) || left.least <= event->start ? 0 : 1);
    }
    return node - further->leaf_count;
}

/* A candidate that fails has given up a slice that had ended, so there are no more failures than slices. */
static size_t assign_further(struct tg_lanes *lanes, size_t first, struct tg_lane fresh,
                             const struct tg_event *event)
{
    if (!lanes->all.items[first].further)
        lanes->all.items[first].further = tg_allocate(1, sizeof(struct tg_further_lanes));
    struct tg_further_lanes *further = lanes->all.items[first].further;
    if (further->lanes.count == further->leaf_count)
        enlarge_tree(lanes, further);
    for (;;) {
        size_t leaf = first_candidate(further, event);
        if (leaf == further->lanes.count) {
            fresh.depth = (int)leaf + 1;
            size_t added = TG_APPEND(lanes->all, fresh);
            TG_APPEND(further->lanes, added);
        }
        size_t index = further->lanes.items[leaf];
        bool nests = try_to_nest(&lanes->all.items[index], event);
        set_leaf(further, leaf, &lanes->all.items[index]);
        if (nests)
            return index;
    }
}

/* Returns the first lane of this track and use, which is added if it is new. */
static size_t first_lane(struct tg_lanes *lanes, struct tg_lane *fresh)
{
    fresh->track.name = lanes->all.count == 0 ? tg_names_add(&lanes->names, "") : 0;
    uint64_t *first = tg_map_add(&lanes->first_plus_one, tg_track_key(&fresh->track) + fresh->use);
    if (*first == 0)
        *first = TG_APPEND(lanes->all, *fresh) + 1;
    return *first - 1;
}

size_t tg_lanes_of_thread(struct tg_lanes *lanes, const struct tg_track *track, const char *name)
{
    size_t index = first_lane(lanes, &(struct tg_lane){.track = *track, .use = TG_LANE_MAIN});
    if (lanes->all.items[index].track.name == 0)
        lanes->all.items[index].track.name = tg_names_add(&lanes->names, name);
    return index;
}

size_t tg_lanes_assign(struct tg_lanes *lanes, const struct tg_item *item)
{
    enum tg_event_kind kind = item->event->kind;
    struct tg_lane fresh = {.track = *item->track,
                            .use = kind == TG_STEP                 ? TG_LANE_STEPS
                                   : kind == TG_SPAN               ? TG_LANE_SPANS
                                   : kind == TG_GPU_SYNC           ? TG_LANE_SYNCS
                                   : kind == TG_GARBAGE_COLLECTION ? TG_LANE_GARBAGE
                                                                   : TG_LANE_MAIN};
    size_t index = first_lane(lanes, &fresh);
    if (!try_to_nest(&lanes->all.items[index], item->event))
        index = assign_further(lanes, index, fresh, item->event);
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
                                       [TG_LANE_SYNCS] = " (synchronisation)",
                                       [TG_LANE_GARBAGE] = " (garbage collection)"};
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
    static const int position[] = {[TG_LANE_STEPS] = 0,
                                   [TG_LANE_MAIN] = 1,
                                   [TG_LANE_SPANS] = 2,
                                   [TG_LANE_SYNCS] = 3,
                                   [TG_LANE_GARBAGE] = 4};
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
    for (size_t i = 0; i < lanes->all.count; i++) {
        struct tg_lane *lane = &lanes->all.items[i];
        if (lane->further) {
            free(lane->further->lanes.items);
            free(lane->further->nodes);
        }
        free(lane->further);
        free(lane->open_ends.items);
    }
    free(lanes->all.items);
    tg_map_free(&lanes->first_plus_one);
    tg_names_free(&lanes->names);
    *lanes = (struct tg_lanes){0};
}
