/* Reads one rank's events as slices, and gives each its activity. */
#include <string.h>

#include "analysis/graph/builder.h"
#include "analysis/steps.h"

struct reader {
    struct tg_job_graph *graph;
    struct tg_rank_recordings *recordings;
    struct tg_step_marking marking;
    int rank;
    size_t next_row;
};

static bool is_frameworks_range(const char *name)
{
    static const char *const prefixes[] = {"enumerate(DataLoader)#",
                                           "Optimizer.",
                                           "DistributedDataParallel.",
                                           "FullyShardedDataParallel.",
                                           "FSDP::",
                                           "Torch-Compiled Region",
                                           "## Call CompiledFxGraph",
                                           "nccl",
                                           "gloo:",
                                           "aten::"};
    for (size_t i = 0; i < TG_COUNT(prefixes); i++)
        if (*name == *prefixes[i] && strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

static enum tg_level level_of(const struct reader *reader, const struct tg_item *item)
{
    enum tg_event_kind kind = item->event->kind;
    if (kind == TG_STEP)
        return TG_LEVEL_NONE;
    if (kind != TG_RANGE && kind != TG_SPAN)
        return kind == TG_OPERATOR ? TG_LEVEL_OPERATOR : TG_LEVEL_CALL;
    return tg_is_step(&reader->marking, item) || tg_is_profiler_step(item->name) ? TG_LEVEL_STEP
           : is_frameworks_range(item->name)                                     ? TG_LEVEL_FRAMEWORK
                                                                                 : TG_LEVEL_RANGE;
}

/* Returns whether all that the slice completes is matched. */
static bool read_operations(struct reader *reader, const struct tg_item *item, struct tg_slice *slice,
                            struct tg_recorded_track *track)
{
    const struct tg_matching *matching = reader->graph->matching;
    bool matched = true;
    slice->first_row = (uint32_t)reader->next_row;
    slice->row_count = item->event->operation_count;
    for (uint32_t i = 0; i < slice->row_count; i++) {
        const struct tg_side *side = &matching->sides.items[matching->side_of_row.items[reader->next_row++]];
        bool completes = item->batch->operations.items[item->event->first_operation + i].phase & TG_COMPLETES;
        matched &= !completes || side->match != TG_NO_MATCH;
        slice->completes |= completes;
        track->completes |= completes;
        track->posts |= !completes;
        track->serves_a_framework |= completes && matching->communicators.items[side->communicator].library ==
                                                      TG_LIBRARY_PROCESS_GROUP;
    }
    return matched;
}

static void classify(struct reader *reader, const struct tg_item *item, struct tg_slice *slice, bool matched)
{
    bool on_gpu = tg_is_gpu_work(slice->kind);
    bool communicates = slice->completes || (slice->kind == TG_KERNEL && strncmp(item->name, "nccl", 4) == 0);
    slice->level = communicates || slice->kind == TG_OVERHEAD ? TG_LEVEL_APART : level_of(reader, item);
    if (slice->kind == TG_OVERHEAD)
        slice->activity = TG_TRACER_WORK;
    else if (communicates && (!matched || !slice->completes))
        slice->activity = TG_UNMATCHED;
    else if (slice->level == TG_LEVEL_NONE ||
             (slice->level == TG_LEVEL_STEP && tg_is_profiler_step(item->name)))
        slice->activity = TG_NO_ANNOTATION;
    else
        slice->activity =
            tg_activity(tg_names_add(reader->graph->names, item->name), communicates ? TG_TRANSFER
                                                                        : on_gpu     ? TG_GPU_WORK
                                                                                     : TG_HOST_WORK);
}

static void note_if_uneven(struct tg_job_graph *graph, const struct tg_slice *slice)
{
    const struct tg_matching *matching = graph->matching;
    for (uint32_t i = 0; i < slice->row_count; i++) {
        const struct tg_side *side =
            &matching->sides.items[matching->side_of_row.items[slice->first_row + i]];
        const struct tg_membership *members = tg_members_of(matching, side);
        enum tg_pattern pattern = tg_operation_pattern(side->kind);
        if (pattern != TG_PATTERN_MESSAGE &&
            (pattern != TG_PATTERN_ALL || members->selected < members->ranks.count))
            tg_map_add(&graph->uneven, slice->activity);
    }
}

/* The product of the grid's sizes, or 1. */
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
    for (size_t i = all->count; i > 0; i--)
        if (all->items[i - 1].number == number)
            return &all->items[i - 1];
    TG_APPEND(*all, (struct tg_rank_recording){reader->rank, number, item->event->start});
    return &TG_LAST(*all);
}

static uint32_t index_of_step(struct tg_job_graph *graph, int64_t step)
{
    uint64_t *entry = tg_map_add(&graph->step_index, (uint64_t)step);
    if (*entry == 0)
        *entry = TG_APPEND(graph->steps, step) + 1;
    return (uint32_t)*entry - 1;
}

static bool read_event(void *context, const struct tg_item *item)
{
    struct reader *reader = context;
    const struct tg_event *event = item->event;
    bool is_slice = event->kind != TG_MARK && event->kind != TG_COUNTER && event->kind != TG_GPU_SYNC &&
                    event->kind != TG_GPU_RANGE;
    if (!is_slice) {
        reader->next_row += event->operation_count;
        return true;
    }
    struct tg_rank_recording *recording = recording_of(reader, item);
    if (event->flags & TG_EVENT_SETUP)
        recording->begin = tg_event_end(event);
    uint64_t *entry = tg_map_add(&recording->track_index, tg_track_key(item->track));
    if (*entry == 0)
        *entry = TG_APPEND(recording->tracks,
                           (struct tg_recorded_track){*item->track, event->start, .actor = TG_NOWHERE}) +
                 1;
    struct tg_recorded_track *track = &recording->tracks.items[*entry - 1];
    struct tg_slice slice = {
        .start = event->start,
        .end = tg_event_end(event),
        .launch_key = event->correlation
                          ? tg_hash_mix((uint64_t)item->track->process, (uint64_t)event->correlation)
                          : 0,
        .step = index_of_step(reader->graph, event->step),
        .track = (uint32_t)*entry - 1,
        .kind = event->kind,
        .flags = event->flags,
    };
    classify(reader, item, &slice, read_operations(reader, item, &slice, track));
    if (tg_class_of(slice.activity) == TG_TRANSFER)
        note_if_uneven(reader->graph, &slice);
    track->slice_count++;
    track->has_steps |= slice.level <= TG_LEVEL_STEP;
    track->has_ranges |= slice.level == TG_LEVEL_RANGE;
    track->synchronises |= event->flags & TG_EVENT_SYNC;
    if (tg_class_of(slice.activity) == TG_GPU_WORK)
        tg_effort_for(reader->graph, reader->rank, slice.activity)->amount += blocks_of(item);
    TG_APPEND(recording->slices, slice);
    return true;
}

bool tg_read_recordings(struct tg_job_graph *graph, const struct tg_selection *selection, int rank,
                        struct tg_rank_recordings *recordings)
{
    struct reader reader = {graph, recordings, tg_step_marking(graph->trace), rank,
                            graph->matching->first_row[rank]};
    index_of_step(graph, TG_NONE);
    return tg_for_each_event(graph->trace, selection, rank, read_event, &reader);
}

void tg_rank_recording_free(struct tg_rank_recording *recording)
{
    free(recording->slices.items);
    free(recording->tracks.items);
    free(recording->tasks.items);
    free(recording->by_end);
    tg_map_free(&recording->track_index);
}
