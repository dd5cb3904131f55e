#include "analysis/graph/recording.h"

#include <string.h>

#include "analysis/known_names.h"
#include "analysis/steps.h"
#include "core/clock.h"

#define BLOCKED_NCCL_CALL (5 * TG_MILLISECOND)
#define FIRST_LOOK_BACK (100 * TG_MILLISECOND)

struct reader {
    const struct tg_job_graph *graph;
    const struct tg_selection *selection;
    struct tg_rank_recordings *recordings;
    struct tg_step_marking marking;
    int rank;
    /* These describe the present series of small one-sided calls. */
    struct tg_endpoint last_small;
    int64_t small_calls;
};

enum {
    FLAG_BYTES = 16,
    CALLS_OF_A_SPIN = 128,
};

static unsigned priority_of(const struct reader *reader, const struct tg_item *item)
{
    enum tg_event_kind kind = item->event->kind;
    if (kind == TG_STEP)
        return TG_PRIORITY_NONE;
    if (kind == TG_PYTHON_CALL && tg_is_own_frame(item->name))
        return TG_PRIORITY_FUNCTION;
    if ((kind != TG_RANGE && kind != TG_SPAN) || tg_is_phase(item))
        return kind == TG_OPERATOR ? TG_PRIORITY_OPERATOR : TG_PRIORITY_CALL;
    return tg_is_step(&reader->marking, item) || tg_is_profiler_step(item->name) ? TG_PRIORITY_STEP
           : tg_is_frameworks_range(item->name)                                  ? TG_PRIORITY_FRAMEWORK
                                                                                 : TG_PRIORITY_RANGE;
}

/* I/O in which no other rank takes part is the rank's own work. */
static bool is_own_io(const struct tg_matching *matching, const struct tg_endpoint *endpoint)
{
    return tg_operation_class(endpoint->kind) == TG_CLASS_OWN_IO ||
           (tg_is_io(endpoint->kind) && tg_members_of(matching, endpoint)->ranks.count == 1);
}

/* Returns whether every operation that the slice completes has a match. */
static bool read_operations(struct reader *reader, const struct tg_item *item, struct tg_slice *slice)
{
    bool matched = true;
    slice->endpoints = tg_endpoints_of_event(reader->graph->matching, item);
    slice->endpoint_count = item->event->operation_count;
    for (uint32_t i = 0; i < slice->endpoint_count; i++) {
        if (!(item->batch->operations.items[item->event->first_operation + i].phase & TG_COMPLETES))
            continue;
        const struct tg_endpoint *endpoint = tg_endpoint_in(reader->graph, slice, i);
        if (is_own_io(reader->graph->matching, endpoint))
            continue;
        matched &= endpoint->match != TG_NO_MATCH || !tg_has_counterpart(endpoint->kind);
        slice->completes = true;
        if (endpoint->kind == TG_FINALIZE)
            slice->end = TG_MAX(slice->end, endpoint->left);
        slice->amount += (float)endpoint->bytes;
    }
    return matched;
}

static uint32_t add_name(struct reader *reader, const char *name)
{
    struct tg_family family;
    return tg_names_add(&reader->recordings->names, tg_folded_name(reader->graph->folding, name, &family));
}

/* Says whether the call continues a long series in which the rank fetches a few bytes from one target without
 * a pause. It then waits for a flag or a lock of the program's own, and only the program knows who will set
 * that. */
static bool spins_on_a_window(struct reader *reader, const struct tg_slice *slice)
{
    const struct tg_endpoint *own =
        slice->endpoint_count == 1 ? tg_endpoint_in(reader->graph, slice, 0) : NULL;
    if (!own || tg_operation_class(own->kind) != TG_CLASS_ONE_SIDED)
        return false;
    const struct tg_endpoint *last = &reader->last_small;
    bool repeats = own->kind != TG_PUT && own->bytes <= FLAG_BYTES &&
                   own->communicator == last->communicator &&
                   (own->peer == last->peer || own->peer == TG_NONE || last->peer == TG_NONE) &&
                   slice->start - last->left <= TG_POLLING_GAP;
    /* Accesses that nothing completes in between are a stream of data. */
    bool streams = own->bytes > 0 && last->bytes > 0;
    reader->small_calls = repeats && !streams ? reader->small_calls + 1 : 0;
    reader->last_small = *own;
    reader->last_small.left = slice->end;
    return reader->small_calls >= CALLS_OF_A_SPIN;
}

/* NCCL's calls return in microseconds, unless they wait for a peer to connect or to empty a queue. The first
 * step always has such calls, which are a part of the job's start. */
