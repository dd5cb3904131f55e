#include "analysis/graph/host_waits.h"

#include <string.h>

#include "analysis/edges/call_waits.h"
#include "analysis/edges/worker_waits.h"

static bool is_on_stream(const struct tg_job_graph *graph, const struct tg_queued_slice *queued)
{
    return graph->locations.items[queued->location].kind == TG_STREAM;
}

static size_t queued_slices_ended_by(const struct tg_rank_recording *recording, int64_t time)
{
    size_t low = 0;
    for (size_t high = recording->queued_slices.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (recording->by_end[middle]->slice->end <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Of the guesses, the graph keeps only the edge to the rank's queued slice that ended last, since that one
 * released the call. */
static void guess_awaited_work(struct tg_job_graph *graph, const struct tg_rank_recording *recording,
                               struct tg_cuda_call call, struct tg_wait *wait)
{
    size_t ended = queued_slices_ended_by(recording, call.end);
    const struct tg_queued_slice *last = ended > 0 ? recording->by_end[ended - 1] : NULL;
    if (!last || !is_on_stream(graph, last) ||
        !tg_may_guess(&recording->all->commands, &recording->all->edges, last->slice->order,
                      last->slice->end))
        return;
    struct tg_call_edge edge = tg_infer_call_edge(call, last->called_at, last->slice->end);
    if (edge.reason != TG_NOT_AWAITED)
        tg_wait_add_edge(graph, wait, last->location, last->slice->end, call.end, edge.evidence);
}

void tg_wait_for_gpu_in_call(struct tg_job_graph *graph, const struct tg_rank_recording *recording,
                             uint32_t location, const struct tg_slice *slice)
{
    struct tg_cuda_call call = {slice->start, slice->end, slice->flags & TG_EVENT_SYNC,
                                .order = slice->order};
    if (!tg_call_may_wait(call))
        return;
    call.is_ambiguous = graph->surveys[recording->rank].has_several_streams &&
                        !tg_call_awaits_all(tg_activity_name(graph->names, slice->activity));
    tg_find_recorded_call_edges(&recording->all->commands, &recording->tracks.items[slice->track].track,
                                recording->window, call, &recording->all->edges);
    struct tg_wait wait = tg_wait_begin(graph, call.start);
    tg_wait_add_recorded_edges(graph, recording, &wait);
    guess_awaited_work(graph, recording, call, &wait);
    if (wait.edge_count > 0)
        TG_APPEND(graph->locations.items[location].waits, wait);
}

static bool nearly_ended_by(const struct tg_queued_slice *queued, int64_t time)
{
    return queued->slice->end - (queued->slice->end - queued->slice->start) / 10 <= time;
}

/* Returns the time of the caller's next launch after that of the queued slice, or else the caller's end. */
static int64_t next_launch(const struct tg_job_graph *graph, const struct tg_rank_recording *recording,
                           const struct tg_queued_slice *queued)
{
    size_t i = (size_t)(queued - recording->queued_slices.items);
    for (const struct tg_queued_slice *next = queued + 1;
         next < recording->queued_slices.items + TG_MIN(recording->queued_slices.count, i + 4096); next++)
        if (next->caller == queued->caller && next->called_at > queued->called_at)
            return next->called_at;
    return graph->locations.items[queued->caller].end;
}

/* A thread that never synchronises, and yet never gets ahead of its GPU, waits in some way that was not
 * recorded. */
static bool follows_its_gpu(const struct tg_job_graph *graph, const struct tg_rank_recording *recording,
                            uint32_t location)
{
    for (const struct tg_slice *slice = tg_lists_of(recording, location).slices; slice;
         slice = tg_next_slice(recording, slice))
        if (slice->flags & TG_EVENT_SYNC)
            return false;
    double all = 0, overtaken = 0;
    for (const struct tg_queued_slice *queued = tg_lists_of(recording, location).queued_slices; queued;
         queued = queued->next_of_caller) {
        /* NCCL's own events come without any CUDA call, so even a synchronisation is unrecorded. */
        if (queued->slice->follows_unrecorded_work)
            return true;
        double length = is_on_stream(graph, queued) ? (double)(queued->slice->end - queued->slice->start) : 0;
        all += length;
        overtaken +=
            length > 0 && !nearly_ended_by(queued, next_launch(graph, recording, queued)) ? length : 0;
    }
    return overtaken < all / 4;
}

void tg_wait_for_gpu_unseen(struct tg_job_graph *graph, const struct tg_rank_recording *recording,
                            uint32_t location)
{
    bool follows = graph->locations.items[location].waits_unrecorded =
        follows_its_gpu(graph, recording, location);
    for (const struct tg_queued_slice *queued = tg_lists_of(recording, location).queued_slices;
         follows && queued; queued = queued->next_of_caller) {
        int64_t resumed = is_on_stream(graph, queued) ? next_launch(graph, recording, queued) : INT64_MIN;
        if (resumed <= queued->call_end || !nearly_ended_by(queued, resumed))
            continue;
        struct tg_wait wait = tg_wait_begin(graph, queued->call_end);
        tg_wait_add_edge(graph, &wait, queued->location, queued->slice->end, resumed, TG_INFERRED);
        TG_APPEND(graph->locations.items[location].waits, wait);
    }
}

/* Of a series of polls, one may be under way when the work ends, and the next one succeeds. */
enum {
    MAX_LATE_BOUNDARIES = 3
};

/* The start or the end of a slice. */
struct boundary {
    int64_t time;
    bool computes;   /* An operator that computes, and does not wait, begins here. */
    bool polls;      /* It is that of a call such as cudaEventQuery. */
    bool is_in_call; /* A CUDA call begins here, so what follows is no pause. */
};

struct boundaries {
    struct boundary *items;
    size_t count, capacity;
};

static size_t boundaries_before(const struct boundaries *boundaries, int64_t time)
{
    return TG_COUNT_UP_TO(boundaries->items, boundaries->count, time, time - 1);
}

/* Adds the wait if it is likely that the thread spent this pause waiting for the queued slice, and says
 * whether it did. */
static bool try_pause(struct tg_job_graph *graph, uint32_t location, const struct tg_queued_slice *queued,
                      const struct boundary *begin, int64_t end)
{
    struct tg_worker_edge edge =
        tg_infer_worker_edge((struct tg_interval){begin->time, end},
                             (struct tg_interval){queued->slice->start, queued->slice->end});
    if (begin->computes || !edge.is_likely)
        return false;
    struct tg_wait wait = tg_wait_begin(graph, TG_MAX(begin->time, queued->called_at));
    tg_wait_add_edge(graph, &wait, queued->location, edge.until, edge.until, edge.evidence);
    TG_APPEND(graph->locations.items[location].waits, wait);
    return true;
}

/* Tries the pause in which the queued slice ends, and then those that end shortly before it does. */
static void wait_for_worker(struct tg_job_graph *graph, const struct boundaries *boundaries,
                            uint32_t location, const struct tg_queued_slice *queued)
{
    int64_t start = queued->slice->start, end = queued->slice->end;
    size_t next = boundaries_before(boundaries, end);
    if (next == 0 || !boundaries->items)
        return;
    const struct boundary *boundary = boundaries->items;
    int64_t resumed = next < boundaries->count ? boundary[next].time : end;
    bool awaited = try_pause(graph, location, queued, &boundary[next - 1], resumed);
    int64_t earliest = end - (end - start) / (awaited ? 10 : 2);
    for (size_t i = next - 1; i > 0 && boundary[i].time > earliest; i--)
        if (try_pause(graph, location, queued, &boundary[i - 1], boundary[i].time))
            return;
}

/* Adds the wait if the thread paused or polled until just after the GPU work had ended. */
static void wait_for_stream(struct tg_job_graph *graph, const struct boundaries *boundaries,
                            uint32_t location, const struct tg_queued_slice *queued)
{
    int64_t end = queued->slice->end;
    const struct boundary *first = boundaries->items, *after = first + boundaries->count;
    const struct boundary *next = first + boundaries_before(boundaries, end);
    if (!first || next == first || next == after)
        return;
    const struct boundary *begin = next - 1, *resumed = next;
    while (begin > first && begin->polls && begin[-1].polls)
        begin--;
    while (resumed + 1 < after && resumed - next < MAX_LATE_BOUNDARIES && resumed->polls && resumed[1].polls)
        resumed++;
    struct tg_interval pause = {TG_MAX(begin->time, queued->slice->start), resumed->time};
    bool was_polled = begin->polls && resumed->polls && resumed - next < MAX_LATE_BOUNDARIES;
    bool was_silent = !begin->polls && !begin->computes && !begin->is_in_call &&
                      tg_class_of(queued->slice->activity) == TG_TRANSFER;
    if (begin->time < queued->call_end || !(was_polled || (was_silent && tg_pause_ends_with(pause, end))))
        return;
    struct tg_wait wait = tg_wait_begin(graph, begin->time);
    tg_wait_add_edge(graph, &wait, queued->location, end, resumed->time, TG_INFERRED);
    TG_APPEND(graph->locations.items[location].waits, wait);
}

static bool computes(const struct tg_job_graph *graph, const struct tg_slice *slice)
{
    const char *name = tg_activity_name(graph->names, slice->activity);
    return slice->kind == TG_OPERATOR && slice->end > slice->start && !strcasestr(name, "wait") &&
           !strstr(name, "c10d");
}

static int by_time(const void *left, const void *right)
{
    const struct boundary *a = left, *b = right;
    return a->time != b->time ? TG_COMPARE(a->time, b->time) : TG_COMPARE(a->computes, b->computes);
}

static void list_boundaries(const struct tg_job_graph *graph, const struct tg_rank_recording *recording,
                            uint32_t location, struct boundaries *boundaries)
{
    for (const struct tg_slice *slice = tg_lists_of(recording, location).slices; slice;
         slice = tg_next_slice(recording, slice)) {
        bool is_call = tg_is_cuda_call(slice->kind);
        bool polls = is_call && strstr(tg_activity_name(graph->names, slice->activity), "Query");
        TG_APPEND(*boundaries,
                  (struct boundary){slice->start, computes(graph, slice), polls, is_call && !polls});
        TG_APPEND(*boundaries, (struct boundary){slice->end, .polls = polls});
    }
    TG_SORT(*boundaries, by_time);
}

/* Whether the thread's launches were made from arrows, because none of its calls was recorded. */
static bool lacks_calls(const struct tg_job_graph *graph, const struct tg_rank_recording *recording,
                        uint32_t location)
{
    for (const struct tg_slice *slice = tg_lists_of(recording, location).slices; slice;
         slice = tg_next_slice(recording, slice))
        if (tg_is_cuda_call(slice->kind))
            return tg_is_arrow_launch(graph, slice);
    return false;
}

/* Adds the wait if this work ended in the last tenth of a long pause of the thread. */
static void wait_for_last_work(struct tg_job_graph *graph, const struct boundaries *boundaries,
                               uint32_t location, const struct tg_queued_slice *last)
{
    int64_t end = last->slice->end;
    size_t next = boundaries_before(boundaries, end);
    if (!boundaries->items || next == 0 || next == boundaries->count)
        return;
    int64_t paused = boundaries->items[next - 1].time, resumed = boundaries->items[next].time;
    if (end - paused < TG_SHORTEST_PAUSE || resumed - end > (resumed - paused) / 10)
        return;
    struct tg_wait wait = tg_wait_begin(graph, paused);
    tg_wait_add_edge(graph, &wait, last->location, end, resumed, TG_INFERRED);
    TG_APPEND(graph->locations.items[location].waits, wait);
}

/* Without the calls, a synchronisation shows only as a pause that ends just after a stream has run out of
 * work. The pause is often inside an operator, such as aten::item. */
static void wait_for_empty_streams(struct tg_job_graph *graph, const struct tg_rank_recording *recording,
                                   const struct boundaries *boundaries, uint32_t location)
{
    struct tg_map last_of_stream = {0};
    for (const struct tg_queued_slice *queued = tg_lists_of(recording, location).queued_slices; queued;
         queued = queued->next_of_caller) {
        uint64_t *entry = tg_map_add(&last_of_stream, queued->location);
        const struct tg_queued_slice *last = tg_map_pointer(*entry);
        if (last && queued->called_at >= last->slice->end)
            wait_for_last_work(graph, boundaries, location, last);
        *entry = is_on_stream(graph, queued) ? (uintptr_t)queued : 0;
    }
    for (size_t i = 0; i < last_of_stream.capacity; i++)
        if (last_of_stream.slots[i].used && last_of_stream.slots[i].value)
            wait_for_last_work(graph, boundaries, location, tg_map_pointer(last_of_stream.slots[i].value));
    tg_map_free(&last_of_stream);
}

struct intervals {
    struct tg_interval *items;
    size_t count, capacity;
};

static struct intervals list_waits_for_gloo(const struct tg_rank_recording *recording, uint32_t location)
{
    struct intervals waits = {0};
    for (const struct tg_slice *slice = tg_lists_of(recording, location).slices; slice;
         slice = tg_next_slice(recording, slice))
        if (slice->awaits_gloo)
            TG_APPEND(waits, (struct tg_interval){slice->start, slice->end});
    return waits;
}

/* The thread has waited for the queued slice if that ends during one of its recorded waits. The worker may
 * also wake the thread and then lose its core, and so end the slice after that wait, or even in the next. */
static void wait_as_recorded(struct tg_job_graph *graph, const struct intervals *waits, uint32_t location,
                             const struct tg_queued_slice *queued)
{
    struct tg_interval operation = {queued->slice->start, queued->slice->end};
    size_t begun = TG_COUNT_UP_TO(waits->items, waits->count, first, operation.end - 1);
    for (size_t i = begun - TG_MIN(begun, 2); i < begun; i++) {
        struct tg_interval recorded = waits->items[i];
        struct tg_worker_edge edge = tg_infer_worker_edge(recorded, operation);
        bool ends_within = operation.end <= recorded.end;
        if (!ends_within && !edge.is_likely)
            continue;
        struct tg_wait wait = tg_wait_begin(graph, TG_MAX(recorded.first, queued->called_at));
        tg_wait_add_edge(graph, &wait, queued->location, edge.until, edge.until,
                         ends_within ? TG_RECORDED : TG_INFERRED);
        TG_APPEND(graph->locations.items[location].waits, wait);
    }
}

void tg_wait_in_pauses(struct tg_job_graph *graph, const struct tg_rank_recording *recording,
                       uint32_t location)
{
    if (!tg_lists_of(recording, location).queued_slices)
        return;
    struct boundaries boundaries = {0};
    struct intervals recorded = list_waits_for_gloo(recording, location);
    if (lacks_calls(graph, recording, location)) {
        list_boundaries(graph, recording, location, &boundaries);
        wait_for_empty_streams(graph, recording, &boundaries, location);
    }
    for (const struct tg_queued_slice *queued = tg_lists_of(recording, location).queued_slices; queued;
         queued = queued->next_of_caller) {
        bool on_stream = is_on_stream(graph, queued);
        if (!on_stream && recorded.count > 0) {
            wait_as_recorded(graph, &recorded, location, queued);
            continue;
        }
        if (on_stream && (graph->locations.items[location].waits_unrecorded ||
                          queued->slice->end - queued->slice->start < TG_SHORTEST_PAUSE))
            continue;
        if (boundaries.count == 0)
            list_boundaries(graph, recording, location, &boundaries);
        if (on_stream)
            wait_for_stream(graph, &boundaries, location, queued);
        else
            wait_for_worker(graph, &boundaries, location, queued);
    }
    free(boundaries.items);
    free(recorded.items);
}
