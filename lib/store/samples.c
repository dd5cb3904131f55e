#include "store/samples.h"

#include <string.h>

static bool is_sampled(const struct tg_batch_row *row)
{
    return row->count[TG_SAMPLES] + row->count[TG_THREAD_TIMES] + row->count[TG_READINGS] > 0;
}

bool tg_has_sampled_batches(const struct tg_trace *trace)
{
    return tg_trace_notes(trace, TG_SAMPLED_BATCHES).count > 0;
}

static struct tg_interval time_of(const struct tg_trace *trace, const struct tg_selection *selection)
{
    struct tg_interval time = tg_selected_time(trace, selection);
    if (selection->times.end == 0)
        return time;
    return (struct tg_interval){TG_MAX(time.first, selection->times.first),
                                TG_MIN(time.end, selection->times.end)};
}

static bool overlaps(struct tg_interval interval, int64_t first, int64_t last)
{
    return last >= interval.first && first < interval.end;
}

static bool has_steps(const struct tg_selection *selection, int64_t first, int64_t last)
{
    return selection->steps.end == 0 || overlaps(selection->steps, first, last);
}

int32_t tg_window_at(const struct tg_trace *trace, int rank, int64_t time)
{
    const struct tg_trace_rank *own = &trace->ranks[rank];
    size_t low = 0;
    for (size_t high = own->window_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (tg_trace_align(trace, rank, own->windows[middle].end) < time)
            low = middle + 1;
        else
            high = middle;
    }
    if (low < own->window_count)
        return own->windows[low].window;
    return low > 0 ? own->windows[low - 1].window + 1 : 0;
}

struct filter {
    const struct tg_trace *trace;
    const struct tg_selection *selection;
    int rank;
    struct tg_interval time;
};

static bool keeps(const struct filter *filter, int64_t first, int64_t last)
{
    if (!overlaps(filter->time, first, last))
        return false;
    if (!filter->selection->windows)
        return true;
    int32_t end = tg_window_at(filter->trace, filter->rank, last);
    for (int32_t window = tg_window_at(filter->trace, filter->rank, first); window <= end; window++)
        if (tg_list_contains(filter->selection->windows, window))
            return true;
    return false;
}

static bool selects(const struct filter *filter, const struct tg_batch_row *row)
{
    return is_sampled(row) && has_steps(filter->selection, row->first_step, row->last_step) &&
           keeps(filter, tg_trace_align(filter->trace, row->rank, row->first_start + row->shift),
                 tg_trace_align(filter->trace, row->rank, row->last_end + row->shift));
}

static void keep_selected(const struct filter *filter, struct tg_batch *batch)
{
    size_t samples = 0, times = 0, readings = 0;
    for (size_t i = 0; i < batch->samples.count; i++) {
        struct tg_sample row = batch->samples.items[i];
        if (keeps(filter, row.time, row.time) && has_steps(filter->selection, row.step, row.step))
            batch->samples.items[samples++] = row;
    }
    for (size_t i = 0; i < batch->thread_times.count; i++) {
        struct tg_thread_time row = batch->thread_times.items[i];
        if (keeps(filter, row.start, row.start + row.duration))
            batch->thread_times.items[times++] = row;
    }
    for (size_t i = 0; i < batch->readings.count; i++) {
        struct tg_reading row = batch->readings.items[i];
        if (keeps(filter, row.start, row.start + row.duration))
            batch->readings.items[readings++] = row;
    }
    batch->samples.count = samples;
    batch->thread_times.count = times;
    batch->readings.count = readings;
}

bool tg_for_each_sampled_batch(const struct tg_trace *trace, const struct tg_selection *selection, int rank,
                               bool (*visit)(void *context, const struct tg_batch *batch), void *context)
{
    struct tg_batch batch = {0};
    struct filter filter = {trace, selection, rank, time_of(trace, selection)};
    size_t count = tg_selects_rank(trace, selection, rank) ? trace->ranks[rank].batch_count : 0;
    bool going = true;
    for (size_t i = 0; going && i < count; i++) {
        const struct tg_batch_row *row = &trace->ranks[rank].batches[i];
        if (!selects(&filter, row))
            continue;
        going = tg_trace_load(trace, row, NULL, &batch);
        if (going) {
            keep_selected(&filter, &batch);
            going = visit(context, &batch);
        }
    }
    tg_batch_free(&batch);
    return going;
}

