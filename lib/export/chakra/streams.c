/* The GPU's part of the graph. A trace does not say which stream waited for which, so that is taken from the
 * times: work can only have waited for work that was launched before it and had ended when it started. */
#include "export/chakra/graph.h"

enum {
    REMEMBERED_WORK = 1024,
    REMEMBERED_BUSY_TIMES = 1 << 17,
};

struct tg_busy_time {
    int64_t start, end;
    int64_t before; /* the sum of all earlier ones */
};

struct past_work {
    int64_t launched, end;
    uint64_t node;             /* or else: */
    const uint32_t *endpoints; /* of a communication kernel */
    uint32_t endpoint_count;
};

struct tg_stream_chain {
    struct tg_chain chain;
    struct tg_track track;
    TG_ARRAY(struct past_work) past; /* a ring, once it is full */
    size_t work_count;
};

/* 0 is the latest. */
static const struct past_work *past_work(const struct tg_stream_chain *stream, size_t back)
{
    return &stream->past.items[(stream->work_count - 1 - back) % REMEMBERED_WORK];
}

/* The chain waits for the stream's latest work that was launched and ended within these times, if any. */
static bool await_work(const struct tg_graph *graph, struct tg_chain *chain,
                       const struct tg_stream_chain *stream, struct tg_interval launched,
                       struct tg_interval ended)
{
    for (size_t back = 0; back < stream->past.count; back++) {
        const struct past_work *work = past_work(stream, back);
        if (work->end < ended.first || work->launched < launched.first)
            break;
        if (work->end >= ended.end || work->launched >= launched.end)
            continue;
        TG_APPEND(chain->tips, work->node);
        for (uint32_t i = 0; i < work->endpoint_count; i++)
            tg_chain_await(graph, chain, work->endpoints[i], false);
        return true;
    }
    return false;
}

void tg_streams_join(const struct tg_graph *graph, struct tg_host_chain *host, struct tg_interval call)
{
    for (size_t i = 0; i < graph->streams.count; i++) {
        const struct tg_stream_chain *stream = &graph->streams.items[i];
        bool is_idle = past_work(stream, 0)->end <= call.end;
        if (stream->track.process == host->process)
            await_work(graph, &host->chain, stream, (struct tg_interval){INT64_MIN, INT64_MAX},
                       (struct tg_interval){is_idle ? INT64_MIN : call.first, call.end + 1});
    }
}

/* Frameworks make communication wait for all that was launched before it. Other work is taken to have waited
 * only for what ended while it could otherwise have started, and for the producers of its tensors. */
static void await_other_streams(struct tg_graph *graph, struct tg_stream_chain *own,
                                const struct tg_item *item, int64_t launched)
{
    const struct past_work *previous = own->work_count > 0 ? past_work(own, 0) : NULL;
    int64_t since = item->event->operation_count > 0
                        ? (previous ? previous->launched : INT64_MIN)
                        : TG_MAX(launched, previous ? previous->end : INT64_MIN) + 1;
    struct tg_inputs inputs = tg_tensors_of_work(&graph->tensors, item);
    for (const struct tg_stream_chain *other = graph->streams.items;
         other < graph->streams.items + graph->streams.count; other++) {
        if (other == own || other->track.process != own->track.process)
            continue;
        if (other->track.device == own->track.device)
            graph->writer->approximated[TG_INFERRED_WAITS] +=
                await_work(graph, &own->chain, other, (struct tg_interval){INT64_MIN, launched + 1},
                           (struct tg_interval){since, item->event->start + 1});
        for (uint32_t i = 0; i < inputs.count; i++)
            await_work(graph, &own->chain, other, tg_tensors_input(&graph->tensors, inputs, i)->time,
                       (struct tg_interval){INT64_MIN, item->event->start + 1});
    }
}

static void add_busy_time(struct tg_graph *graph, const struct tg_event *event)
{
    struct tg_busy_time *last = graph->busy.count > 0 ? &TG_LAST(graph->busy) : NULL;
    if (last && event->start <= last->end) {
        last->end = TG_MAX(last->end, tg_event_end(event));
        return;
    }
    struct tg_busy_time time = {event->start, tg_event_end(event),
                                last ? last->before + last->end - last->start : 0};
    if (last && graph->busy.count == REMEMBERED_BUSY_TIMES) {
        graph->busy.count /= 2;
        memcpy(graph->busy.items, graph->busy.items + graph->busy.count, graph->busy.count * sizeof time);
    }
    TG_APPEND(graph->busy, time);
}

static int64_t busy_before(const struct tg_graph *graph, int64_t time)
{
    size_t begun = TG_COUNT_UP_TO(graph->busy.items, graph->busy.count, start, time);
    const struct tg_busy_time *busy = &graph->busy.items[begun ? begun - 1 : 0];
    return busy->before + (begun ? TG_MIN(time, busy->end) - busy->start : 0);
}

int64_t tg_streams_compute_within(const struct tg_graph *graph, struct tg_interval time)
{
    return graph->busy.count > 0 ? busy_before(graph, time.end) - busy_before(graph, time.first) : 0;
}

void tg_streams_add_work(struct tg_graph *graph, const struct tg_item *work)
{
    const struct tg_event *event = work->event;
    uint64_t *entry = tg_map_add(&graph->stream_of_track, tg_track_key(work->track));
    if (*entry == 0)
        *entry = TG_APPEND(graph->streams, (struct tg_stream_chain){.track = *work->track}) + 1;
    struct tg_stream_chain *stream = &graph->streams.items[*entry - 1];

    /* Work that seems to start before its launch, or has none, must still not run ahead of the host. */
    const struct tg_launch_site *launch = tg_pairs_find_launch(&graph->launches, work);
    uint64_t launching_node = launch ? launch->place : tg_host_progress(graph, work);
    TG_APPEND(stream->chain.tips, launching_node);
    struct past_work done = {launch ? launch->start : event->start, tg_event_end(event)};
    await_other_streams(graph, stream, work, done.launched);

    if (event->operation_count > 0 && !tg_chain_communicate(graph, &stream->chain, work, true)) {
        done.endpoints = graph->endpoints;
        done.endpoint_count = event->operation_count;
    } else {
        if (event->communicates && event->operation_count == 0)
            graph->writer->approximated[TG_AS_COMPUTE]++;
        add_busy_time(graph, event);
        done.node = tg_chain_extend(graph, &stream->chain, work->name,
                                    (struct tg_interval){event->start, done.end}, work->track);
    }
    if (stream->past.count < REMEMBERED_WORK)
        TG_APPEND(stream->past, done);
    stream->past.items[stream->work_count++ % REMEMBERED_WORK] = done;
}

void tg_streams_finish(struct tg_graph *graph)
{
    for (size_t i = 0; i < graph->streams.count; i++) {
        tg_chain_free(&graph->streams.items[i].chain);
        free(graph->streams.items[i].past.items);
    }
    free(graph->streams.items);
    free(graph->busy.items);
    tg_map_free(&graph->stream_of_track);
}
