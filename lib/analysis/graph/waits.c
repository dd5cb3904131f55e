#include "analysis/graph/builder.h"

struct tg_wait tg_wait_begin(const struct tg_job_graph *graph, int64_t begin)
{
    return (struct tg_wait){begin, begin, (uint32_t)graph->edges.count, 0, TG_NOWHERE};
}

static void add_edge(struct tg_job_graph *graph, struct tg_wait *wait, struct tg_edge edge, int64_t time,
                     enum tg_evidence evidence)
{
    TG_APPEND(graph->edges, edge);
    wait->edge_count++;
    if (time > wait->release) {
        wait->release = time;
        wait->released_by = edge.point;
        wait->inferred = evidence == TG_INFERRED;
    }
}

void tg_wait_add_edge(struct tg_job_graph *graph, struct tg_wait *wait, uint32_t location, int64_t time,
                      int64_t latest, enum tg_evidence evidence)
{
    size_t point = TG_APPEND(graph->points, (struct tg_point){time, location});
    add_edge(graph, wait, (struct tg_edge){(uint32_t)point}, TG_MIN(time, latest), evidence);
}

static void add_release(struct tg_graph_builder *builder, struct tg_wait *wait,
                        const struct tg_endpoint *endpoint)
{
    struct tg_job_graph *graph = builder->graph;
    struct tg_release release = builder->releases[endpoint - graph->matching->endpoints.items];
    if (release.peers_return.is_needed)
        add_edge(graph, wait, (struct tg_edge){release.peers_return.point}, release.peers_return.time,
                 TG_INFERRED);
    if (release.late == TG_NOWHERE)
        return;
    const struct tg_endpoint *late = &graph->matching->endpoints.items[release.late];
    int64_t time = tg_arrival(graph->matching, late);
    if (late->rank == endpoint->rank && !release.whole_match)
        return;
    const struct tg_trace_rank *ranks = graph->trace->ranks;
    bool left_early = time - endpoint->left >
                      TG_MAX(ranks[endpoint->rank].clock_error, 0) + TG_MAX(ranks[late->rank].clock_error, 0);
    if (left_early && release.binding && tg_owns(graph, endpoint->left))
        graph->violations++;
    /* An all-to-all with nothing for this rank need not hold it. */
    if (!left_early || release.binding)
        add_edge(graph, wait, (struct tg_edge){release.late, release.whole_match},
                 late->rank == endpoint->rank ? wait->begin : TG_MIN(time, endpoint->left),
                 release.inferred || graph->matching->matches.items[endpoint->match].inferred ? TG_INFERRED
                                                                                              : TG_RECORDED);
}

void tg_wait_add_completions(struct tg_graph_builder *builder, struct tg_wait *wait,
                             const struct tg_slice *slice)
{
    for (uint32_t i = 0; slice->completes && i < slice->endpoint_count; i++) {
        const struct tg_endpoint *endpoint = tg_endpoint_in(builder->graph, slice, i);
        if (endpoint->left == slice->end)
            add_release(builder, wait, endpoint);
    }
}

/* Returns the time from the first of the call's loose polls to the arrival that it needed. */
static int64_t time_polled(const struct tg_graph_builder *builder, const struct tg_slice *slice,
                           int64_t until)
{
    const struct tg_job_graph *graph = builder->graph;
    int64_t longest = 0;
    for (uint32_t i = 0; i < slice->endpoint_count; i++) {
        const struct tg_endpoint *endpoint = tg_endpoint_in(graph, slice, i);
        const struct tg_release *release = &builder->releases[endpoint - graph->matching->endpoints.items];
        if (endpoint->left != slice->end || (release->late == TG_NOWHERE && !release->peers_return.is_needed))
            continue;
        int64_t arrival = release->peers_return.is_needed
                              ? release->peers_return.time
                              : tg_arrival(graph->matching, &graph->matching->endpoints.items[release->late]);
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

void tg_add_segment(struct tg_location *location, struct tg_segment segment)
{
    struct tg_segment *last = location->segments.count > 0 ? &TG_LAST(location->segments) : NULL;
    segment.begin = last ? TG_MAX(segment.begin, last->end) : segment.begin;
    if (segment.begin >= segment.end)
        return;
    if (last && last->activity == segment.activity && last->period == segment.period &&
        last->end == segment.begin)
        last->end = segment.end;
    else
        TG_APPEND(location->segments, segment);
}
