#include "analysis/graph/locations.h"

#include <string.h>

static bool is_stream(const struct tg_recorded_track *track)
{
    return track->track.device != TG_NONE;
}

static bool is_worker(const struct tg_recorded_track *track)
{
    return !is_stream(track) && track->serves_a_framework && !track->has_steps && !track->has_ranges &&
           !track->launches && !track->posts && !track->serves_a_controller;
}

static bool communicates_or_launches(const struct tg_recorded_track *track)
{
    return track->completes || track->posts || track->launches || track->serves_a_controller;
}

static uint32_t add_location(struct tg_job_graph *graph, const struct tg_rank_recording *recording,
                             enum tg_location_kind kind, const struct tg_recorded_track *track)
{
    return (uint32_t)TG_APPEND(graph->locations,
                               (struct tg_location){recording->rank, recording->number, kind, track->track});
}

/* Steps are the strongest sign of the main thread, then communication or launches, and then ranges.
 * Short-lived threads work for some other thread. */
static int main_thread_score(const struct tg_recorded_track *track)
{
    if (track->track.id <= TG_FIRST_SHARED_TRACK)
        return 0;
    return (track->has_steps ? 4 : 0) + (communicates_or_launches(track) ? 2 : 0) +
           (track->has_ranges ? 1 : 0);
}

static struct tg_recorded_track *find_main_thread(const struct tg_rank_recording *recording)
{
    struct tg_recorded_track *best = NULL;
    for (size_t i = 0; i < recording->tracks.count; i++) {
        struct tg_recorded_track *track = &recording->tracks.items[i];
        int order = best ? TG_COMPARE(main_thread_score(track), main_thread_score(best)) : 1;
        if (!is_stream(track) && !is_worker(track) &&
            (order > 0 || (order == 0 && track->slice_count > best->slice_count)))
            best = track;
    }
    return best;
}

/* Returns the main thread's location, or TG_NOWHERE. */
static uint32_t assign_tracks(struct tg_job_graph *graph, struct tg_rank_recording *recording)
{
    struct tg_recorded_track *main_thread = find_main_thread(recording);
    for (size_t i = 0; i < recording->tracks.count; i++) {
        struct tg_recorded_track *track = &recording->tracks.items[i];
        bool helps_main = main_thread && track->track.process == main_thread->track.process &&
                          !is_stream(track) &&
                          (track == main_thread
                               ? communicates_or_launches(track)
                               : is_worker(track) || (communicates_or_launches(track) && !track->completes));
        if (helps_main && main_thread->location == TG_NOWHERE)
            main_thread->location = add_location(graph, recording, TG_HOST, main_thread);
        if (is_stream(track) || is_worker(track))
            track->location =
                add_location(graph, recording, is_stream(track) ? TG_STREAM : TG_WORKER_THREAD, track);
        else if (helps_main)
            track->location = main_thread->location;
        else if (communicates_or_launches(track))
            track->location = add_location(graph, recording, TG_HOST, track);
    }
    /* A rank that talks to nobody still has steps to measure. A thread that waits for its GPU may have
     * launched all that work before this section. */
    if (main_thread && (graph->matching->endpoints.count == 0 || main_thread->synchronises) &&
        main_thread->location == TG_NOWHERE)
        main_thread->location = add_location(graph, recording, TG_HOST, main_thread);
    return main_thread ? main_thread->location : TG_NOWHERE;
}

static void begin_together(struct tg_job_graph *graph, struct tg_rank_recording *recording)
{
    int64_t first = INT64_MAX;
    for (size_t i = 0; i < recording->tracks.count; i++)
        if (recording->tracks.items[i].location != TG_NOWHERE)
            first = TG_MIN(first, recording->tracks.items[i].first_start);
    if (!recording->is_cut)
        recording->begin = TG_MAX(recording->begin, first);
    for (size_t i = recording->first_location; i < graph->locations.count; i++)
        graph->locations.items[i].begin = graph->locations.items[i].end = recording->begin;
}

