#include "analysis/activity.h"
#include "analysis/graph/builder.h"

static void add_recording(struct tg_graph_builder *builder, struct tg_rank_recording *recording)
{
    size_t first = builder->graph->actors.count;
    tg_cast_actors(builder, recording);
    tg_build_queues(builder, recording);
    for (size_t actor = first; actor < builder->graph->actors.count; actor++)
        if (builder->graph->actors.items[actor].role == TG_HOST)
            tg_build_host(builder, recording, (uint32_t)actor);
}

/* Of joins at the point's very instant, a task's arrival follows that of its start; all else comes first. */
static uint32_t count_joins_before(const struct tg_actor *actor, int64_t time, bool is_arrival)
{
    size_t count = TG_COUNT_UP_TO(actor->joins.items, actor->joins.count, release, time);
    while (count > 0 && actor->joins.items[count - 1].begin == time &&
           !(is_arrival && actor->role != TG_HOST && !actor->joins.items[count - 1].communicates))
        count--;
    return (uint32_t)count;
}

static void link_points(struct tg_job_graph *graph)
{
    for (size_t i = 0; i < graph->points.count; i++) {
        struct tg_point *point = &graph->points.items[i];
        if (point->actor != TG_NOWHERE)
            point->joins_before = count_joins_before(&graph->actors.items[point->actor], point->time,
                                                     i < graph->matching->sides.count);
    }
    for (size_t i = 0; i < graph->actors.count; i++) {
        graph->actors.items[i].first_join = graph->join_count;
        graph->join_count += graph->actors.items[i].joins.count;
    }
}

bool tg_job_graph_build(struct tg_job_graph *graph, const struct tg_trace *trace,
                        const struct tg_selection *selection, const struct tg_matching *matching,
                        struct tg_names *names)
{
    *graph = (struct tg_job_graph){trace, matching, .names = names};
    graph->first_actor = tg_allocate((size_t)trace->world_size + 1, sizeof *graph->first_actor);
    for (size_t i = 0; i < matching->sides.count; i++)
        TG_APPEND(graph->points, (struct tg_point){.actor = TG_NOWHERE});
    struct tg_graph_builder builder = {graph};
    tg_find_releases(&builder);
    struct tg_rank_recordings recordings = {0};
    bool read = true;
    for (int rank = 0; read && rank < trace->world_size; rank++) {
        recordings.count = 0;
        read = tg_read_recordings(graph, selection, rank, &recordings);
        for (size_t i = 0; i < recordings.count; i++) {
            add_recording(&builder, &recordings.items[i]);
            tg_rank_recording_free(&recordings.items[i]);
        }
        graph->first_actor[rank + 1] = graph->actors.count;
    }
    tg_join_silences(graph);
    link_points(graph);
    free(recordings.items);
    free(builder.releases);
    return read;
}

void tg_job_graph_free(struct tg_job_graph *graph)
{
    for (size_t i = 0; i < graph->actors.count; i++) {
        free(graph->actors.items[i].stretches.items);
        free(graph->actors.items[i].joins.items);
    }
    free(graph->actors.items);
    free(graph->first_actor);
    free(graph->points.items);
    free(graph->needs.items);
    free(graph->last_to_arrive);
    free(graph->steps.items);
    free(graph->efforts.items);
    tg_map_free(&graph->effort_index);
    tg_map_free(&graph->step_index);
    tg_map_free(&graph->uneven);
}

const char *tg_activity_name(const struct tg_names *names, uint32_t activity)
{
    static const char *const fixed[] = {TG_UNANNOTATED_NAME, "(the tracer)", "(waiting to start)",
                                        "(unmatched communication)", "(code before the window)"};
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
        *entry = TG_APPEND(graph->efforts, (struct tg_effort){0}) + 1;
    return &graph->efforts.items[*entry - 1];
}

struct tg_effort tg_effort_of(const struct tg_job_graph *graph, int rank, uint32_t activity)
{
    const uint64_t *entry = tg_map_find(&graph->effort_index, (uint64_t)rank << 32 | activity);
    return entry ? graph->efforts.items[*entry - 1] : (struct tg_effort){0};
}

struct tg_cast tg_cast_at(const struct tg_job_graph *graph, size_t first)
{
    const struct tg_actor *actors = graph->actors.items;
    struct tg_cast cast = {first, first, actors[first].begin, actors[first].end, (uint32_t)first};
    for (; cast.end < graph->actors.count && actors[cast.end].rank == actors[first].rank &&
           actors[cast.end].recording == actors[first].recording;
         cast.end++) {
        cast.last = actors[cast.end].end > cast.finish ? (uint32_t)cast.end : cast.last;
        cast.finish = actors[cast.last].end;
    }
    return cast;
}
