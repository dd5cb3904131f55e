#include "core/batch.h"

#include <string.h>

enum {
    FULL_EVENTS = 32768,
    FULL_ROWS = 4 * FULL_EVENTS,
    FULL_TEXT = 4 << 20,
    MAX_MOVES_PER_EVENT = 12,
};

/* Sums and differences of times and steps cannot overflow within this. */
#define LARGEST_VALUE (INT64_MAX / 4)

uint32_t tg_batch_add_track(struct tg_batch *batch, struct tg_track track)
{
    const struct tg_track *last =
        batch->events.count ? &batch->tracks.items[TG_LAST(batch->events).track] : NULL;
    if (last && last->id == track.id && last->process == track.process && last->device == track.device)
        return TG_LAST(batch->events).track;
    uint64_t *index_plus_one = tg_map_add(&batch->track_index, tg_track_key(&track));
    if (*index_plus_one == 0)
        *index_plus_one = TG_APPEND(batch->tracks, track) + 1;
    return (uint32_t)(*index_plus_one - 1);
}

int64_t tg_batch_find_communicator(const struct tg_batch *batch, uint64_t id)
{
    const uint64_t *index_plus_one = tg_map_find(&batch->communicator_index, id);
    return index_plus_one ? (int64_t)*index_plus_one - 1 : TG_NONE;
}

uint32_t tg_batch_add_communicator(struct tg_batch *batch, uint64_t id, enum tg_library library,
                                   const struct tg_rank_range *rank_ranges, uint32_t rank_range_count)
{
    struct tg_communicator communicator = {.id = id,
                                           .rank_range_count = rank_range_count,
                                           .first_rank_range = (uint32_t)batch->members.count,
                                           .library = library};
    for (uint32_t i = 0; i < rank_range_count; i++)
        TG_APPEND(batch->members, rank_ranges[i]);
    size_t index = TG_APPEND(batch->communicators, communicator);
    *tg_map_add(&batch->communicator_index, id) = index + 1;
    return (uint32_t)index;
}

void tg_batch_add_event(struct tg_batch *batch, struct tg_event event)
{
    event.first_arg = (uint32_t)batch->args.count - event.arg_count;
    event.first_operation = (uint32_t)batch->operations.count - event.operation_count;
    TG_APPEND(batch->events, event);
}

uint32_t tg_batch_copy_communicator(struct tg_batch *to, const struct tg_batch *from, size_t index)
{
    const struct tg_communicator *communicator = &from->communicators.items[index];
    int64_t known = tg_batch_find_communicator(to, communicator->id);
    if (known != TG_NONE)
        return (uint32_t)known;
    uint32_t count = communicator->rank_range_count;
    return tg_batch_add_communicator(to, communicator->id, communicator->library,
                                     count ? from->members.items + communicator->first_rank_range : NULL,
                                     count);
}

static uint32_t copy_string(struct tg_batch *to, const struct tg_batch *from, int64_t id)
{
    return tg_names_add(&to->strings, tg_batch_string(from, id));
}

void tg_batch_copy_event(struct tg_batch *to, const struct tg_batch *from, const struct tg_event *event)
{
    for (uint32_t i = 0; i < event->arg_count; i++) {
        struct tg_arg arg = from->args.items[event->first_arg + i];
        arg.key = copy_string(to, from, arg.key);
        arg.value = tg_arg_is_string(arg.type) ? copy_string(to, from, arg.value) : arg.value;
        TG_APPEND(to->args, arg);
    }
    for (uint32_t i = 0; i < event->operation_count; i++) {
        struct tg_operation operation = from->operations.items[event->first_operation + i];
        operation.communicator = tg_batch_copy_communicator(to, from, operation.communicator);
        TG_APPEND(to->operations, operation);
    }
    struct tg_event copy = *event;
    copy.name = copy_string(to, from, event->name);
    copy.track = tg_batch_add_track(to, from->tracks.items[event->track]);
    tg_batch_add_event(to, copy);
}

bool tg_batch_is_full(const struct tg_batch *batch)
{
    return batch->events.count >= FULL_EVENTS || batch->strings.text.count >= FULL_TEXT ||
           batch->args.count + batch->operations.count + batch->members.count >= FULL_ROWS;
}

int tg_event_order(const struct tg_event *a, const struct tg_event *b)
{
    if (a->start != b->start)
        return TG_COMPARE(a->start, b->start);
    if (a->duration != b->duration)
        return TG_COMPARE(b->duration, a->duration);
    return TG_COMPARE(tg_is_on_gpu(a->kind), tg_is_on_gpu(b->kind));
}

static int compare_events(const void *a, const void *b)
{
    return tg_event_order(a, b);
}

/* This is an insertion sort. Events arrive as they end, so most are in order, and a parent has only its
 * children to pass. Returns whether any event was out of order. */
