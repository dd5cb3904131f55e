#include "analysis/graph/tasks.h"

#include "analysis/edges/stream_waits.h"

enum {
    MAX_STREAMS_AWAITED = 4,
    MAX_FUSED = 4, /* The parts of a fused kernel are at most this many tasks apart. */
};

static int latest_first(const void *left, const void *right)
{
    const struct tg_stream_work *a = &((const struct tg_stream_edge *)left)->awaited,
                                *b = &((const struct tg_stream_edge *)right)->awaited;
    return a->end != b->end ? TG_COMPARE(b->end, a->end) : TG_COMPARE(b->id, a->id);
}

/* Returns the edge to the computation that was launched last before a communication kernel, or NULL. That
 * computation made what the kernel sends. */
static const struct tg_stream_edge *find_producer(const struct tg_streams *streams)
{
    const struct tg_stream_edge *producer = NULL;
    for (size_t i = 0; i < streams->edges.count; i++) {
        const struct tg_stream_edge *edge = &streams->edges.items[i];
        if (edge->reason == TG_FEEDS_COMMUNICATION && !edge->awaited.communicates &&
            (!producer || edge->awaited.launched > producer->awaited.launched))
            producer = edge;
    }
    return producer;
}

/* A replay can move the task's launch, so the graph keeps the edges to all that ended while the stream was
 * idle. Of the transfers among those it keeps only the last, since the others may just have overlapped that
 * one. */
static void await_other_streams(struct tg_job_graph *graph, const struct tg_rank_recording *recording,
                                struct tg_streams *streams, const struct tg_task *task, struct tg_wait *wait)
{
    const struct tg_slice *slice = task->slice;
    struct tg_stream_work work = {.launched = task->caller == TG_NOWHERE ? TG_UNSEEN : task->called_at,
                                  .start = slice->start,
                                  .end = slice->end,
                                  .communicates = slice->completes,
                                  .id = (size_t)(task - recording->tasks.items)};
    tg_streams_add_work(streams, tg_stream_of_track(streams, &graph->locations.items[task->location].track),
                        work);
    TG_SORT(streams->edges, latest_first);
    const struct tg_stream_edge *producer = find_producer(streams);
    bool has_transfer = false;
    for (size_t i = 0; i < streams->edges.count; i++) {
        const struct tg_stream_edge *edge = &streams->edges.items[i];
        bool wanted = edge->awaited.end > wait->begin && wait->edge_count < MAX_STREAMS_AWAITED &&
                      !(has_transfer && edge->awaited.communicates);
        if (!wanted && edge != producer)
            continue;
        has_transfer |= edge->awaited.communicates;
        tg_wait_add_edge(graph, wait, recording->tasks.items[edge->awaited.id].location, edge->awaited.end,
                         slice->start, edge->evidence);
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
                     struct tg_streams *streams, const struct tg_task *task)
{
    struct tg_job_graph *graph = builder->graph;
    struct tg_location *location = &graph->locations.items[task->location];
    const struct tg_slice *slice = task->slice;
    uint32_t step = tg_index_of_step(graph, slice->step);
    /* Kernels of one stream can overlap a little. */
    int64_t start = TG_MAX(slice->start, location->end);
    struct tg_wait ready = tg_wait_begin(graph, location->end);
    if (location->role == TG_STREAM)
        await_other_streams(graph, recording, streams, task, &ready);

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
    struct tg_streams streams = {0};
    for (size_t i = 0; i < recording->tasks.count; i++)
        add_task(builder, recording, &streams, &recording->tasks.items[i]);
    tg_streams_free(&streams);
}
