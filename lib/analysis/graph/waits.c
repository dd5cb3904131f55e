#include "analysis/graph/waits.h"

static void add_dependency(struct tg_graph_builder *builder, struct tg_wait *wait,
                           const struct tg_endpoint *endpoint)
{
    struct tg_job_graph *graph = builder->graph;
    struct tg_dependency dependency = builder->dependencies[endpoint - graph->matching->endpoints.items];
    if (dependency.peer_return.is_awaited)
        tg_wait_append_edge(graph, wait,
                            (struct tg_edge){dependency.peer_return.point, .evidence = TG_INFERRED},
                            dependency.peer_return.time);
    if (dependency.late == TG_NOWHERE)
        return;
    const struct tg_endpoint *late = &graph->matching->endpoints.items[dependency.late];
    int64_t time = tg_arrival(graph->matching, late);
    if (late->rank == endpoint->rank && !dependency.whole_match)
        return;
    const struct tg_trace_rank *ranks = graph->trace->ranks;
    bool left_early = time - endpoint->left >
                      TG_MAX(ranks[endpoint->rank].clock_error, 0) + TG_MAX(ranks[late->rank].clock_error, 0);
    if (left_early && dependency.is_certain && tg_owns(graph, endpoint->left))
        graph->violations++;
    /* A rank may really leave first, as from an all-to-all that has nothing for it. */
    if (left_early && !dependency.is_certain)
        return;
    bool inferred = dependency.inferred || graph->matching->matches.items[endpoint->match].inferred;
    tg_wait_append_edge(
        graph, wait,
        (struct tg_edge){dependency.late, dependency.whole_match, inferred ? TG_INFERRED : TG_RECORDED},
        late->rank == endpoint->rank ? wait->begin : TG_MIN(time, endpoint->left));
}

void tg_wait_add_completions(struct tg_graph_builder *builder, struct tg_wait *wait,
                             const struct tg_slice *slice)
{
    for (uint32_t i = 0; slice->completes && i < slice->endpoint_count; i++) {
        const struct tg_endpoint *endpoint = tg_endpoint_in(builder->graph, slice, i);
        if (endpoint->left == slice->end)
            add_dependency(builder, wait, endpoint);
    }
}

/* Returns how long the thread had been testing, with work between the tests, before what it awaited arrived.
 * Only the time before `until` counts. */
static int64_t time_polled(const struct tg_graph_builder *builder, const struct tg_slice *slice,
                           int64_t until)
{
    const struct tg_job_graph *graph = builder->graph;
    int64_t longest = 0;
    for (uint32_t i = 0; i < slice->endpoint_count; i++) {
        const struct tg_endpoint *endpoint = tg_endpoint_in(graph, slice, i);
        const struct tg_dependency *dependency =
            &builder->dependencies[endpoint - graph->matching->endpoints.items];
        if (endpoint->left != slice->end ||
            (dependency->late == TG_NOWHERE && !dependency->peer_return.is_awaited))
            continue;
        int64_t arrival =
            dependency->peer_return.is_awaited
                ? dependency->peer_return.time
                : tg_arrival(graph->matching, &graph->matching->endpoints.items[dependency->late]);
        longest = TG_MAX(longest, tg_owned_length(graph, endpoint->first_poll, TG_MIN(arrival, until)));
    }
    return longest;
}

struct tg_wait tg_wait_in_operations(struct tg_graph_builder *builder, const struct tg_slice *slice,
                                     uint32_t location)
{
    struct tg_job_graph *graph = builder->graph;
    const uint32_t *endpoints = slice->endpoints;
    struct tg_wait wait = tg_wait_begin(graph, slice->start);
    wait.communicates = true;
    for (uint32_t i = 0; i < slice->endpoint_count; i++) {
        const struct tg_endpoint *endpoint = &graph->matching->endpoints.items[endpoints[i]];
        if (tg_arrival(graph->matching, endpoint) == slice->start)
            graph->points.items[endpoints[i]] = (struct tg_point){slice->start, location};
        /* The wait includes the tests that spun up to this call. */
        if (slice->kind == TG_MPI_CALL && endpoint->left == slice->end) {
            wait.begin = wait.release = TG_MIN(wait.begin, endpoint->entered);
            graph->points.items[tg_entry_point(graph->matching, endpoint)] =
                (struct tg_point){endpoint->entered, location};
        }
    }
    if (slice->kind == TG_MPI_CALL)
        graph->locations.items[location].polled += time_polled(builder, slice, wait.begin);
    tg_wait_add_completions(builder, &wait, slice);
    wait.inferred |= slice->start_is_inferred;
    return wait;
}
