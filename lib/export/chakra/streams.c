#include "export/chakra/streams.h"

#include <assert.h>

#include "analysis/edges/call_waits.h"

/* What one piece of GPU work became: a compute node, or the nodes of a communication kernel's endpoints. */
struct work_nodes {
    uint64_t compute;
    const uint32_t *endpoints;
    uint32_t endpoint_count;
};

struct tg_stream_chain {
    struct tg_chain chain;
    TG_ARRAY(struct work_nodes) nodes; /* It is a ring, indexed by the id of the stream's remembered work. */
};

/* Makes the chain depend on this work of the stream. `work` may be NULL. */
static void await_work(const struct tg_stream_chains *gpu, struct tg_chain *chain, size_t stream,
                       const struct tg_stream_work *work)
{
    if (!work)
        return;
    assert(work->id < gpu->chains.items[stream].nodes.count);
    const struct work_nodes *nodes = &gpu->chains.items[stream].nodes.items[work->id];
    TG_APPEND(chain->tips, nodes->compute);
    for (uint32_t i = 0; i < nodes->endpoint_count; i++)
        tg_chain_await(gpu->graph, chain, nodes->endpoints[i], false);
}

void tg_stream_chains_synchronise(const struct tg_stream_chains *gpu, struct tg_chain *host, int64_t process,
                                  struct tg_interval call)
{
    struct tg_cuda_call synchronisation = {call.first, call.end, .synchronises = true};
    for (size_t i = 0; i < gpu->streams.each.count; i++) {
        const struct tg_stream *stream = &gpu->streams.each.items[i];
        if (stream->track.process == process)
            await_work(gpu, host, i, tg_call_awaited_work(synchronisation, stream));
    }
}

/* The simulator cannot tell a guess from a fact, and an edge too many would keep it from overlapping work. So
 * it gets only edges within one device, and none for work that merely ended while the stream was idle. */
static void await_other_streams(struct tg_stream_chains *gpu, const struct tg_stream_wait *wait)
{
    const struct tg_track *own = &gpu->streams.each.items[wait->stream].track;
    for (uint32_t other = 0; other < gpu->streams.each.count; other++) {
        const struct tg_track *track = &gpu->streams.each.items[other].track;
        if (track->process != own->process || track->device != own->device)
            continue;
        struct tg_stream_edge edge = tg_infer_stream_edge(&gpu->streams, wait, other);
        if (!edge.awaited || edge.reason == TG_ENDED_WHILE_IDLE)
            continue;
        await_work(gpu, &gpu->chains.items[wait->stream].chain, other, edge.awaited);
        if (edge.evidence == TG_INFERRED)
            gpu->graph->writer->approximated[TG_INFERRED_WAITS]++;
    }
}

/* The work depends on what the producers of its tensors launched on other streams. */
static void await_inputs(struct tg_stream_chains *gpu, uint32_t own, const struct tg_item *item)
{
    const struct tg_tensors *tensors = &gpu->graph->tensors;
    struct tg_inputs inputs = tg_tensors_of_work(tensors, item);
    struct tg_interval ended = {INT64_MIN, item->event->start + 1};
    for (size_t other = 0; inputs.count > 0 && other < gpu->streams.each.count; other++) {
        const struct tg_stream *stream = &gpu->streams.each.items[other];
        if (other == own || stream->track.process != item->track->process)
            continue;
        for (uint32_t i = 0; i < inputs.count; i++)
            await_work(gpu, &gpu->chains.items[own].chain, other,
                       tg_stream_find_work(stream, tg_tensors_input(tensors, inputs, i)->time, ended));
    }
}

static struct work_nodes write_work(struct tg_chakra_graph *graph, struct tg_chain *chain,
                                    const struct tg_item *item)
{
    const struct tg_event *event = item->event;
    if (event->operation_count > 0 && !tg_chain_communicate(graph, chain, item, true))
        return (struct work_nodes){0, tg_endpoints_of_event(graph->matching, item), event->operation_count};
    if (event->communicates && event->operation_count == 0)
        graph->writer->approximated[TG_AS_COMPUTE]++;
    struct tg_interval time = {event->start, tg_event_end(event)};
    tg_gpu_busy_add(&graph->gpu_busy, time);
    return (struct work_nodes){tg_chain_extend(graph, chain, item->name, time, item->track)};
}

void tg_stream_chains_add_work(struct tg_stream_chains *gpu, const struct tg_item *item,
                               struct tg_chakra_launch launch)
{
    const struct tg_event *event = item->event;
    uint32_t index = tg_stream_of_track(&gpu->streams, item->track);
    if (index == gpu->chains.count)
        TG_APPEND(gpu->chains, (struct tg_stream_chain){0});
    struct tg_stream_chain *own = &gpu->chains.items[index];
    size_t id = gpu->streams.each.items[index].work_count % TG_REMEMBERED_WORK;
    struct tg_stream_wait wait =
        tg_streams_add_work(&gpu->streams, index,
                            (struct tg_stream_work){launch.time, event->start, tg_event_end(event),
                                                    event->operation_count > 0, id});

    TG_APPEND(own->chain.tips, launch.node);
    await_other_streams(gpu, &wait);
    await_inputs(gpu, index, item);
    struct work_nodes nodes = write_work(gpu->graph, &own->chain, item);
    if (id == own->nodes.count)
        TG_APPEND(own->nodes, nodes);
    else
        own->nodes.items[id] = nodes;
}

void tg_stream_chains_free(struct tg_stream_chains *gpu)
{
    for (size_t i = 0; i < gpu->chains.count; i++) {
        tg_chain_free(&gpu->chains.items[i].chain);
        free(gpu->chains.items[i].nodes.items);
    }
    free(gpu->chains.items);
    tg_streams_free(&gpu->streams);
}
