#include "analysis/function_times.h"

/* This is what a frame's stack means for the sums. */
struct target {
    int64_t function; /* It is an index of the functions, or TG_NONE if the program has none on the stack. */
    bool has_a_stack, is_in_mpi;
};

struct reader {
    struct tg_function_times *times;
    bool only_in_steps;
    struct tg_frames frames;
    struct tg_map surplus_of_thread; /* It has the time that a thread ran, less the time that it slept. */
    struct tg_map target_of_frame, function_of_name; /* These have indices plus one. */
    TG_ARRAY(struct target) targets;
};

void tg_function_time_add(struct tg_function_time *sum, const struct tg_function_time *more)
{
    sum->running = tg_saturated_sum(sum->running, more->running);
    sum->blocked = tg_saturated_sum(sum->blocked, more->blocked);
    sum->mpi = tg_saturated_sum(sum->mpi, more->mpi);
}

/* A collection and the tracer's own work can befall any thread, so they say nothing of its role. */
void tg_function_times_see_event(struct tg_function_times *times, const struct tg_item *item)
{
    enum tg_event_kind kind = item->event->kind;
    if ((item->row == times->last_row && item->event->track == times->last_track) ||
        item->track->device != TG_NONE || kind == TG_GARBAGE_COLLECTION || kind == TG_OVERHEAD)
        return;
    times->last_row = item->row;
    times->last_track = item->event->track;
    tg_map_add(&times->recording_threads, tg_track_key(item->track));
}

static bool weigh_threads(void *context, const struct tg_batch *batch)
{
    struct reader *reader = context;
    for (size_t i = 0; i < batch->samples.count; i++) {
        const struct tg_sample *sample = &batch->samples.items[i];
        *tg_map_add(&reader->surplus_of_thread, tg_track_key(&batch->tracks.items[sample->track])) +=
            (uint64_t)(sample->state == TG_BLOCKED ? -sample->weight : sample->weight);
    }
    return true;
}

static bool is_idle_helper(struct reader *reader, const struct tg_track *track)
{
    const struct tg_map *recording = &reader->times->recording_threads;
    uint64_t key = tg_track_key(track);
    if (recording->count > 0 ? tg_map_find(recording, key) != NULL : track->id == track->process)
        return false;
    return (int64_t)*tg_map_add(&reader->surplus_of_thread, key) < 0;
}

static int64_t function_of(struct reader *reader, const struct tg_place *place)
{
    struct tg_function_times *times = reader->times;
    char *name = tg_name_of_place(&reader->frames, place);
    struct tg_function function = {tg_names_add(&times->names, name)};
    free(name);
    function.file = tg_names_add(&times->names, tg_frames_string(&reader->frames, place->file));
    uint64_t *entry = tg_map_add(&reader->function_of_name, (uint64_t)function.name << 32 | function.file);
    if (*entry == 0)
        *entry = TG_APPEND(times->functions, function) + 1;
    return (int64_t)*entry - 1;
}

/* A function that MPI calls back, such as a reduction's, is the program's own work. */
static struct target find_target(struct reader *reader, uint32_t frame)
{
    const struct tg_place *stack[TG_MAX_STACK_DEPTH];
    size_t depth = tg_stack_of(&reader->frames, frame, stack), own = tg_innermost_own(stack, depth);
    struct target target = {own < depth ? function_of(reader, stack[own]) : TG_NONE, depth > 0};
    for (size_t i = own + 1; i < depth; i++)
        target.is_in_mpi |= stack[i]->owner == TG_MPI_CODE;
    return target;
}

static void add_sample(struct reader *reader, const struct tg_sample *sample)
{
    struct tg_function_times *times = reader->times;
    uint64_t *entry = tg_map_add(&reader->target_of_frame, sample->frame);
    if (*entry == 0) {
        struct target found = find_target(reader, sample->frame);
        *entry = TG_APPEND(reader->targets, found) + 1;
    }
    struct target target = reader->targets.items[*entry - 1];
    int64_t *sum = &times->unknown;
    if (target.function != TG_NONE) {
        struct tg_function_time *time = &times->functions.items[target.function].time;
        sum = target.is_in_mpi ? &time->mpi : sample->state == TG_RUNNING ? &time->running : &time->blocked;
    } else if (target.has_a_stack) {
        if (sample->state != TG_RUNNING)
            return;
        sum = &times->in_libraries;
    }
    *sum = tg_saturated_sum(*sum, sample->weight);
}

static bool add_samples(void *context, const struct tg_batch *batch)
{
    struct reader *reader = context;
    for (size_t i = 0; i < batch->samples.count; i++) {
        const struct tg_sample *sample = &batch->samples.items[i];
        if (reader->only_in_steps && sample->step == TG_NONE)
            continue;
        if (sample->state != TG_BLOCKED || !is_idle_helper(reader, &batch->tracks.items[sample->track]))
            add_sample(reader, sample);
    }
    return true;
}

bool tg_function_times_read(struct tg_function_times *times, const struct tg_trace *trace,
                            const struct tg_selection *selection, int rank, bool only_in_steps)
{
    struct reader reader = {times, only_in_steps};
    bool read = tg_read_frames(trace, rank, &reader.frames) &&
                tg_for_each_sampled_batch(trace, selection, rank, weigh_threads, &reader) &&
                tg_for_each_sampled_batch(trace, selection, rank, add_samples, &reader);
    tg_frames_free(&reader.frames);
    tg_map_free(&reader.surplus_of_thread);
    tg_map_free(&reader.target_of_frame);
    tg_map_free(&reader.function_of_name);
    free(reader.targets.items);
    return read;
}

void tg_function_times_free(struct tg_function_times *times)
{
    free(times->functions.items);
    tg_names_free(&times->names);
    tg_map_free(&times->recording_threads);
    *times = (struct tg_function_times){0};
}
