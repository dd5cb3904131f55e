#include "analysis/graph/controller_waits.h"

void tg_add_barrier_points(struct tg_job_graph *graph, const struct tg_selection *selection)
{
    const struct tg_controller *controller = graph->controller;
    struct tg_interval times = selection->times;
    size_t end = controller->is_doubtful ? 0 : controller->barriers.count;
    if (times.end != 0) {
        graph->first_barrier = TG_COUNT_UP_TO(controller->barriers.items, end, release, times.first);
        end = TG_COUNT_UP_TO(controller->barriers.items, end, release, times.end - 1);
    }
    graph->barrier_count = end - graph->first_barrier;
    for (size_t i = 0; i < graph->barrier_count * tg_points_of_a_barrier(graph); i++)
        TG_APPEND(graph->points, (struct tg_point){.location = TG_NOWHERE});
}

/* Returns NULL unless the ranks wait for each other in this pause, in this graph. */
static const struct tg_barrier *barrier_in(const struct tg_job_graph *graph, const struct tg_pause *pause)
{
    bool is_held = pause->barrier > graph->first_barrier &&
                   pause->barrier <= graph->first_barrier + graph->barrier_count;
    return is_held && tg_has_task(&pause->before) ? &graph->controller->barriers.items[pause->barrier - 1]
                                                  : NULL;
}

static bool is_in(const struct tg_rank_recording *recording, const struct tg_task_side *side)
{
    return tg_has_task(side) && side->recording == recording->number;
}

/* Returns the index of the task's track, or TG_NOWHERE if the recording lacks the task. */
static uint32_t track_of(const struct tg_rank_recording *recording, const struct tg_task_side *side)
{
    const uint64_t *entry = is_in(recording, side) ? tg_map_find(&recording->track_index, side->track) : NULL;
    return entry ? (uint32_t)*entry - 1 : TG_NOWHERE;
}

/* Returns the indices of the rank's pauses that touch the time. */
static struct tg_interval pauses_within(const struct tg_pauses *pauses, struct tg_interval time)
{
    return (struct tg_interval){
        (int64_t)TG_COUNT_UP_TO(pauses->items, pauses->count, after.time, time.first - 1),
        (int64_t)TG_COUNT_UP_TO(pauses->items, pauses->count, before.time, time.end)};
}

static struct tg_interval extent_of(const struct tg_rank_recording *recording)
{
    struct tg_interval extent = {recording->begin, recording->begin};
    for (size_t i = 0; i < recording->slices.count; i++)
        extent.end = TG_MAX(extent.end, recording->slices.items[i].end);
    return extent;
}

/* Returns the part of the pause that belongs to the recording, which may have no track or no length. */
static struct tg_slice slice_of(const struct tg_job_graph *graph, struct tg_rank_recording *recording,
                                const struct tg_pause *pause, int64_t end)
{
    struct tg_slice slice = {pause->before.time,
                             pause->after.time,
                             .step = TG_NONE,
                             .activity = TG_BETWEEN_TASKS,
                             .track = track_of(recording, &pause->before),
                             .kind = TG_SPAN,
                             .priority = TG_PRIORITY_TOP};
    if (!is_in(recording, &pause->before)) {
        slice.track = track_of(recording, &pause->after);
        if (pause->barrier > 0 && slice.track != TG_NOWHERE)
            recording->begin = graph->controller->barriers.items[pause->barrier - 1].opened;
        slice.start = recording->begin;
        slice.step = pause->after.step;
    } else if (!is_in(recording, &pause->after)) {
        const struct tg_barrier *barrier = barrier_in(graph, pause);
        slice.end = barrier ? TG_MAX(end, barrier->release + 1) : end;
    }
    return slice;
}

/* Keeps the slices in their order, in which a parent comes before its children. */
static void merge_slices(struct tg_rank_recording *recording, const struct tg_slice *added, size_t count)
{
    size_t old = recording->slices.count;
    TG_RESERVE(recording->slices, old + count);
    recording->slices.count += count;
    struct tg_slice *all = recording->slices.items;
    while (count > 0) {
        const struct tg_slice *next = &added[count - 1];
        if (old > 0 && (all[old - 1].start > next->start ||
                        (all[old - 1].start == next->start && all[old - 1].end < next->end))) {
            all[old + count - 1] = all[old - 1];
            old--;
        } else {
            all[old + count - 1] = *next;
            count--;
        }
    }
}

void tg_add_pause_slices(const struct tg_job_graph *graph, struct tg_rank_recording *recording)
{
    if (!graph->controller->pauses)
        return;
    const struct tg_pauses *pauses = &graph->controller->pauses[recording->rank];
    struct tg_interval extent = extent_of(recording), near = pauses_within(pauses, extent);
    TG_ARRAY(struct tg_slice) added = {0};
    for (int64_t i = near.first; i < near.end; i++) {
        struct tg_slice slice = slice_of(graph, recording, &pauses->items[i], extent.end);
        if (slice.track == TG_NOWHERE)
            continue;
        struct tg_recorded_track *track = &recording->tracks.items[slice.track];
        track->serves_a_controller = true;
        track->first_start = TG_MIN(track->first_start, slice.start);
        if (slice.start < slice.end)
            TG_APPEND(added, slice);
    }
    merge_slices(recording, added.items, added.count);
    free(added.items);
}

static void add_edge(struct tg_job_graph *graph, struct tg_wait *wait, size_t point, int64_t time)
{
    tg_wait_append_edge(graph, wait, (struct tg_edge){(uint32_t)point, .evidence = TG_INFERRED}, time);
}

static void wait_at_barrier(struct tg_job_graph *graph, const struct tg_pause *pause, uint32_t location)
{
    const struct tg_barrier *barrier = barrier_in(graph, pause);
    int rank = graph->locations.items[location].rank;
    size_t arrivals = 2 * graph->matching->endpoints.count +
                      (pause->barrier - 1 - graph->first_barrier) * tg_points_of_a_barrier(graph),
           released = arrivals + (size_t)graph->trace->world_size;
    graph->points.items[arrivals + (size_t)rank] = (struct tg_point){pause->before.time, location};
    struct tg_wait wait = tg_wait_begin(graph, pause->before.time);
    wait.communicates = true;
    if (rank == barrier->last) {
        /* A point at the very time of a wait without length would come before that wait. */
        graph->points.items[released] = (struct tg_point){barrier->release + 1, location};
        for (size_t point = arrivals; point < released; point++)
            add_edge(graph, &wait, point, wait.begin);
    } else {
        add_edge(graph, &wait, released, TG_MIN(barrier->release + 1, pause->after.time));
    }
    TG_APPEND(graph->locations.items[location].waits, wait);
}

void tg_wait_at_barriers(struct tg_job_graph *graph, const struct tg_rank_recording *recording)
{
    if (graph->barrier_count == 0)
        return;
    const struct tg_pauses *pauses = &graph->controller->pauses[recording->rank];
    struct tg_interval near = pauses_within(pauses, extent_of(recording));
    for (int64_t i = near.first; i < near.end; i++) {
        const struct tg_pause *pause = &pauses->items[i];
        uint32_t track = track_of(recording, &pause->before);
        if (track != TG_NOWHERE && barrier_in(graph, pause))
            wait_at_barrier(graph, pause, recording->tracks.items[track].location);
    }
}