static uint64_t launch_key(const struct tg_rank_recording *recording, const struct tg_slice *slice)
{
    return tg_hash_mix((uint64_t)recording->tracks.items[slice->track].track.process, (uint64_t)slice->order);
}

/* Maps each launch key, and each endpoint that a framework posts, to the first call that has it. */
static void index_calls(const struct tg_rank_recording *recording, struct tg_map *calls)
{
    for (const struct tg_slice *slice = recording->slices.items;
         slice < recording->slices.items + recording->slices.count; slice++) {
        uint64_t *entry = tg_is_cuda_call(slice->kind) && slice->order
                              ? tg_map_add(calls, launch_key(recording, slice))
                          : slice->endpoint_count > 0 && !slice->completes && slice->kind != TG_MPI_CALL
                              ? tg_map_add(calls, slice->endpoints[0])
                              : NULL;
        if (entry && *entry == 0)
            *entry = (uintptr_t)slice;
    }
}

static const struct tg_slice *call_of(const struct tg_map *calls, uint64_t key)
{
    const uint64_t *entry = tg_map_find(calls, key);
    return entry ? tg_map_pointer(*entry) : NULL;
}

static int by_end(const void *left, const void *right)
{
    const struct tg_queued_slice *a = *(const struct tg_queued_slice *const *)left,
                                 *b = *(const struct tg_queued_slice *const *)right;
    return a->slice->end != b->slice->end ? TG_COMPARE(a->slice->end, b->slice->end) : TG_COMPARE(a, b);
}

static void list_queued_slices(const struct tg_job_graph *graph, struct tg_rank_recording *recording,
                               const struct tg_map *calls, uint32_t main_location)
{
    for (const struct tg_slice *slice = recording->slices.items;
         slice < recording->slices.items + recording->slices.count; slice++) {
        const struct tg_recorded_track *track = &recording->tracks.items[slice->track];
        bool on_worker = is_worker(track) && slice->completes;
        if ((!on_worker && !is_stream(track)) || slice->end < recording->begin)
            continue;
        const struct tg_slice *call = on_worker      ? call_of(calls, slice->endpoints[0])
                                      : slice->order ? call_of(calls, launch_key(recording, slice))
                                                     : NULL;
        /* If the trace has no post, a worker thread is assumed to have begun as soon as it was asked. */
        struct tg_queued_slice queued = {slice, track->location, on_worker ? main_location : TG_NOWHERE,
                                         slice->start, slice->start};
        if (call)
            queued = (struct tg_queued_slice){slice, track->location,
                                              recording->tracks.items[call->track].location, call->start,
                                              call->end};
        /* An arrow starts somewhere inside the true call, and so may start after its work. */
        if (call && tg_is_arrow_launch(graph, call))
            queued.called_at = queued.call_end = TG_MIN(call->start, slice->start);
        if (queued.caller != TG_NOWHERE && graph->locations.items[queued.caller].kind != TG_HOST)
            queued.caller = TG_NOWHERE;
        TG_APPEND(recording->queued_slices, queued);
    }
    recording->by_end = tg_allocate(recording->queued_slices.count, sizeof(struct tg_queued_slice *));
    for (size_t i = 0; i < recording->queued_slices.count; i++)
        recording->by_end[i] = &recording->queued_slices.items[i];
    tg_sort(recording->by_end, recording->queued_slices.count, sizeof(struct tg_queued_slice *), by_end);
}

/* A non-blocking communicator launches from a thread of its own, on behalf of the thread that made the call.
 */
static bool calls_nccl(const struct tg_job_graph *graph, const struct tg_slice *slice)
{
    return slice->priority == TG_PRIORITY_FRAMEWORK &&
           strncmp(tg_activity_name(graph->names, slice->activity), "nccl", 4) == 0;
}

enum {
    SOME_THREAD_LAUNCHES = 1,
    LATER_THREAD_LEADS =
        2, /* A thread other than the process's first has steps or ranges, or communicates. */
};

static bool is_first_thread(const struct tg_recorded_track *track)
{
    return !is_stream(track) && track->track.id == track->track.process;
}

/* A thread that calls NCCL may leave all its launches to other threads. So may a process's first thread,
 * unless another leads the work. Its ranges still say what those threads work on. */
