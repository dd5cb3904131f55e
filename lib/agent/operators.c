#include "agent/operators.h"

#include <ctype.h>
#include <string.h>

#include "import/chrome/stream.h"
#include "import/text.h"
#include "runtime/control/windows.h"

/* An arrow's id must be unique in the trace, and the importer numbers those of each file from 1.
 *
 *     | rank | window (16 bits) | number in the file (24 bits) | */
enum {
    ARROW_NUMBER_BITS = 24,
    ARROW_WINDOW_BITS = 16,
};

/* A call of our own Python code, which may still be open. */
struct own_frame {
    int64_t id, end;
};

struct reader {
    struct tg_packer *packer;
    int64_t process;
    const struct tg_operators_record *record;
    TG_ARRAY(struct own_frame) own_frames;

    /* These are of the importer's present batch. */
    const struct tg_batch *source;
    int64_t base;
};

/* Maps a time of the file linearly between the two readings of the clocks. */
static int64_t on_our_clock(const struct reader *reader, int64_t time)
{
    struct tg_clock_reading first = reader->record->run.before, last = reader->record->run.after;
    int64_t since = TG_MAX(reader->base + time, first.wall) - first.wall;
    int64_t length = last.wall - first.wall, our_length = last.ours - first.ours;
    if (since >= length)
        return length > 0 ? last.ours : first.ours + TG_MIN(since, our_length);
    return first.ours + since + (int64_t)((double)since / (double)length * (double)(our_length - length));
}

static uint64_t window_step_at(const struct tg_operators_record *record, int64_t time)
{
    size_t low = 0, after = tg_operators_step_count(record);
    while (low < after) {
        size_t middle = low + (after - low) / 2;
        if (record->steps[middle].time <= time)
            low = middle + 1;
        else
            after = middle;
    }
    return low > 0 && time < record->run.end ? record->steps[low - 1].window_step : 0;
}

/* A frame's name is "FILE(LINE): FUNCTION". */
static bool is_frame_in(const char *name, const char *folder)
{
    for (const char *at = strstr(name, folder); at; at = strstr(at + 1, folder)) {
        const char *end = at + strlen(folder);
        while (isalnum((unsigned char)*end) || *end == '_')
            end++;
        if ((at == name || at[-1] == '/') && tg_starts_with(end, ".py("))
            return true;
    }
    return false;
}

static int64_t integer_of(const struct reader *reader, const struct tg_event *event, const char *key)
{
    const struct tg_arg *arg = tg_find_arg(reader->source, event, key, TG_ARG_INTEGER);
    return arg ? arg->value : TG_NONE;
}

/* Whether this is a call of our own code, or of a built-in function by that code. It must see all calls, in
 * the order of their starts. */
static bool is_own_call(struct reader *reader, const struct tg_event *event, const char *name)
{
    while (reader->own_frames.count > 0 && TG_LAST(reader->own_frames).end < event->start)
        reader->own_frames.count--;
    if (is_frame_in(name, "tracegather/") || is_frame_in(name, "_tracegather_torch/")) {
        TG_APPEND(reader->own_frames,
                  (struct own_frame){integer_of(reader, event, "Python id"), tg_event_end(event)});
        return true;
    }
    if (reader->own_frames.count == 0 || !tg_starts_with(name, "<built-in"))
        return false;
    int64_t caller = integer_of(reader, event, "Python parent id");
    for (size_t i = 0; i < reader->own_frames.count; i++)
        if (reader->own_frames.items[i].id == caller)
            return true;
    return false;
}

static bool is_wanted(struct reader *reader, const struct tg_event *event)
{
    const char *name = tg_batch_string(reader->source, event->name);
    /* The importer keeps a category only if the event's kind does not imply it. */
    const struct tg_arg *category = tg_find_arg(reader->source, event, "cat", TG_ARG_TEXT);
    if (category)
        return event->kind == TG_MARK &&
               tg_batch_string_is(reader->source, (uint32_t)category->value, "cpu_instant_event");
    switch (event->kind) {
    case TG_OPERATOR:
        return true;
    case TG_RANGE:
        /* The source `torch` records gloo's work itself, with its group and its sequence number. */
        return !tg_starts_with(name, "gloo:");
    case TG_PYTHON_CALL:
        return reader->record->run.with_stack ? !is_own_call(reader, event, name)
                                              : tg_starts_with(name, "nn.Module: ");
    default:
        return false;
    }
}

