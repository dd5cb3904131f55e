#include "analysis/verdict/overview.h"

#include <math.h>

struct tally {
    struct tg_rank_waits *ranks; /* of the whole job */
    int64_t *on_path;            /* by activity */
};

static void add_own_stretch(void *context, const struct tg_actor *actor, struct tg_stretch part)
{
    ((struct tally *)context)->ranks[actor->rank].time[tg_class_of(part.activity)] += part.end - part.begin;
}

static void add_own_wait(void *context, const struct tg_actor *actor, const struct tg_join *join,
                         int64_t length)
{
    (void)join;
    ((struct tally *)context)->ranks[actor->rank].time[TG_WAITING] += length;
}

static void add_critical_stretch(void *context, const struct tg_actor *actor, struct tg_stretch part)
{
    struct tally *tally = context;
    tally->ranks[actor->rank].on_critical_path += part.end - part.begin;
    tally->on_path[part.activity] += part.end - part.begin;
}

void tg_walk_critical_path(const struct tg_job_graph *graph,
                           void (*visit)(void *context, const struct tg_actor *actor, struct tg_stretch part),
                           void *context)
{
    const struct tg_actor **last = tg_allocate(graph->trace->window_count + 1, sizeof(struct tg_actor *));
    for (size_t i = 0; i < graph->actors.count; i++) {
        const struct tg_actor *actor = &graph->actors.items[i];
        if (!last[actor->recording] || actor->end > last[actor->recording]->end)
            last[actor->recording] = actor;
    }
    for (size_t recording = graph->trace->window_count + 1; recording-- > 0;)
        if (last[recording])
            tg_walk_back(graph, tg_end_of(graph, (uint32_t)(last[recording] - graph->actors.items)),
                         TG_UNSEEN, &(struct tg_path_visitor){context, visit});
    free(last);
}

int tg_longest_pair_first(const void *left, const void *right)
{
    const struct tg_waiting_pair *a = left, *b = right;
    return a->time != b->time       ? TG_ORDER(b->time, a->time)
           : a->waiter != b->waiter ? TG_ORDER(a->waiter, b->waiter)
                                    : TG_ORDER(a->awaited, b->awaited);
}

static void add_waits(struct tg_stragglers *result, const struct tg_blame *blame, struct tg_rank_waits *ranks)
{
    struct tg_map pair_index = {0};
    for (size_t i = 0; i < blame->waits.count; i++) {
        const struct tg_counted_wait *wait = &blame->waits.items[i];
        struct tg_waiting_pair pair = {wait->actor->rank, tg_awaited_side(&result->graph, wait->join)->rank};
        if (wait->counted == 0)
            continue;
        uint64_t *entry = tg_map_add(&pair_index, tg_pair_key(pair));
        if (*entry == 0)
            *entry = TG_APPEND(result->pairs, pair) + 1;
        result->pairs.items[*entry - 1].time += wait->counted;
        ranks[pair.waiter].waited += wait->counted;
        result->total_wait += wait->counted;
    }
    TG_SORT(result->pairs, tg_longest_pair_first);
    tg_map_free(&pair_index);

    /* Each figure takes the rounding of those before, so that they add up. */
    double sum = blame->unexplained;
    result->unexplained_wait = llround(sum);
    for (size_t i = 0; i < blame->charges.count; i++) {
        ranks[blame->charges.items[i].rank].caused +=
            llround(sum + blame->charges.items[i].cost) - llround(sum);
        sum += blame->charges.items[i].cost;
    }
}

void tg_add_overview(struct tg_stragglers *result, const struct tg_selection *selection,
                     const struct tg_stages *stages, struct tg_blame *blame)
{
    const struct tg_job_graph *graph = &result->graph;
    struct tally tally = {tg_allocate((size_t)graph->trace->world_size, sizeof *tally.ranks),
                          tg_allocate(tg_activity_count(graph), sizeof *tally.on_path)};
    add_waits(result, blame, tally.ranks);
    for (struct tg_cast cast = {0}; cast.end < graph->actors.count;) {
        cast = tg_cast_at(graph, cast.end);
        tg_walk_back(graph, tg_end_of(graph, cast.last), cast.begin,
                     &(struct tg_path_visitor){&tally, add_own_stretch, add_own_wait});
    }
    tg_walk_critical_path(graph, add_critical_stretch, &tally);
    for (uint32_t activity = 0; activity < tg_activity_count(graph); activity++)
        if (tally.on_path[activity] > 0)
            TG_APPEND(result->critical_path, (struct tg_share){activity, tally.on_path[activity]});
    TG_SORT(result->critical_path, tg_largest_share_first);

    for (int rank = 0; rank < graph->trace->world_size; rank++) {
        result->critical_time += tally.ranks[rank].on_critical_path;
        tally.ranks[rank].rank = rank;
        tally.ranks[rank].stage = stages->count > 1 ? stages->of_rank[rank] : TG_NONE;
        if (tg_selects_rank(graph->trace, selection, rank))
            TG_APPEND(result->ranks, tally.ranks[rank]);
    }
    result->caused_by_cell = blame->by_cell;
    blame->by_cell = NULL;
    free(tally.ranks);
    free(tally.on_path);
}
