/* A host actor: its joins, and the rest of its time under the slice that best names it. */
#include "analysis/activity.h"
#include "analysis/graph/host_joins.h"

/* The stack holds a level above each activity. */
enum {
    LEVEL_SHIFT = 29,
    ACTIVITY_MASK = (1 << LEVEL_SHIFT) - 1,
};

struct host {
    struct tg_job_graph *graph;
    struct tg_actor *actor;
    struct tg_activity_stack stack;
    size_t next_join;
    uint32_t step;
    int64_t operator_end;
};

static int by_time(const void *left, const void *right)
{
    const struct tg_join *a = left, *b = right;
    return a->begin != b->begin       ? TG_ORDER(a->begin, b->begin)
           : a->release != b->release ? TG_ORDER(b->release, a->release)
                                      : TG_ORDER(a->first_need, b->first_need);
}

/* Of joins that overlap, the later keeps its needs and loses the time. */
static void put_joins_in_a_row(struct tg_actor *actor)
{
    TG_SORT(actor->joins, by_time);
    int64_t free_at = actor->begin;
    for (size_t i = 0; i < actor->joins.count; i++) {
        struct tg_join *join = &actor->joins.items[i];
        join->begin = TG_MAX(join->begin, free_at);
        join->released_by = join->release > join->begin ? join->released_by : TG_NOWHERE;
        free_at = join->release = TG_MAX(join->release, join->begin);
    }
}

static void find_joins(struct tg_graph_builder *builder, const struct tg_rank_recording *recording,
                       uint32_t index)
{
    struct tg_actor *actor = &builder->graph->actors.items[index];
    for (const struct tg_slice *slice = recording->slices.items;
         slice < recording->slices.items + recording->slices.count; slice++) {
        if (recording->tracks.items[slice->track].actor != index || slice->end < actor->begin)
            continue;
        actor->end = TG_MAX(actor->end, slice->end);
        struct tg_join join =
            slice->row_count > 0 ? tg_join_operations(builder, slice, index) : (struct tg_join){0};
        if (join.need_count > 0)
            TG_APPEND(actor->joins, join);
        if (tg_is_cuda_call(slice->kind))
            tg_join_gpu_in_call(builder->graph, recording, index, slice);
    }
    tg_join_gpu_unseen(builder->graph, recording, index);
    tg_join_workers(builder->graph, recording, index);
    put_joins_in_a_row(actor);
}

/* Adds the time up to `until`, with the joins cut out. */
static void advance(struct host *host, int64_t until)
{
    struct tg_actor *actor = host->actor;
    for (struct tg_piece piece; tg_activity_next(&host->stack, until, &piece);) {
        struct tg_stretch rest = {piece.begin, piece.end, piece.activity & ACTIVITY_MASK, host->step};
        for (; host->next_join < actor->joins.count && actor->joins.items[host->next_join].begin < rest.end;
             host->next_join++) {
            const struct tg_join *join = &actor->joins.items[host->next_join];
            tg_add_stretch(actor, (struct tg_stretch){rest.begin, join->begin, rest.activity, rest.period});
            rest.begin = TG_MAX(rest.begin, join->release);
            if (join->release > rest.end)
                break;
        }
        tg_add_stretch(actor, rest);
    }
}

/* The innermost range names the time, but the outermost operator. A step starts afresh. */
static bool names_its_time(const struct tg_slice *slice, enum tg_level around)
{
    if (slice->level == TG_LEVEL_STEP)
        return around != TG_LEVEL_APART;
    return slice->level > around || (slice->level == around && around != TG_LEVEL_OPERATOR);
}

static void enter(struct host *host, const struct tg_slice *slice)
{
    advance(host, TG_MAX(slice->start, host->actor->begin));
    const int64_t *steps = host->graph->steps.items;
    host->step = steps[slice->step] > steps[host->step] ? slice->step : host->step;
    uint32_t around = tg_activity_current(&host->stack);
    uint32_t shown = names_its_time(slice, around >> LEVEL_SHIFT)
                         ? (uint32_t)slice->level << LEVEL_SHIFT | slice->activity
                         : around;
    /* The step of tracegather_step() need not nest with the ranges. */
    if (slice->end > host->stack.time && slice->kind != TG_STEP)
        tg_activity_enter(&host->stack, slice->end, shown);

    if (slice->kind == TG_PYTHON_CALL || slice->level == TG_LEVEL_APART || slice->flags & TG_EVENT_EMPTY_POLL)
        return;
    struct tg_effort *effort = tg_effort_for(host->graph, host->actor->rank, shown & ACTIVITY_MASK);
    effort->amount++;
    if (slice->kind == TG_OPERATOR && slice->start >= host->operator_end) {
        effort->operators += slice->end - slice->start;
        host->operator_end = slice->end;
    }
}

void tg_build_host(struct tg_graph_builder *builder, const struct tg_rank_recording *recording,
                   uint32_t actor)
{
    find_joins(builder, recording, actor);
    struct host host = {builder->graph, &builder->graph->actors.items[actor], .operator_end = INT64_MIN};
    for (const struct tg_slice *slice = recording->slices.items;
         slice < recording->slices.items + recording->slices.count; slice++)
        if (recording->tracks.items[slice->track].actor == actor && slice->end >= host.actor->begin)
            enter(&host, slice);
    advance(&host, host.actor->end);
    free(host.stack.open.items);
}