static void mark_threads_that_delegate(struct tg_rank_recording *recording)
{
    struct tg_map traits_of_process = {0};
    struct tg_recorded_track *tracks = recording->tracks.items, *end = tracks + recording->tracks.count;
    for (const struct tg_recorded_track *track = tracks; track < end; track++) {
        uint64_t *traits = tg_map_add(&traits_of_process, (uint64_t)track->track.process);
        bool leads = track->has_steps || track->has_ranges || (track->completes && !is_worker(track));
        *traits |= track->launches ? SOME_THREAD_LAUNCHES : 0;
        *traits |= leads && !is_stream(track) && !is_first_thread(track) ? LATER_THREAD_LEADS : 0;
    }
    for (struct tg_recorded_track *track = tracks; track < end; track++) {
        uint64_t traits = *tg_map_add(&traits_of_process, (uint64_t)track->track.process);
        bool delegates = track->calls_nccl ||
                         (is_first_thread(track) && track->has_ranges && !(traits & LATER_THREAD_LEADS));
        track->launches |= delegates && traits & SOME_THREAD_LAUNCHES;
    }
    tg_map_free(&traits_of_process);
}

static void describe_tracks(const struct tg_job_graph *graph, struct tg_rank_recording *recording,
                            const struct tg_map *calls)
{
    for (size_t i = 0; i < recording->slices.count; i++) {
        const struct tg_slice *slice = &recording->slices.items[i];
        struct tg_recorded_track *track = &recording->tracks.items[slice->track];
        track->slice_count++;
        track->has_steps |= slice->priority <= TG_PRIORITY_STEP;
        track->has_ranges |= slice->priority == TG_PRIORITY_RANGE;
        track->calls_nccl |= calls_nccl(graph, slice);
        track->synchronises |= (slice->flags & TG_EVENT_SYNC) != 0;
        track->completes |= slice->completes;
        track->posts |= slice->endpoint_count > 0 && !slice->completes;
        track->serves_a_framework |=
            slice->completes &&
            tg_library_of(graph->matching, tg_endpoint_in(graph, slice, 0)) == TG_LIBRARY_PROCESS_GROUP;
        const struct tg_slice *call =
            slice->kind == TG_KERNEL && slice->order ? call_of(calls, launch_key(recording, slice)) : NULL;
        if (call)
            recording->tracks.items[call->track].launches = true;
    }
}

static void make_lists(const struct tg_job_graph *graph, struct tg_rank_recording *recording)
{
    recording->lists =
        tg_allocate(graph->locations.count - recording->first_location, sizeof *recording->lists);
    recording->gaps = tg_allocate(recording->slices.count, sizeof *recording->gaps);
    for (size_t i = recording->slices.count; i-- > 0;) {
        const struct tg_slice *slice = &recording->slices.items[i];
        uint32_t location = recording->tracks.items[slice->track].location;
        if (location == TG_NOWHERE)
            continue;
        struct tg_location_lists *lists = &recording->lists[location - recording->first_location];
        recording->gaps[i] = lists->slices ? (uint32_t)(lists->slices - slice) : 0;
        lists->slices = slice;
    }
    for (size_t i = recording->queued_slices.count; i-- > 0;) {
        struct tg_queued_slice *queued = &recording->queued_slices.items[i];
        if (queued->caller == TG_NOWHERE)
            continue;
        struct tg_location_lists *lists = &recording->lists[queued->caller - recording->first_location];
        queued->next_of_caller = lists->queued_slices;
        lists->queued_slices = queued;
    }
}

void tg_assign_locations(struct tg_job_graph *graph, struct tg_rank_recording *recording)
{
    struct tg_map calls = {0};
    index_calls(recording, &calls);
    describe_tracks(graph, recording, &calls);
    mark_threads_that_delegate(recording);
    recording->first_location = graph->locations.count;
    uint32_t main_location = assign_tracks(graph, recording);
    begin_together(graph, recording);
    list_queued_slices(graph, recording, &calls, main_location);
    make_lists(graph, recording);
    tg_map_free(&calls);
}