static bool blocks_in_nccl(const struct tg_item *item)
{
    const struct tg_event *event = item->event;
    return event->kind == TG_RANGE && event->duration >= BLOCKED_NCCL_CALL && event->step > 0 &&
           tg_is_nccl_call(item->name);
}

static void classify(struct reader *reader, const struct tg_item *item, struct tg_slice *slice, bool matched)
{
    bool on_gpu = tg_is_gpu_work(slice->kind);
    bool communicates = slice->completes || (slice->kind == TG_KERNEL && item->event->communicates);
    bool polls = slice->flags & TG_EVENT_EMPTY_POLL;
    bool is_unseen = slice->kind == TG_MPI_CALL && !polls && !(slice->flags & TG_EVENT_SETUP) &&
                     (slice->endpoint_count == 0 || spins_on_a_window(reader, slice));
    is_unseen |= blocks_in_nccl(item);
    slice->awaits_gloo = slice->kind == TG_SPAN && strcmp(item->name, TG_GLOO_WAIT_NAME) == 0;
    slice->awaits_loader = tg_loads_ahead(item);
    slice->is_computing_phase = tg_is_computing_phase(item);
    /* gloo writes a message to its socket during the post. */
    bool posts_to_gloo = slice->kind == TG_RANGE && slice->endpoint_count > 0;
    bool transfers = communicates || polls || posts_to_gloo || slice->awaits_gloo;
    slice->priority =
        transfers || is_unseen || slice->kind == TG_OVERHEAD ? TG_PRIORITY_TOP : priority_of(reader, item);
    if (slice->kind == TG_OVERHEAD)
        slice->activity = TG_TRACER_WORK;
    else if (is_unseen)
        slice->activity = tg_activity(add_name(reader, item->name), TG_UNCLEAR);
    else if ((communicates && (!matched || !slice->completes)) ||
             (slice->awaits_gloo && slice->flags & TG_EVENT_UNFINISHED))
        slice->activity = TG_UNMATCHED;
    else if (slice->priority == TG_PRIORITY_NONE ||
             (slice->priority == TG_PRIORITY_STEP && tg_is_profiler_step(item->name)))
        slice->activity = TG_NO_ANNOTATION;
    else
        slice->activity = tg_activity(add_name(reader, item->name), transfers ? TG_TRANSFER
                                                                    : on_gpu  ? TG_GPU_WORK
                                                                              : TG_HOST_WORK);
}

/* Returns the product of the sizes of the kernel's grid, or 1. */
static double blocks_of(const struct tg_item *item)
{
    double blocks = 1;
    for (uint32_t i = 0; i < item->event->arg_count; i++) {
        const struct tg_arg *arg = &item->batch->args.items[item->event->first_arg + i];
        if (arg->type != TG_ARG_JSON || strcmp(tg_batch_string(item->batch, arg->key), "grid") != 0)
            continue;
        int64_t size;
        const char *text = tg_batch_string(item->batch, arg->value);
        for (int axis = 0; axis < 3 && (text += strspn(text, "[, "), tg_take_number(&text, INT32_MAX, &size));
             axis++)
            blocks *= (double)size;
    }
    return blocks;
}

static struct tg_rank_recording *recording_of(struct reader *reader, const struct tg_item *item)
{
    struct tg_rank_recordings *all = reader->recordings;
    uint32_t number = reader->graph->trace->header.continuous ? 0 : (uint32_t)item->window;
    for (size_t i = all->each.count; i > 0; i--)
        if (all->each.items[i - 1].number == number)
            return &all->each.items[i - 1];
    TG_APPEND(all->each, (struct tg_rank_recording){reader->rank, number, item->event->start});
    TG_LAST(all->each).window = item->window;
    TG_LAST(all->each).all = all;
    TG_LAST(all->each).is_cut =
        tg_cuts_into(reader->graph->trace, reader->selection, reader->rank, item->window);
    if (TG_LAST(all->each).is_cut)
        TG_LAST(all->each).begin = tg_selected_time(reader->graph->trace, reader->selection).first;
    return &TG_LAST(all->each);
}

/* A spin can be millions of tests, so they are merged into one slice. */
static bool continues_a_spin(const struct tg_rank_recording *recording, const struct tg_slice *slice)
{
    const struct tg_slice *last = recording->slices.count > 0 ? &TG_LAST(recording->slices) : NULL;
    return last && last->flags & slice->flags & TG_EVENT_EMPTY_POLL && last->track == slice->track &&
           last->step == slice->step && last->endpoint_count + slice->endpoint_count == 0 &&
           slice->start - last->end <= TG_POLLING_GAP;
}