static bool sort_events(struct tg_event *events, size_t count)
{
    size_t moves = 0;
    for (size_t i = 1; i < count; i++) {
        if (events[i - 1].start < events[i].start || tg_event_order(&events[i - 1], &events[i]) <= 0)
            continue;
        if (moves > MAX_MOVES_PER_EVENT * count) {
            tg_sort(events, count, sizeof *events, compare_events);
            break;
        }
        struct tg_event event = events[i];
        size_t position = i - 1;
        while (position > 0 && tg_event_order(&events[position - 1], &event) > 0)
            position--;
        memmove(events + position + 1, events + position, (i - position) * sizeof *events);
        events[position] = event;
        moves += i - position;
    }
    return moves > 0;
}

static bool rows_follow_events(const struct tg_batch *batch)
{
    uint32_t args = 0, operations = 0;
    for (const struct tg_event *event = batch->events.items;
         event < batch->events.items + batch->events.count; event++) {
        if ((event->arg_count && event->first_arg != args) ||
            (event->operation_count && event->first_operation != operations))
            return false;
        args += event->arg_count;
        operations += event->operation_count;
    }
    return true;
}

void tg_batch_sort(struct tg_batch *batch)
{
    if (!sort_events(batch->events.items, batch->events.count) || rows_follow_events(batch))
        return;
    struct tg_arg *args = tg_allocate(batch->args.capacity, sizeof *args);
    struct tg_operation *operations = tg_allocate(batch->operations.capacity, sizeof *operations);
    uint32_t arg_count = 0, operation_count = 0;
    for (size_t i = 0; i < batch->events.count; i++) {
        struct tg_event *event = &batch->events.items[i];
        for (uint32_t k = 0; k < event->arg_count; k++)
            args[arg_count + k] = batch->args.items[event->first_arg + k];
        for (uint32_t k = 0; k < event->operation_count; k++)
            operations[operation_count + k] = batch->operations.items[event->first_operation + k];
        event->first_arg = arg_count;
        event->first_operation = operation_count;
        arg_count += event->arg_count;
        operation_count += event->operation_count;
    }
    free(batch->args.items);
    free(batch->operations.items);
    batch->args.items = args;
    batch->operations.items = operations;
}

static bool within(int64_t value, int64_t lowest, int64_t highest)
{
    return value >= lowest && value <= highest;
}

static bool link_events(struct tg_batch *batch)
{
    uint64_t args = 0, operations = 0;
    for (size_t i = 0; i < batch->events.count; i++) {
        struct tg_event *event = &batch->events.items[i];
        if (event->kind >= TG_EVENT_KIND_COUNT || event->name >= batch->strings.offsets.count ||
            event->track >= batch->tracks.count || !within(event->start, -LARGEST_VALUE, LARGEST_VALUE) ||
            !within(event->duration, 0, LARGEST_VALUE) || !within(event->step, TG_NONE, LARGEST_VALUE))
            return false;
        event->first_arg = (uint32_t)args;
        event->first_operation = (uint32_t)operations;
        args += event->arg_count;
        operations += event->operation_count;
    }
    return args == batch->args.count && operations == batch->operations.count;
}

bool tg_batch_link_communicators(struct tg_batch *batch, int world_size)
{
    uint64_t rank_ranges = 0;
    for (size_t i = 0; i < batch->communicators.count; i++) {
        batch->communicators.items[i].first_rank_range = (uint32_t)rank_ranges;
        rank_ranges += batch->communicators.items[i].rank_range_count;
        if (batch->communicators.items[i].library >= TG_LIBRARY_COUNT)
            return false;
    }
    for (size_t i = 0; i < batch->members.count; i++) {
        const struct tg_rank_range *range = &batch->members.items[i];
        int64_t last = range->first + (int64_t)range->stride * ((int64_t)range->count - 1);
        if (!within(range->count, 1, 1 << 24) || !within(range->first, TG_NONE, world_size - 1) ||
            !within(last, TG_NONE, world_size - 1))
            return false;
    }
    return rank_ranges == batch->members.count;
}

static bool is_extent(int64_t start, int64_t duration)
{
    return within(start, -LARGEST_VALUE, LARGEST_VALUE) && within(duration, 0, LARGEST_VALUE);
}

