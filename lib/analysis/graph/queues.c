/* Streams and workers: each task needs its call, and may need other streams. A trace does not say which, so
 * that is read from the times. */
#include "analysis/graph/builder.h"

enum {
    LOOK_BACK = 32, /* tasks */
    MOST_STREAMS_AWAITED = 4,
    MOST_FUSED = 4,
};

static bool was_called_before(const struct tg_task *other, const struct tg_task *task)
{
    return other < task &&
           (other->caller == TG_NOWHERE || task->caller == TG_NOWHERE || other->called_at <= task->called_at);
}

/* A stream that stood idle is taken to have awaited the others' tasks that ended meanwhile; of those that
 * communicate, the last alone, since the others may just have overlapped it. */
static void need_other_streams(struct tg_job_graph *graph, const struct tg_rank_recording *recording,
                               const struct tg_task *task, struct tg_join *join)
{
    uint32_t awaited[MOST_STREAMS_AWAITED], count = 0;
    bool has_transfer = false;
    size_t ended = tg_tasks_ended_by(recording, task->slice->start);
    for (size_t back = 1; back <= TG_MIN(ended, LOOK_BACK) && count < MOST_STREAMS_AWAITED; back++) {
        const struct tg_task *other = recording->by_end[ended - back];
        if (other->slice->end <= join->begin)
            break;
        bool wanted = graph->actors.items[other->actor].role == TG_STREAM && was_called_before(other, task);
        for (uint32_t i = 0; i < count; i++)
            wanted &= awaited[i] != other->actor;
        if (wanted && !(has_transfer && other->slice->completes)) {
            has_transfer |= other->slice->completes;
            awaited[count++] = other->actor;
            tg_join_need(graph, join, other->actor, other->slice->end, task->slice->start);
        }
    }
}

static int by_call(const void *left, const void *right)
{
    const struct tg_task *a = *(const struct tg_task *const *)left,
                         *b = *(const struct tg_task *const *)right;
    return a->called_at != b->called_at ? TG_ORDER(a->called_at, b->called_at) : TG_ORDER(a, b);
}

/* For each task, the computation that was launched last before it: what a communication kernel sends. */
static const struct tg_task **find_producers(const struct tg_rank_recording *recording)
{
    size_t count = recording->tasks.count;
    const struct tg_task **order = tg_allocate(count, sizeof(struct tg_task *)),
                         **producers = tg_allocate(count, sizeof(struct tg_task *)), *latest = NULL;
    for (size_t i = 0; i < count; i++)
        order[i] = &recording->tasks.items[i];
    tg_sort(order, count, sizeof(struct tg_task *), by_call);
    for (size_t i = 0; i < count; i++) {
        producers[order[i] - recording->tasks.items] = latest;
        latest = tg_class_of(order[i]->slice->activity) == TG_GPU_WORK ? order[i] : latest;
    }
    free(order);
    return producers;
}

/* Some tracers show the send and the receive of one kernel as two. Neither can end before the other. */
static void need_fused(struct tg_graph_builder *builder, const struct tg_rank_recording *recording,
                       const struct tg_task *task, struct tg_join *join)
{
    size_t index = (size_t)(task - recording->tasks.items);
    for (size_t i = index - TG_MIN(index, MOST_FUSED);
         i < TG_MIN(index + MOST_FUSED + 1, recording->tasks.count); i++) {
        const struct tg_slice *other = recording->tasks.items[i].slice;
        if (i != index && other->start == task->slice->start && other->end == task->slice->end)
            tg_join_completions(builder, join, other);
    }
}

static void add_task(struct tg_graph_builder *builder, const struct tg_rank_recording *recording,
                     const struct tg_task *task, const struct tg_task *producer)
{
    struct tg_job_graph *graph = builder->graph;
    struct tg_actor *actor = &graph->actors.items[task->actor];
    const struct tg_slice *slice = task->slice;
    /* Kernels of one stream can overlap a little. */
    int64_t start = TG_MAX(slice->start, actor->end);
    struct tg_join ready = tg_join_begin(graph, actor->end);
    if (actor->role == TG_STREAM)
        need_other_streams(graph, recording, task, &ready);
    if (actor->role == TG_STREAM && slice->completes && producer && producer < task &&
        producer->actor != task->actor && producer->slice->end <= start)
        tg_join_need(graph, &ready, producer->actor, producer->slice->end, start);
    /* The GPU's clock can put a kernel just before its launch. */
    if (task->caller != TG_NOWHERE && task->called_at <= start)
        tg_join_need(graph, &ready, task->caller, task->called_at, start);
    if (ready.need_count > 0)
        TG_APPEND(actor->joins, ready);
    tg_add_stretch(actor, (struct tg_stretch){ready.release, start, TG_QUEUED, slice->step});

    if (slice->row_count > 0) {
        struct tg_join met = tg_join_operations(builder, slice, task->actor);
        need_fused(builder, recording, task, &met);
        met.begin = start;
        met.released_by = met.release > start ? met.released_by : TG_NOWHERE;
        met.release = start = TG_MAX(met.release, start);
        TG_APPEND(actor->joins, met);
    }
    tg_add_stretch(actor, (struct tg_stretch){start, slice->end, slice->activity, slice->step});
    actor->end = TG_MAX(start, slice->end);
}

void tg_build_queues(struct tg_graph_builder *builder, const struct tg_rank_recording *recording)
{
    const struct tg_task **producers = find_producers(recording);
    for (size_t i = 0; i < recording->tasks.count; i++)
        add_task(builder, recording, &recording->tasks.items[i], producers[i]);
    free(producers);
}
