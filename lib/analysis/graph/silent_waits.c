#include "analysis/graph/silent_waits.h"

#include "core/clock.h"

#define MIN_GAP TG_MILLISECOND

enum {
    MAX_GAPS_SEARCHED = 256
};

struct gap {
    int64_t begin;
    struct tg_segment *segment;
    uint32_t location;
};

static int by_begin(const void *a, const void *b)
{
    return TG_COMPARE(((const struct gap *)a)->begin, ((const struct gap *)b)->begin);
}

static int by_release(const void *left, const void *right)
{
    const struct tg_wait *a = left, *b = right;
    return a->release != b->release ? TG_COMPARE(a->release, b->release)
           : a->begin != b->begin   ? TG_COMPARE(a->begin, b->begin)
                                    : TG_COMPARE(a->first_edge, b->first_edge);
}

/* Returns the gap whose begin the gap `index` seems to have waited for, or NULL. */
static const struct gap *find_awaited(const struct gap *all, size_t count, size_t index)
{
    const struct tg_segment *own = all[index].segment;
    int64_t length = own->end - own->begin, slack = length / 50;
    size_t begun = TG_COUNT_UP_TO(all, count, begin, own->end - 1);
    for (size_t i = begun;
         i > begun - TG_MIN(begun, MAX_GAPS_SEARCHED) && all[i - 1].begin > own->begin + length / 4; i--) {
        const struct gap *other = &all[i - 1];
        if (other->location != all[index].location &&
            (own->end - other->begin <= slack || llabs(other->segment->end - own->end) <= slack))
            return other;
    }
    return NULL;
}

void tg_infer_silent_waits(struct tg_job_graph *graph)
{
    TG_ARRAY(struct gap) gaps = {0};
    for (uint32_t index = 0; index < graph->locations.count; index++) {
        const struct tg_location *location = &graph->locations.items[index];
        for (size_t i = 0; location->waits_unrecorded && i < location->segments.count; i++)
            if (location->segments.items[i].activity == TG_NO_ANNOTATION &&
                location->segments.items[i].end - location->segments.items[i].begin >= MIN_GAP)
                TG_APPEND(gaps, (struct gap){location->segments.items[i].begin, &location->segments.items[i],
                                             index});
    }
    TG_SORT(gaps, by_begin);
    for (size_t i = 0; i < gaps.count; i++) {
        const struct gap *own = &gaps.items[i], *awaited = find_awaited(gaps.items, gaps.count, i);
        if (!awaited)
            continue;
        struct tg_wait wait = tg_wait_begin(graph, own->segment->begin);
        tg_wait_add_edge(graph, &wait, awaited->location, awaited->segment->begin, own->segment->end,
                         TG_INFERRED);
        /* The evidence is enough for the replay, but too weak to blame a rank. */
        wait.released_by = TG_NOWHERE;
        own->segment->activity = TG_UNMATCHED;
        TG_APPEND(graph->locations.items[own->location].waits, wait);
    }
    for (size_t index = 0; index < graph->locations.count; index++)
        if (graph->locations.items[index].waits_unrecorded)
            TG_SORT(graph->locations.items[index].waits, by_release);
    free(gaps.items);
}
