#include "analysis/graph/pauses.h"

#include <string.h>

#include "analysis/known_names.h"
#include "analysis/steps.h"
#include "core/clock.h"

/* A reply and the next request cannot pass between two processes in less time. */
#define SHORTEST_ROUND_TRIP (50 * TG_MICROSECOND)

struct reader {
    const struct tg_trace *trace;
    struct tg_pauses *pauses;
    struct tg_map *changes;
    size_t limit;
    struct tg_step_marking marking;
    bool gave_up;

    uint32_t recording;
    int64_t opened;   /* The begin of that recording. */
    int64_t step_end; /* The end of the latest step, or TG_UNSEEN. */
    int64_t task_end;
    struct tg_task_side
        busy;                /* The last task, with the time and the recording at which all work has ended. */
    struct tg_pause longest; /* It is the longest since that task, and since any communication. */
};

/* A worker is inside some Python call while it waits, and its GPU may still be at work. */
static bool shows_work(const struct tg_item *item)
{
    enum tg_event_kind kind = item->event->kind;
    return item->event->communicates || kind == TG_OPERATOR || tg_is_cuda_call(kind) ||
           ((kind == TG_RANGE || kind == TG_SPAN) && !tg_is_whole_recording(item));
}

static bool is_task(const struct reader *reader, const struct tg_item *item)
{
    const struct tg_event *event = item->event;
    return (event->kind == TG_RANGE || event->kind == TG_SPAN) && event->start >= reader->task_end &&
           !event->communicates && !tg_is_frameworks_range(item->name);
}

/* Makes the time from the end of all work until `end` the longest pause. */
static void pause_until(struct reader *reader, int64_t end)
{
    reader->longest.before = reader->busy;
    reader->longest.after = (struct tg_task_side){end, .step = TG_NONE, .recording = reader->recording};
    reader->longest.opened = reader->opened;
}

static void add_pause(struct reader *reader)
{
    struct tg_pause pause = reader->longest;
    if (pause.step_end < pause.before.time || pause.step_end > pause.after.time)
        pause.step_end = TG_UNSEEN;
    if (reader->changes)
        ++*tg_map_add(reader->changes, tg_kind_of_pause(&pause));
    if (pause.before.time <= pause.after.time - SHORTEST_ROUND_TRIP)
        TG_APPEND(*reader->pauses, pause);
    reader->gave_up |=
        reader->pauses->count > reader->limit || (reader->changes && reader->changes->count > reader->limit);
}

static void see_work(struct reader *reader, const struct tg_item *item)
{
    const struct tg_event *event = item->event;
    struct tg_task_side *busy = &reader->busy, *after = &reader->longest.after;
    if (tg_has_task(busy) ? event->start - busy->time > after->time - reader->longest.before.time
                          : busy->time == INT64_MIN)
        pause_until(reader, event->start);
    busy->time = TG_MAX(busy->time, tg_event_end(event));
    busy->recording = reader->recording;
    if (is_task(reader, item)) {
        after->name = busy->name = tg_hash_bytes(0, item->name, strlen(item->name)) | 1;
        after->track = busy->track = tg_track_key(item->track);
        after->step = busy->step = event->step;
        add_pause(reader);
        reader->task_end = tg_event_end(event);
        reader->longest.step_end = reader->step_end;
        pause_until(reader, busy->time);
    } else if (event->communicates && tg_has_task(busy)) {
        /* A rank that pauses before it communicates may be waiting for its GPU to get that far. */
        pause_until(reader, busy->time);
    }
}

static bool see_event(void *context, const struct tg_item *item)
{
    struct reader *reader = context;
    const struct tg_event *event = item->event;
    uint32_t recording = reader->trace->header.continuous ? 0 : (uint32_t)item->window;
    if (reader->opened == TG_UNSEEN || recording > reader->recording) {
        reader->recording = recording;
        reader->opened = event->start;
    }
    if (event->kind == TG_MPI_CALL)
        reader->gave_up = true;
    else if (tg_is_step(&reader->marking, item) || tg_is_profiler_step(item->name))
        reader->step_end = tg_event_end(event);
    else if (shows_work(item))
        see_work(reader, item);
    return !reader->gave_up;
}

bool tg_read_pauses(struct tg_pauses *pauses, struct tg_map *changes, const struct tg_trace *trace,
                    const struct tg_selection *selection, int rank, size_t limit)
{
    struct reader reader = {trace,
                            pauses,
                            changes,
                            limit,
                            tg_step_marking(trace),
                            .opened = TG_UNSEEN,
                            .step_end = TG_UNSEEN,
                            .task_end = INT64_MIN,
                            .busy.time = INT64_MIN,
                            .longest.step_end = TG_UNSEEN};
    struct tg_selection wanted = *selection;
    wanted.without_args = true;
    wanted.wanted_args.of_kinds = 1U << TG_SPAN;
    bool read = tg_for_each_event(trace, &wanted, rank, see_event, &reader);
    if (read && tg_has_task(&reader.busy)) {
        pause_until(&reader, INT64_MAX);
        add_pause(&reader);
    }
    if (reader.gave_up)
        pauses->count = 0;
    return read || reader.gave_up;
}

void tg_controller_free(struct tg_controller *controller)
{
    for (int rank = 0; rank < controller->world_size; rank++)
        free(controller->pauses[rank].items);
    free(controller->pauses);
    free(controller->barriers.items);
    *controller = (struct tg_controller){0};
}