/* An owner or a state of a later revision is read as the vaguest one that is known. */
static bool link_samples(struct tg_batch *batch)
{
    size_t strings = batch->strings.offsets.count;
    for (size_t i = 0; i < batch->places.count; i++) {
        struct tg_place *place = &batch->places.items[i];
        if (TG_MAX(place->function, place->file) >= strings ||
            TG_MAX(place->module, place->build_id) >= strings)
            return false;
        place->owner = place->owner < TG_OWNER_COUNT ? place->owner : TG_LIBRARY_CODE;
    }
    for (size_t i = 0; i < batch->samples.count; i++) {
        struct tg_sample *sample = &batch->samples.items[i];
        if (sample->track >= batch->tracks.count || !is_extent(sample->time, sample->weight))
            return false;
        sample->state = sample->state < TG_SAMPLE_STATE_COUNT ? sample->state : TG_BLOCKED;
    }
    for (size_t i = 0; i < batch->thread_times.count; i++) {
        const struct tg_thread_time *row = &batch->thread_times.items[i];
        if (row->track >= batch->tracks.count || !is_extent(row->start, row->duration) ||
            !within(row->running, 0, row->duration) || !within(row->runnable, 0, row->duration) ||
            !within(row->blocked, 0, row->duration))
            return false;
    }
    for (size_t i = 0; i < batch->readings.count; i++) {
        const struct tg_reading *row = &batch->readings.items[i];
        if (TG_MAX(row->name, row->detail) >= strings || !is_extent(row->start, row->duration))
            return false;
    }
    return true;
}

static bool link_summaries(const struct tg_batch *batch, int world_size)
{
    for (size_t i = 0; i < batch->summaries.count; i++) {
        const struct tg_summary_row *row = &batch->summaries.items[i];
        bool is_of_peer = row->kind == TG_SUMMARY_SENT || row->kind == TG_SUMMARY_RECEIVED;
        if (row->name >= batch->strings.offsets.count || !is_extent(row->start, row->value) ||
            !within(row->step, TG_NONE, LARGEST_VALUE) ||
            (is_of_peer && !within(row->subject, 0, world_size - 1)) ||
            (row->kind == TG_SUMMARY_COMMUNICATION &&
             !within(row->subject, TG_NONE, (int64_t)batch->communicators.count - 1)))
            return false;
    }
    return true;
}

bool tg_batch_link(struct tg_batch *batch, int world_size)
{
    tg_names_index(&batch->strings);
    size_t strings = batch->strings.offsets.count;
    for (size_t i = 0; i < batch->args.count; i++) {
        const struct tg_arg *arg = &batch->args.items[i];
        if (arg->key >= strings || arg->type >= TG_ARG_TYPE_COUNT ||
            (tg_arg_is_string(arg->type) && (uint64_t)arg->value >= strings))
            return false;
    }
    for (size_t i = 0; i < batch->operations.count; i++) {
        const struct tg_operation *operation = &batch->operations.items[i];
        if (operation->kind >= TG_OPERATION_KIND_COUNT || !within(operation->phase, TG_POSTS, TG_BLOCKING) ||
            operation->communicator >= batch->communicators.count)
            return false;
        bool is_rank_within = batch->communicators.items[operation->communicator].library == TG_LIBRARY_NCCL;
        if (!within(operation->peer, TG_NONE, is_rank_within ? INT32_MAX : world_size - 1))
            return false;
    }
    for (size_t i = 0; i < batch->tracks.count; i++)
        if (batch->tracks.items[i].name >= strings)
            return false;
    return link_events(batch) && link_samples(batch) && link_summaries(batch, world_size) &&
           tg_batch_link_communicators(batch, world_size);
}

void tg_batch_free(struct tg_batch *batch)
{
    free(batch->events.items);
    free(batch->args.items);
    free(batch->operations.items);
    free(batch->tracks.items);
    free(batch->communicators.items);
    free(batch->members.items);
    free(batch->places.items);
    free(batch->frames.items);
    free(batch->samples.items);
    free(batch->thread_times.items);
    free(batch->readings.items);
    free(batch->summaries.items);
    tg_names_free(&batch->strings);
    tg_map_free(&batch->track_index);
    tg_map_free(&batch->communicator_index);
    *batch = (struct tg_batch){0};
}

const struct tg_arg *tg_find_arg(const struct tg_batch *batch, const struct tg_event *event, const char *key,
                                 enum tg_arg_type type)
{
    for (uint32_t i = 0; i < event->arg_count; i++) {
        const struct tg_arg *arg = &batch->args.items[event->first_arg + i];
        if (arg->type == type && strcmp(tg_batch_string(batch, arg->key), key) == 0)
            return arg;
    }
    return NULL;
}

int64_t tg_calls_in(const struct tg_batch *batch, const struct tg_event *event)
{
    if ((event->kind != TG_MPI_CALL && event->kind != TG_GARBAGE_COLLECTION) || event->operation_count > 0)
        return 1;
    const struct tg_arg *count = tg_find_arg(batch, event, TG_KEY_COUNT, TG_ARG_INTEGER);
    return count ? TG_MIN(TG_MAX(count->value, 1), (int64_t)1 << 40) : 1;
}