bool tg_for_some_readings(const struct tg_trace *trace, const struct tg_selection *selection, int rank,
                          size_t most, bool (*visit)(void *context, const struct tg_batch *batch),
                          void *context)
{
    struct filter filter = {trace, selection, rank, time_of(trace, selection)};
    const struct tg_trace_rank *own = &trace->ranks[rank];
    TG_ARRAY(size_t) selected = {0};
    for (size_t i = 0; tg_selects_rank(trace, selection, rank) && i < own->batch_count; i++)
        if (own->batches[i].count[TG_READINGS] > 0 && selects(&filter, &own->batches[i]))
            TG_APPEND(selected, i);
    struct tg_batch batch = {0};
    size_t count = TG_MIN(most, selected.count);
    bool going = true;
    for (size_t i = 0; going && i < count; i++) {
        size_t middle = (2 * i + 1) * selected.count / (2 * count);
        going = tg_trace_load_readings(trace, &own->batches[selected.items[middle]], &batch);
        if (going) {
            keep_selected(&filter, &batch);
            going = visit(context, &batch);
        }
    }
    tg_batch_free(&batch);
    free(selected.items);
    return going;
}

static uint32_t copy_string(struct tg_frames *frames, const struct tg_batch *batch, uint32_t id)
{
    return tg_names_add(&frames->strings, tg_batch_string(batch, id));
}

/* Only damage can put ids out of order, and such rows are left out so that the rest can be searched. */
static void add_frames(struct tg_frames *frames, const struct tg_batch *batch)
{
    for (size_t i = 0; i < batch->frames.count; i++)
        if (frames->frames.count == 0 || TG_LAST(frames->frames).id < batch->frames.items[i].id)
            TG_APPEND(frames->frames, batch->frames.items[i]);
    for (size_t i = 0; i < batch->places.count; i++) {
        struct tg_place place = batch->places.items[i];
        place.function = copy_string(frames, batch, place.function);
        place.file = copy_string(frames, batch, place.file);
        place.module = copy_string(frames, batch, place.module);
        place.build_id = copy_string(frames, batch, place.build_id);
        if (frames->places.count == 0 || TG_LAST(frames->places).id < place.id)
            TG_APPEND(frames->places, place);
    }
}

bool tg_read_frames(const struct tg_trace *trace, int rank, struct tg_frames *frames)
{
    struct tg_batch batch = {0};
    bool read = true;
    for (size_t i = 0; read && i < trace->ranks[rank].batch_count; i++) {
        const struct tg_batch_row *row = &trace->ranks[rank].batches[i];
        if (row->count[TG_FRAMES] + row->count[TG_PLACES] == 0)
            continue;
        read = tg_trace_load(trace, row, NULL, &batch);
        if (read)
            add_frames(frames, &batch);
    }
    tg_batch_free(&batch);
    return read;
}

void tg_frames_free(struct tg_frames *frames)
{
    free(frames->frames.items);
    free(frames->places.items);
    tg_names_free(&frames->strings);
    *frames = (struct tg_frames){0};
}

static const struct tg_frame *find_frame(const struct tg_frames *frames, uint32_t id)
{
    size_t count = TG_COUNT_UP_TO(frames->frames.items, frames->frames.count, id, id);
    return count > 0 && frames->frames.items[count - 1].id == id ? &frames->frames.items[count - 1] : NULL;
}

static const struct tg_place *find_place(const struct tg_frames *frames, uint32_t id)
{
    size_t count = TG_COUNT_UP_TO(frames->places.items, frames->places.count, id, id);
    return count > 0 && frames->places.items[count - 1].id == id ? &frames->places.items[count - 1] : NULL;
}

size_t tg_stack_of(const struct tg_frames *frames, uint32_t frame,
                   const struct tg_place *places[TG_MAX_STACK_DEPTH])
{
    size_t depth = 0;
    for (const struct tg_frame *next = find_frame(frames, frame); next && depth < TG_MAX_STACK_DEPTH;
         next = find_frame(frames, next->caller)) {
        places[depth] = find_place(frames, next->place);
        if (!places[depth])
            break;
        depth++;
    }
    for (size_t i = 0; i < depth / 2; i++) {
        const struct tg_place *inner = places[i];
        places[i] = places[depth - 1 - i];
        places[depth - 1 - i] = inner;
    }
    return depth;
}

bool tg_is_python_place(const struct tg_frames *frames, const struct tg_place *place)
{
    return !*tg_frames_string(frames, place->module) && *tg_frames_string(frames, place->file);
}

char *tg_name_of_place(const struct tg_frames *frames, const struct tg_place *place)
{
    const char *function = tg_frames_string(frames, place->function);
    const char *module = tg_frames_string(frames, place->module);
    if (function[0] || !module[0])
        return tg_format("%s", function[0] ? function : "(unknown)");
    return tg_format("%s+0x%" PRIx64, basename(module), place->offset);
}

size_t tg_innermost_own(const struct tg_place *const *stack, size_t depth)
{
    for (size_t i = depth; i-- > 0;)
        if (stack[i]->owner == TG_OWN_CODE)
            return i;
    return depth;
}

const struct tg_place *tg_place_of_frame(const struct tg_frames *frames, uint32_t frame)
{
    const struct tg_place *stack[TG_MAX_STACK_DEPTH];
    size_t depth = tg_stack_of(frames, frame, stack);
    return depth > 0 ? stack[TG_MIN(tg_innermost_own(stack, depth), depth - 1)] : NULL;
}
