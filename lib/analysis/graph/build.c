#include "analysis/graph/build.h"

#include "analysis/graph/async_messages.h"
#include "analysis/graph/controller_waits.h"
#include "analysis/graph/hosts.h"
#include "analysis/graph/locations.h"
#include "analysis/graph/lock_waits.h"
#include "analysis/graph/mpi_progress.h"
#include "analysis/graph/queues.h"
#include "analysis/graph/silent_waits.h"

/* This many ranks for each thread are read at a time, which bounds the slices in memory. */
enum {
    RANKS_PER_THREAD = 4
};

struct reading {
    struct tg_graph_builder *builder;
    const struct tg_selection *selection;
    int first_rank;
    struct tg_rank_recordings *ranks;
};

static void note_if_uneven(struct tg_job_graph *graph, const struct tg_slice *slice)
{
    for (uint32_t i = 0; i < slice->endpoint_count; i++) {
        const struct tg_endpoint *endpoint = tg_endpoint_in(graph, slice, i);
        const struct tg_membership *members = tg_members_of(graph->matching, endpoint);
        enum tg_pattern pattern = tg_operation_pattern(endpoint->kind);
        if (pattern != TG_PATTERN_MESSAGE &&
            (pattern != TG_PATTERN_ALL || members->selected < members->ranks.count))
            tg_map_add(&graph->uneven, slice->activity);
    }
}

/* Renumbers the slices' activities, and adds up their efforts. `shared_names` has the graph's number for each
 * of the rank's own names. */
static void adopt_slices(struct tg_job_graph *graph, struct tg_rank_recording *recording,
                         const uint32_t *shared_names)
{
    for (size_t i = 0; i < recording->slices.count; i++) {
        struct tg_slice *slice = &recording->slices.items[i];
        enum tg_time_class time_class = tg_class_of(slice->activity);
        bool is_named = slice->activity >= TG_FIRST_NAMED_ACTIVITY;
        if (is_named)
            slice->activity = tg_activity(
                shared_names[(slice->activity - TG_FIRST_NAMED_ACTIVITY) / TG_NAMED_CLASSES], time_class);
        if (slice->flags & TG_EVENT_UNFINISHED && tg_is_gpu_work(slice->kind) &&
            tg_owns(graph, slice->start)) {
            struct tg_effort *effort = tg_effort_for(graph, recording->rank, slice->activity);
            effort->unfinished = TG_MAX(effort->unfinished, slice->end - slice->start);
        }
        if (!is_named)
            continue;
        graph->loads_ahead |= slice->awaits_loader;
        if (slice->is_computing_phase)
            tg_effort_for(graph, recording->rank, slice->activity)->is_computing_phase = true;
        if (time_class == TG_TRANSFER)
            note_if_uneven(graph, slice);
        if (time_class != TG_HOST_WORK && tg_owns(graph, slice->start))
            tg_effort_for(graph, recording->rank, slice->activity)->amount += slice->amount;
    }
}

static void add_recording(struct tg_graph_builder *builder, struct tg_rank_recording *recording)
{
    tg_shorten_async_messages(builder->graph, recording);
    tg_add_pause_slices(builder->graph, recording);
    size_t first = builder->graph->locations.count;
    tg_assign_locations(builder->graph, recording);
    tg_add_queues(builder, recording);
    tg_wait_at_barriers(builder->graph, recording);
    for (size_t location = first; location < builder->graph->locations.count; location++)
        if (builder->graph->locations.items[location].kind == TG_HOST)
            tg_build_host(builder, recording, (uint32_t)location);
    for (size_t location = first; location < builder->graph->locations.count; location++) {
        TG_TRIM(builder->graph->locations.items[location].segments);
        TG_TRIM(builder->graph->locations.items[location].waits);
    }
}

static bool read_rank(void *context, size_t task)
{
    struct reading *reading = context;
    return tg_read_recordings(reading->builder->graph, reading->selection, reading->first_rank + (int)task,
                              &reading->ranks[task]);
}

static void free_rank(struct tg_rank_recordings *rank)
{
    for (size_t i = 0; i < rank->each.count; i++)
        tg_rank_recording_free(&rank->each.items[i]);
    free(rank->each.items);
    tg_names_free(&rank->names);
    tg_commands_free(&rank->commands);
    tg_recorded_edges_free(&rank->edges);
    *rank = (struct tg_rank_recordings){0};
}

