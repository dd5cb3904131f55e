/* Streams and workers: each task needs its call, and may need other streams. A trace does not say which, so
 * that is read from the times. */
#include "analysis/graph/builder.h"

enum {
    LOOK_BACK = 32, /* tasks */
    MAX_STREAMS_AWAITED = 4,
    MAX_FUSED = 4,
};

static bool was_called_before(const struct tg_task *other, const struct tg_task *task)
{
    return other < task &&
           (other->caller == TG_NOWHERE || task->caller == TG_NOWHERE || other->called_at <= task->called_at);
}

/* A stream that stood idle is taken to have awaited the others' tasks that ended meanwhile; of those that
 * communicate, the last alone, since the others may just have overlapped it. */
static void need_other_streams(struct tg_job_graph *graph, const struct tg_rank_recording *recording,
                               const struct tg_task *task, struct tg_wait *wait)
{
    uint32_t awaited[MAX_STREAMS_AWAITED], count = 0;
    bool has_transfer = false;
    size_t ended = tg_tasks_ended_by(recording, task->slice->start);
    for (size_t back = 1; back <= TG_MIN(ended, LOOK_BACK) && count < MAX_STREAMS_AWAITED; back++) {
        const struct tg_task *other = recording->by_end[ended - back];
        if (other->slice->end <= wait->begin)
            break;
        bool wanted =
            graph->locations.items[other->location].role == TG_STREAM && was_called_before(other, task);
        for (uint32_t i = 0; i < count; i++)
            wanted &= awaited[i] != other->location;
        if (wanted && !(has_transfer && other->slice->completes)) {
            has_transfer |= other->slice->completes;
            awaited[count++] = other->location;
            tg_wait_add_edge(graph, wait, other->location, other->slice->end, task->slice->start,
                             TG_INFERRED);
        }
    }
}

static int by_call(const void *left, const void *right)
{
    const struct tg_task *a = *(const struct tg_task *const *)left,
                         *b = *(const struct tg_task *const *)right;
    return a->called_at != b->called_at ? TG_COMPARE(a->called_at, b->called_at) : TG_COMPARE(a, b);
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
                       const struct tg_task *task, struct tg_wait *wait)
{
    size_t index = (size_t)(task - recording->tasks.items);
    for (size_t i = index - TG_MIN(index, MAX_FUSED);
         i < TG_MIN(index + MAX_FUSED + 1, recording->tasks.count); i++) {
        const struct tg_slice *other = recording->tasks.items[i].slice;
        if (i != index && other->start == task->slice->start && other->end == task->slice->end)
            tg_wait_add_completions(builder, wait, other);
    }
}

static void add_task(struct tg_graph_builder *builder, const struct tg_rank_recording *recording,
                     const struct tg_task *task, const struct tg_task *producer)
{
    struct tg_job_graph *graph = builder->graph;
    struct tg_location *location = &graph->locations.items[task->location];
    const struct tg_slice *slice = task->slice;
    uint32_t step = tg_index_of_step(graph, slice->step);
    /* Kernels of one stream can overlap a little. */
    int64_t start = TG_MAX(slice->start, location->end);
    struct tg_wait ready = tg_wait_begin(graph, location->end);
    if (location->role == TG_STREAM)
        need_other_streams(graph, recording, task, &ready);
    if (location->role == TG_STREAM && slice->completes && producer && producer < task &&
        producer->location != task->location && producer->slice->end <= start)
        tg_wait_add_edge(graph, &ready, producer->location, producer->slice->end, start, TG_INFERRED);
    /* The GPU's clock can put a kernel just before its launch. */
    if (task->caller != TG_NOWHERE && task->called_at <= start)
        tg_wait_add_edge(graph, &ready, task->caller, task->called_at, start, TG_RECORDED);
    if (ready.edge_count > 0)
        TG_APPEND(location->waits, ready);
    tg_add_segment(location, (struct tg_segment){ready.release, start, TG_QUEUED, step});

    if (slice->endpoint_count > 0) {
        struct tg_wait met = tg_wait_in_operations(builder, slice, task->location);
        need_fused(builder, recording, task, &met);
        met.begin = start;
        met.released_by = met.release > start ? met.released_by : TG_NOWHERE;
        met.release = start = TG_MAX(met.release, start);
        TG_APPEND(location->waits, met);
    }
    tg_add_segment(location, (struct tg_segment){start, slice->end, slice->activity, step});
    location->end = TG_MAX(start, slice->end);
}

void tg_build_queues(struct tg_graph_builder *builder, const struct tg_rank_recording *recording)
{
    const struct tg_task **producers = find_producers(recording);
    for (size_t i = 0; i < recording->tasks.count; i++)
        add_task(builder, recording, &recording->tasks.items[i], producers[i]);
    free(producers);
}
