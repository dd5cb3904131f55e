#include "analysis/graph/tasks.h"

#include <assert.h>

#include "analysis/edges/stream_waits.h"

enum {
    LOOK_BACK = 32, /* A task's edges are sought among this many of the tasks that ended last before it. */
    MAX_STREAMS_AWAITED = 4,
    MAX_FUSED = 4, /* The parts of a fused kernel are at most this many tasks apart. */
};

/* The state of the pass over a recording's tasks. A stream has the index of its track in the recording. */
struct stream_search {
    struct tg_streams streams;
    size_t ended;                     /* This many tasks had ended when the current one started. */
    const struct tg_task **asked_by;  /* For each stream, the last task that asked for an edge to it. */
    const struct tg_task **producers; /* It has an entry for each task. */
};

static int64_t launch_of(const struct tg_task *task)
{
    return task->caller == TG_NOWHERE ? TG_UNSEEN : task->called_at;
}

static int by_call(const void *left, const void *right)
{
    const struct tg_task *a = *(const struct tg_task *const *)left,
                         *b = *(const struct tg_task *const *)right;
    return a->called_at != b->called_at ? TG_COMPARE(a->called_at, b->called_at) : TG_COMPARE(a, b);
}

/* Returns, for each task, the computation that was launched last before it, or NULL. If the task
 * communicates, that computation made what it sends. The caller frees the array. */
static const struct tg_task **find_producers(const struct tg_rank_recording *recording)
{
    size_t count = recording->tasks.count;
    const struct tg_task **order = tg_allocate(count, sizeof(struct tg_task *));
    for (size_t i = 0; i < count; i++)
        order[i] = &recording->tasks.items[i];
    tg_sort(order, count, sizeof(struct tg_task *), by_call);
    const struct tg_task **producers = tg_allocate(count, sizeof(struct tg_task *)), *latest = NULL;
    for (size_t i = 0; i < count; i++) {
        producers[order[i] - recording->tasks.items] = latest;
        if (tg_class_of(order[i]->slice->activity) == TG_GPU_WORK)
            latest = order[i];
    }
    free(order);
    return producers;
}

static struct tg_stream_wait add_work(const struct tg_rank_recording *recording, struct stream_search *search,
                                      const struct tg_task *task)
{
    const struct tg_slice *slice = task->slice;
    while (search->ended < recording->tasks.count &&
           recording->by_end[search->ended]->slice->end <= slice->start)
        search->ended++;
    struct tg_stream_work work = {.launched = launch_of(task),
                                  .start = slice->start,
                                  .end = slice->end,
                                  .communicates = slice->completes};
    return tg_streams_add_work(&search->streams, slice->track, work);
}

/* A replay can move the task's launch, so the graph keeps the edges to what ended while the stream was idle.
 * Of the transfers among those it keeps only the last, since the others may just have overlapped that one.
 * It asks only about the streams whose tasks ended last, so that many streams cost no more than few. */
static void await_other_streams(struct tg_job_graph *graph, const struct tg_rank_recording *recording,
                                struct stream_search *search, const struct tg_task *task,
                                struct tg_wait *ready)
{
    struct tg_stream_wait wait = add_work(recording, search, task);
    bool has_transfer = false;
    for (size_t back = 1; back <= TG_MIN(search->ended, LOOK_BACK) && ready->edge_count < MAX_STREAMS_AWAITED;
         back++) {
        const struct tg_task *other = recording->by_end[search->ended - back];
        uint32_t stream = other->slice->track;
        if (other->slice->end <= ready->begin)
            break;
        if (other >= task || launch_of(other) > wait.launched_by || search->asked_by[stream] == task)
            continue;
        search->asked_by[stream] = task;
        struct tg_stream_edge edge = tg_infer_stream_edge(&search->streams, &wait, stream);
        if (!edge.awaited || edge.until <= ready->begin || (has_transfer && edge.awaited->communicates))
            continue;
        has_transfer |= edge.awaited->communicates;
        tg_wait_add_edge(graph, ready, other->location, edge.until, task->slice->start, edge.evidence);
    }

    const struct tg_task *producer = search->producers[task - recording->tasks.items];
    if (task->slice->completes && producer && producer->slice->end <= task->slice->start) {
        struct tg_stream_edge edge = tg_infer_stream_edge(&search->streams, &wait, producer->slice->track);
        if (edge.awaited)
            tg_wait_add_edge(graph, ready, producer->location, producer->slice->end, task->slice->start,
                             edge.evidence);
    }
}

/* Some tracers show the send and the receive of one kernel as two kernels with equal times. Neither can end
 * before the other, so each gets the edges of both. */
static void await_fused(struct tg_graph_builder *builder, const struct tg_rank_recording *recording,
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
                     struct stream_search *search, const struct tg_task *task)
{
    struct tg_job_graph *graph = builder->graph;
    struct tg_location *location = &graph->locations.items[task->location];
    const struct tg_slice *slice = task->slice;
    uint32_t step = tg_index_of_step(graph, slice->step);
    /* Kernels of one stream can overlap a little. */
    int64_t start = TG_MAX(slice->start, location->end);
    struct tg_wait ready = tg_wait_begin(graph, location->end);
    if (location->role == TG_STREAM)
        await_other_streams(graph, recording, search, task, &ready);

    /* The GPU's clock can put a kernel just before its launch. */
    if (task->caller != TG_NOWHERE && task->called_at <= start)
        tg_wait_add_edge(graph, &ready, task->caller, task->called_at, start, TG_RECORDED);
    if (ready.edge_count > 0)
        TG_APPEND(location->waits, ready);
    tg_add_segment(location, (struct tg_segment){ready.release, start, TG_QUEUED, step});

    if (slice->endpoint_count > 0) {
        struct tg_wait exchange = tg_wait_in_operations(builder, slice, task->location);
        await_fused(builder, recording, task, &exchange);
        exchange.begin = start;
        exchange.released_by = exchange.release > start ? exchange.released_by : TG_NOWHERE;
        exchange.release = start = TG_MAX(exchange.release, start);
        TG_APPEND(location->waits, exchange);
    }
    tg_add_segment(location, (struct tg_segment){start, slice->end, slice->activity, step});
    location->end = TG_MAX(start, slice->end);
}

void tg_add_tasks(struct tg_graph_builder *builder, const struct tg_rank_recording *recording)
{
    struct stream_search search = {.asked_by = tg_allocate(recording->tracks.count, sizeof(struct tg_task *)),
                                   .producers = find_producers(recording)};
    for (size_t i = 0; i < recording->tracks.count; i++)
        tg_stream_of_track(&search.streams, &recording->tracks.items[i].track);
    assert(search.streams.each.count == recording->tracks.count);
    for (size_t i = 0; i < recording->tasks.count; i++)
        add_task(builder, recording, &search, &recording->tasks.items[i]);
    tg_streams_free(&search.streams);
    free(search.asked_by);
    free(search.producers);
}
