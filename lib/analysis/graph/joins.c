#include "analysis/graph/builder.h"

struct tg_join tg_join_begin(const struct tg_job_graph *graph, int64_t begin)
{
    return (struct tg_join){begin, begin, (uint32_t)graph->needs.count, 0, TG_NOWHERE};
}

static void add_need(struct tg_job_graph *graph, struct tg_join *join, struct tg_need need, int64_t time)
{
    TG_APPEND(graph->needs, need);
    join->need_count++;
    if (time > join->release) {
        join->release = time;
        join->released_by = need.point;
    }
}

void tg_join_need(struct tg_job_graph *graph, struct tg_join *join, uint32_t actor, int64_t time,
                  int64_t latest)
{
    size_t point = TG_APPEND(graph->points, (struct tg_point){time, actor});
    add_need(graph, join, (struct tg_need){(uint32_t)point}, TG_MIN(time, latest));
}

static void add_release(struct tg_graph_builder *builder, struct tg_join *join, const struct tg_side *side)
{
    struct tg_job_graph *graph = builder->graph;
    struct tg_release release = builder->releases[side - graph->matching->sides.items];
    if (release.late == TG_NOWHERE)
        return;
    const struct tg_side *late = &graph->matching->sides.items[release.late];
    int64_t time = tg_arrival(graph->matching, late);
    if (late->rank == side->rank && !release.whole_match)
        return;
    const struct tg_trace_rank *ranks = graph->trace->ranks;
    bool left_early = time - side->left >
                      TG_MAX(ranks[side->rank].clock_error, 0) + TG_MAX(ranks[late->rank].clock_error, 0);
    graph->violations += left_early && release.binding;
    /* An all-to-all with nothing for this rank need not hold it. */
    if (!left_early || release.binding)
        add_need(graph, join, (struct tg_need){release.late, release.whole_match},
                 late->rank == side->rank ? join->begin : TG_MIN(time, side->left));
}

void tg_join_completions(struct tg_graph_builder *builder, struct tg_join *join, const struct tg_slice *slice)
{
    const struct tg_matching *matching = builder->graph->matching;
    for (uint32_t i = 0; slice->completes && i < slice->row_count; i++) {
        const struct tg_side *side =
            &matching->sides.items[matching->side_of_row.items[slice->first_row + i]];
        if (side->left == slice->end)
            add_release(builder, join, side);
    }
}

struct tg_join tg_join_operations(struct tg_graph_builder *builder, const struct tg_slice *slice,
                                  uint32_t actor)
{
    struct tg_job_graph *graph = builder->graph;
    const uint32_t *sides = graph->matching->side_of_row.items + slice->first_row;
    struct tg_join join = tg_join_begin(graph, slice->start);
    join.communicates = true;
    for (uint32_t i = 0; i < slice->row_count; i++) {
        const struct tg_side *side = &graph->matching->sides.items[sides[i]];
        if (tg_arrival(graph->matching, side) == slice->start)
            graph->points.items[sides[i]] = (struct tg_point){slice->start, actor};
        if (slice->completes && side->left == slice->end)
            join.begin = join.release = TG_MIN(join.begin, side->entered);
    }
    tg_join_completions(builder, &join, slice);
    return join;
}

void tg_add_stretch(struct tg_actor *actor, struct tg_stretch stretch)
{
    struct tg_stretch *last = actor->stretches.count > 0 ? &TG_LAST(actor->stretches) : NULL;
    stretch.begin = last ? TG_MAX(stretch.begin, last->end) : stretch.begin;
    if (stretch.begin >= stretch.end)
        return;
    if (last && last->activity == stretch.activity && last->period == stretch.period &&
        last->end == stretch.begin)
        last->end = stretch.end;
    else
        TG_APPEND(actor->stretches, stretch);
}