static bool add_rank(void *context, size_t task)
{
    struct reading *reading = context;
    struct tg_job_graph *graph = reading->builder->graph;
    struct tg_rank_recordings *rank = &reading->ranks[task];
    uint32_t *shared_names = tg_allocate(rank->names.offsets.count, sizeof *shared_names);
    for (uint32_t name = 0; name < rank->names.offsets.count; name++)
        shared_names[name] = tg_names_add(graph->names, tg_names_get(&rank->names, name));
    for (size_t i = 0; i < rank->each.count; i++) {
        adopt_slices(graph, &rank->each.items[i], shared_names);
        add_recording(reading->builder, &rank->each.items[i]);
    }
    graph->first_location[(size_t)reading->first_rank + task + 1] = graph->locations.count;
    graph->stream_waits[TG_RECORDED] += rank->recorded_waits;
    free(shared_names);
    free_rank(rank);
    graph->has_too_many_names = tg_needs_folding(graph->folding, graph->names);
    return !graph->has_too_many_names;
}

static bool add_ranks(struct tg_graph_builder *builder, const struct tg_selection *selection,
                      const struct tg_team *team)
{
    int world_size = builder->graph->trace->world_size, size = RANKS_PER_THREAD * TG_MAX(team->threads, 1);
    struct reading reading = {builder, selection, 0, tg_allocate((size_t)size, sizeof *reading.ranks)};
    bool read = true;
    for (; read && reading.first_rank < world_size; reading.first_rank += size)
        read = tg_team_work(team, &(struct tg_tasks){(size_t)TG_MIN(size, world_size - reading.first_rank),
                                                     &reading, read_rank, .take = add_rank});
    for (int i = 0; i < size; i++) {
        builder->graph->has_too_many_names |=
            tg_needs_folding(builder->graph->folding, &reading.ranks[i].names);
        free_rank(&reading.ranks[i]);
    }
    free(reading.ranks);
    return read;
}

/* A wait of no length at the point's own time counts as coming after the point. The exception is a queued
 * slice's wait to start, which comes before the arrival of that slice's operation. */
static uint32_t count_waits_before(const struct tg_location *location, int64_t time, bool is_arrival)
{
    size_t count = TG_COUNT_UP_TO(location->waits.items, location->waits.count, release, time);
    while (count > 0 && location->waits.items[count - 1].begin == time &&
           !(is_arrival && location->kind != TG_HOST && !location->waits.items[count - 1].communicates))
        count--;
    return (uint32_t)count;
}

static void link_points(struct tg_job_graph *graph)
{
    for (size_t i = 0; i < graph->points.count; i++) {
        struct tg_point *point = &graph->points.items[i];
        if (point->location != TG_NOWHERE)
            point->waits_before = count_waits_before(&graph->locations.items[point->location], point->time,
                                                     i < graph->matching->endpoints.count);
    }
    for (size_t i = 0; i < graph->locations.count; i++) {
        graph->locations.items[i].first_wait = graph->wait_count;
        graph->wait_count += graph->locations.items[i].waits.count;
        graph->locations.items[i].first_segment = graph->segment_count;
        graph->segment_count += graph->locations.items[i].segments.count;
    }
}

bool tg_job_graph_build(struct tg_job_graph *graph, const struct tg_selection *selection,
                        const struct tg_team *team)
{
    graph->first_location = tg_allocate((size_t)graph->trace->world_size + 1, sizeof *graph->first_location);
    for (size_t i = 0; i < 2 * graph->matching->endpoints.count; i++)
        TG_APPEND(graph->points, (struct tg_point){.location = TG_NOWHERE});
    tg_add_barrier_points(graph, selection);
    tg_index_of_step(graph, TG_NONE);
    struct tg_dependency *dependencies = tg_find_dependencies(graph);
    tg_find_progress_waits(graph, dependencies);
    tg_find_lock_waits(graph, dependencies);
    bool read = add_ranks(&(struct tg_graph_builder){graph, dependencies}, selection, team);
    tg_infer_silent_waits(graph);
    link_points(graph);
    free(dependencies);
    return read;
}
