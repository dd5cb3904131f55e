#include "analysis/graph/graph.h"

#include <assert.h>

#include "analysis/activity.h"

void tg_job_graph_free(struct tg_job_graph *graph)
{
    for (size_t i = 0; i < graph->locations.count; i++) {
        free(graph->locations.items[i].segments.items);
        free(graph->locations.items[i].waits.items);
    }
    free(graph->locations.items);
    free(graph->first_location);
    free(graph->points.items);
    free(graph->edges.items);
    free(graph->last_to_arrive);
    free(graph->steps.items);
    free(graph->efforts.items);
    tg_map_free(&graph->effort_index);
    tg_map_free(&graph->step_index);
    tg_map_free(&graph->uneven);
}

const char *tg_activity_name(const struct tg_names *names, uint32_t activity)
{
    static const char *const fixed[] = {TG_UNANNOTATED_NAME,
                                        "(the tracer)",
                                        "(waiting to start)",
                                        "(unmatched communication)",
                                        "(code before the window)",
                                        "(unrecorded work before NCCL)",
                                        "(waiting in NCCL, perhaps beside work)",
                                        "(waiting for the controller)"};
    return activity < TG_FIRST_NAMED_ACTIVITY
               ? fixed[activity]
               : tg_names_get(names, (activity - TG_FIRST_NAMED_ACTIVITY) / TG_NAMED_CLASSES);
}

const char *tg_class_name(enum tg_time_class time_class)
{
    static const char *const names[] = {"host", "gpu", "transfer", "waiting", "tracer", "unclear"};
    return names[time_class];
}

struct tg_effort *tg_effort_for(struct tg_job_graph *graph, int rank, uint32_t activity)
{
    uint64_t *entry = tg_map_add(&graph->effort_index, (uint64_t)rank << 32 | activity);
    if (*entry == 0)
        *entry = TG_APPEND(graph->efforts, (struct tg_effort){rank, activity}) + 1;
    return &graph->efforts.items[*entry - 1];
}

uint32_t tg_index_of_step(struct tg_job_graph *graph, int64_t step)
{
    uint64_t *entry = tg_map_add(&graph->step_index, (uint64_t)step);
    if (*entry == 0)
        *entry = TG_APPEND(graph->steps, step) + 1;
    return (uint32_t)*entry - 1;
}

struct tg_rank_locations tg_rank_locations_at(const struct tg_job_graph *graph, size_t first)
{
    const struct tg_location *locations = graph->locations.items;
    struct tg_rank_locations of_rank = {first, first, locations[first].begin, locations[first].end,
                                        (uint32_t)first};
    for (; of_rank.end < graph->locations.count && locations[of_rank.end].rank == locations[first].rank &&
           locations[of_rank.end].recording == locations[first].recording;
         of_rank.end++) {
        of_rank.last = locations[of_rank.end].end > of_rank.finish ? (uint32_t)of_rank.end : of_rank.last;
        of_rank.finish = locations[of_rank.last].end;
    }
    return of_rank;
}

struct tg_wait tg_wait_begin(const struct tg_job_graph *graph, int64_t begin)
{
    return (struct tg_wait){begin, begin, (uint32_t)graph->edges.count, 0, TG_NOWHERE};
}

void tg_wait_append_edge(struct tg_job_graph *graph, struct tg_wait *wait, struct tg_edge edge, int64_t time)
{
    assert(wait->first_edge + wait->edge_count == graph->edges.count);
    TG_APPEND(graph->edges, edge);
    wait->edge_count++;
    if (time > wait->release) {
        wait->release = time;
        wait->released_by = edge.point;
        wait->inferred = edge.evidence == TG_INFERRED;
    }
}

void tg_wait_add_edge(struct tg_job_graph *graph, struct tg_wait *wait, uint32_t location, int64_t time,
                      int64_t latest, enum tg_evidence evidence)
{
    size_t point = TG_APPEND(graph->points, (struct tg_point){time, location});
    tg_wait_append_edge(graph, wait, (struct tg_edge){(uint32_t)point, .evidence = evidence},
                        TG_MIN(time, latest));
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
