/* A thread that waits for its GPU unrecorded may wait for other ranks unrecorded too. That shows as a silence
 * that ends when another rank falls silent, or together with a silence that began later. */
#include "analysis/graph/builder.h"

#include "core/clock.h"

#define SHORTEST TG_MILLISECOND

enum {
    NEIGHBOURS = 256
};

struct silence {
    int64_t begin;
    struct tg_stretch *stretch;
    uint32_t actor;
};

static int by_begin(const void *a, const void *b)
{
    return TG_ORDER(((const struct silence *)a)->begin, ((const struct silence *)b)->begin);
}

static int by_release(const void *left, const void *right)
{
    const struct tg_join *a = left, *b = right;
    return a->release != b->release ? TG_ORDER(a->release, b->release)
           : a->begin != b->begin   ? TG_ORDER(a->begin, b->begin)
                                    : TG_ORDER(a->first_need, b->first_need);
}

static const struct silence *find_awaited(const struct silence *all, size_t count, size_t index)
{
    const struct tg_stretch *own = all[index].stretch;
    int64_t length = own->end - own->begin, slack = length / 50;
    size_t begun = TG_COUNT_UP_TO(all, count, begin, own->end - 1);
    for (size_t i = begun;
         i > begun - TG_MIN(begun, NEIGHBOURS) && all[i - 1].begin > own->begin + length / 4; i--) {
        const struct silence *other = &all[i - 1];
        if (other->actor != all[index].actor &&
            (own->end - other->begin <= slack || llabs(other->stretch->end - own->end) <= slack))
            return other;
    }
    return NULL;
}

void tg_join_silences(struct tg_job_graph *graph)
{
    TG_ARRAY(struct silence) silences = {0};
    for (uint32_t index = 0; index < graph->actors.count; index++) {
        const struct tg_actor *actor = &graph->actors.items[index];
        for (size_t i = 0; actor->waits_unrecorded && i < actor->stretches.count; i++)
            if (actor->stretches.items[i].activity == TG_NO_ANNOTATION &&
                actor->stretches.items[i].end - actor->stretches.items[i].begin >= SHORTEST)
                TG_APPEND(silences, (struct silence){actor->stretches.items[i].begin,
                                                     &actor->stretches.items[i], index});
    }
    TG_SORT(silences, by_begin);
    for (size_t i = 0; i < silences.count; i++) {
        const struct silence *own = &silences.items[i],
                             *awaited = find_awaited(silences.items, silences.count, i);
        if (!awaited)
            continue;
        struct tg_join join = tg_join_begin(graph, own->stretch->begin);
        tg_join_need(graph, &join, awaited->actor, awaited->stretch->begin, own->stretch->end);
        /* Enough for the replay, but too little to accuse anybody. */
        join.released_by = TG_NOWHERE;
        own->stretch->activity = TG_UNMATCHED;
        TG_APPEND(graph->actors.items[own->actor].joins, join);
    }
    for (size_t index = 0; index < graph->actors.count; index++)
        if (graph->actors.items[index].waits_unrecorded)
            TG_SORT(graph->actors.items[index].joins, by_release);
    free(silences.items);
}