static bool read_event(void *context, const struct tg_item *item)
{
    struct reader *reader = context;
    const struct tg_event *event = item->event;
    struct tg_commands *commands = &reader->recordings->commands;
    if (tg_is_gpu_work(event->kind))
        tg_commands_add_work(commands, item);
    else if (tg_commands_add_event(commands, item) && tg_owns(reader->graph, event->start))
        reader->recordings->recorded_waits++;
    bool is_slice = event->kind != TG_MARK && event->kind != TG_COUNTER && event->kind != TG_GPU_SYNC &&
                    event->kind != TG_GPU_RANGE && event->kind != TG_GARBAGE_COLLECTION;
    if (!is_slice)
        return true;
    struct tg_rank_recording *recording = recording_of(reader, item);
    if (event->flags & TG_EVENT_SETUP)
        recording->begin = tg_event_end(event);
    uint64_t *entry = tg_map_add(&recording->track_index, tg_track_key(item->track));
    if (*entry == 0)
        *entry = TG_APPEND(recording->tracks,
                           (struct tg_recorded_track){*item->track, event->start, .location = TG_NOWHERE}) +
                 1;
    struct tg_slice slice = {
        .start = event->start,
        .end = tg_event_end(event),
        .order = tg_order_of(commands, item),
        .step = event->step,
        .track = (uint32_t)*entry - 1,
        .kind = event->kind,
        .flags = event->flags,
        .follows_unrecorded_work = event->kind == TG_KERNEL && tg_is_nccl_event(item->name),
    };
    classify(reader, item, &slice, read_operations(reader, item, &slice));
    if (tg_class_of(slice.activity) == TG_GPU_WORK)
        slice.amount = (float)blocks_of(item);
    if (continues_a_spin(recording, &slice))
        TG_LAST(recording->slices).end = TG_MAX(TG_LAST(recording->slices).end, slice.end);
    else
        TG_APPEND(recording->slices, slice);
    return !tg_needs_folding(reader->graph->folding, &reader->recordings->names);
}

static bool read_earlier_event(void *commands, const struct tg_item *item)
{
    tg_commands_add_event(commands, item);
    return true;
}

/* A host can run many steps ahead of its GPU, so the waits of a section's work may lie before the section.
 * This reads back to the launch of its earliest work. */
static bool read_earlier_waits(struct tg_commands *commands, struct tg_selection earlier, int rank)
{
    int64_t origin = commands->trace->origin;
    if (commands->survey->windows_with_waits.count == 0)
        return true;
    earlier.times.first = TG_MAX(earlier.times.end ? earlier.times.first : INT64_MIN,
                                 tg_selected_time(commands->trace, &earlier).first);
    earlier.elapsed = (struct tg_interval){0};
    for (int64_t length = FIRST_LOOK_BACK;
         earlier.times.first > origin && tg_commands_lack_earlier_calls(commands);
         length = tg_saturated_sum(length, length)) {
        int64_t end = earlier.times.first;
        earlier.times = (struct tg_interval){end - TG_MIN(length, end - origin), end};
        if (!tg_for_each_event(commands->trace, &earlier, rank, read_earlier_event, commands))
            return false;
    }
    return true;
}

bool tg_read_recordings(const struct tg_job_graph *graph, const struct tg_selection *selection, int rank,
                        struct tg_rank_recordings *recordings)
{
    struct reader reader = {graph, selection, recordings, tg_step_marking(graph->trace), rank};
    recordings->commands = (struct tg_commands){graph->trace, &graph->surveys[rank]};
    return tg_for_each_event(graph->trace, selection, rank, read_event, &reader) &&
           read_earlier_waits(&recordings->commands, *selection, rank);
}

bool tg_is_arrow_launch(const struct tg_job_graph *graph, const struct tg_slice *call)
{
    return call->start == call->end &&
           strcmp(tg_activity_name(graph->names, call->activity), TG_ARROW_LAUNCH_NAME) == 0;
}

void tg_wait_add_recorded_edges(struct tg_job_graph *graph, const struct tg_rank_recording *recording,
                                struct tg_wait *wait)
{
    const struct tg_recorded_edges *edges = &recording->all->edges;
    for (size_t i = 0; i < edges->work.count; i++) {
        const struct tg_awaited_work *work = &edges->work.items[i];
        const uint64_t *track = tg_map_find(&recording->track_index, tg_track_key(&work->stream));
        /* The work may be an earlier recording's. */
        if (track && work->until > recording->begin)
            tg_wait_add_edge(graph, wait, recording->tracks.items[*track - 1].location, work->until,
                             work->until, TG_RECORDED);
    }
}

void tg_rank_recording_free(struct tg_rank_recording *recording)
{
    free(recording->slices.items);
    free(recording->tracks.items);
    free(recording->queued_slices.items);
    free(recording->by_end);
    free(recording->lists);
    free(recording->gaps);
    tg_map_free(&recording->track_index);
}