static bool is_wanted_key(const struct tg_event *event, const char *key)
{
    /* These mean nothing outside the file. */
    static const char *const bookkeeping[] = {"Record function id", "Ev Idx",    "External id",
                                              "finished",           "Python id", "Python parent id",
                                              "Python thread",      "cat"};
    for (size_t i = 0; i < TG_COUNT(bookkeeping); i++)
        if (*key == *bookkeeping[i] && strcmp(key, bookkeeping[i]) == 0)
            return false;
    /* A range reads and writes no tensors of its own. */
    return event->kind == TG_OPERATOR || !tg_starts_with(key, "et_");
}

static int64_t arrow_id(const struct reader *reader, int64_t number)
{
    uint64_t window = (uint64_t)reader->record->window % (1U << ARROW_WINDOW_BITS);
    uint64_t owner = (uint64_t)reader->packer->control->launch.rank << ARROW_WINDOW_BITS | window;
    return (int64_t)(owner << ARROW_NUMBER_BITS | (uint64_t)number % (1U << ARROW_NUMBER_BITS));
}

/* Returns how many arguments it has appended to the batch. */
static uint32_t copy_args(const struct reader *reader, const struct tg_event *event, struct tg_batch *batch)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < event->arg_count; i++) {
        struct tg_arg arg = reader->source->args.items[event->first_arg + i];
        const char *key = tg_batch_string(reader->source, arg.key);
        if (!is_wanted_key(event, key))
            continue;
        arg.key = tg_names_add(&batch->strings, key);
        if (tg_arg_is_string(arg.type))
            arg.value = tg_names_add(&batch->strings, tg_batch_string(reader->source, arg.value));
        else if (arg.type == TG_ARG_FLOW_OUT || arg.type == TG_ARG_FLOW_IN)
            arg.value = arrow_id(reader, arg.value);
        TG_APPEND(batch->args, arg);
        count++;
    }
    return count;
}

static void add_event(const struct reader *reader, const struct tg_event *event)
{
    int64_t start = on_our_clock(reader, event->start), end = on_our_clock(reader, tg_event_end(event));
    /* A frame that was already open starts within the profiler's start-up, and would seem to be overhead, so
     * it is clipped. A frame wholly outside the run is the profiler's own. */
    if (event->kind == TG_PYTHON_CALL) {
        start = TG_MAX(start, reader->record->run.start);
        end = TG_MIN(end, reader->record->run.end);
    }
    uint64_t window_step = window_step_at(reader->record, start);
    if (!window_step || end < start)
        return;
    struct tg_batch *batch = tg_packer_batch(reader->packer, window_step);
    struct tg_track track = {reader->process, reader->source->tracks.items[event->track].id, TG_NONE};
    struct tg_event ours = {.start = start,
                            .duration = end - start,
                            .step = tg_step_of(window_step),
                            .track = tg_batch_add_track(batch, track),
                            .kind = event->kind};
    ours.name = tg_names_add(&batch->strings, tg_batch_string(reader->source, event->name));
    ours.arg_count = copy_args(reader, event, batch);
    tg_batch_add_event(batch, ours);
}

static void take_batch(void *context, const struct tg_batch *batch, int64_t base)
{
    struct reader *reader = context;
    reader->source = batch;
    reader->base = base;
    reader->packer->control->agent.heartbeat++;
    for (size_t i = 0; i < batch->events.count; i++)
        if (is_wanted(reader, &batch->events.items[i]))
            add_event(reader, &batch->events.items[i]);
}

void tg_add_operators(struct tg_packer *packer, int64_t process, const struct tg_operators_record *record)
{
    struct tg_control *control = packer->control;
    const char *folder = control->setup.folder.text;
    struct tg_path profile = tg_operators_path(folder, record->run.id, TG_PROFILERS_FILE);
    struct tg_path execution = tg_operators_path(folder, record->run.id, TG_EXECUTION_TRACE_FILE);
    struct reader reader = {packer, process, record};
    int64_t lost = tg_stream_chrome_trace(
        &(struct tg_chrome_stream){.path = profile.text,
                                   .execution_path = record->run.has_execution_trace ? execution.text : NULL,
                                   .scratch_folder = folder,
                                   .options = {.heartbeat = &control->agent.heartbeat, .is_unattended = true},
                                   .sink = {take_batch, &reader}});
    if (lost == TG_NONE)
        control->shared.dropped[TG_DROP_UNREAD]++;
    else
        control->shared.dropped[TG_DROP_DAMAGE] += lost;
    free(reader.own_frames.items);
    tg_packer_delete_when_shipped(packer, profile.text);
    tg_packer_delete_when_shipped(packer, execution.text);
}
