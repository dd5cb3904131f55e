#include "agent/decoder.h"

#include <string.h>

#include "agent/begun_ranges.h"
#include "agent/operators.h"
#include "agent/records.h"
#include "agent/sites.h"
#include "runtime/control/range_limit.h"
#include "runtime/control/windows.h"

/* Long labels must not defeat TG_MAX_OPEN_RANGES. */
#define MAX_OPEN_BYTES (16U << 20)

struct thread_state {
    uint64_t writer;
    struct tg_record_context context;
    int64_t latest_time;
    struct tg_begun_ranges stack;
    struct tg_bytes large_record;
    uint32_t site; /* It is for the next event. A checkpoint leaves it out. */
};

/* The end of a span whose beginning has not been seen. That may be in another thread's block, which is read
 * later. */
struct span_end {
    uint64_t range;
    int64_t time;
    bool tried_before;
};

struct tg_decoder {
    struct tg_packer *packer;
    int64_t process;
    struct tg_sites *sites;
    TG_ARRAY(struct thread_state) threads;
    struct tg_map thread_of_writer; /* Each value is an index of `threads` plus one. */
    struct tg_begun_ranges spans;
    uint64_t last_given_up; /* It is the highest id of a span that was written out to make room. */
    TG_ARRAY(struct span_end) span_ends;
    struct tg_map span_end_of_id; /* Each value is an index of `span_ends`. */
};

struct tg_decoder *tg_decoder_create(struct tg_packer *packer, int64_t process)
{
    struct tg_decoder *decoder = tg_allocate(1, sizeof *decoder);
    *decoder =
        (struct tg_decoder){.packer = packer, .process = process, .sites = tg_sites_open(packer, process)};
    return decoder;
}

/* Returns INT64_MAX while the window is open, or if it closed too long ago to know. */
static int64_t end_of_window(const struct tg_control *control, int32_t window)
{
    const struct tg_window_note *note = &control->windows.closed[(uint32_t)window % TG_HISTORY];
    return window < control->windows.closed_count && note->window == window ? note->end : INT64_MAX;
}

/* Returns a range's extent, which is clipped at the end of its window. */
static struct tg_extent extent_between(const struct tg_control *control, uint64_t window_step, int64_t start,
                                       int64_t end, bool finished)
{
    int64_t limit = end_of_window(control, tg_window_of(window_step));
    return (struct tg_extent){.start = start,
                              .duration = TG_MAX(TG_MIN(end, limit) - start, 0),
                              .flags = finished && end <= limit ? 0 : TG_EVENT_UNFINISHED};
}

/* Adds the range's event, and removes the range from its set. */
static void end_range(struct tg_decoder *decoder, struct tg_begun_ranges *set, struct tg_begun_range *range,
                      int64_t end, bool finished)
{
    struct tg_extent extent =
        extent_between(decoder->packer->control, range->window_step, range->begin.time, end, finished);
    /* A step lasts until the next begins or the recording stops, so it is never unfinished. */
    if (range->begin.head.kind == TG_STEP)
        extent.flags = 0;
    tg_add_range(decoder->packer,
                 &(struct tg_record_context){decoder->process, range->thread, range->window_step}, extent,
                 &range->begin);
    tg_begun_remove(set, range);
}

static bool end_by_id(struct tg_decoder *decoder, struct tg_begun_ranges *set, uint64_t id, int64_t end)
{
    struct tg_begun_range *range = tg_begun_find(set, id);
    if (range)
        end_range(decoder, set, range, end, true);
    return range != NULL;
}

/* Writes out the older half of a full set as unfinished. They all end at one time, so that they still nest in
 * each other. The step that is going on is spared. */
static void make_room(struct tg_decoder *decoder, struct tg_begun_ranges *set, int64_t now)
{
    if (set->count < TG_MAX_OPEN_RANGES && set->record_bytes < MAX_OPEN_BYTES)
        return;
    bool has_spared = false;
    for (struct tg_begun_range *range = set->oldest, *next;
         range && (set->count > TG_MAX_OPEN_RANGES / 2 || set->record_bytes > MAX_OPEN_BYTES / 2);
         range = next) {
        next = range->newer;
        if (range->begin.head.kind == TG_STEP && !has_spared) {
            has_spared = true;
            continue;
        }
        if (set == &decoder->spans)
            decoder->last_given_up = TG_MAX(decoder->last_given_up, range->begin.range);
        end_range(decoder, set, range, now, false);
    }
}

static void keep_span_end(struct tg_decoder *decoder, struct span_end end)
{
    if (!tg_map_find(&decoder->span_end_of_id, end.range))
        *tg_map_add(&decoder->span_end_of_id, end.range) = TG_APPEND(decoder->span_ends, end);
}

static struct span_end remove_span_end(struct tg_decoder *decoder, size_t index)
{
    struct span_end end = decoder->span_ends.items[index];
    decoder->span_ends.items[index] = decoder->span_ends.items[--decoder->span_ends.count];
    *tg_map_add(&decoder->span_end_of_id, decoder->span_ends.items[index].range) = index;
    tg_map_remove(&decoder->span_end_of_id, end.range);
    return end;
}

static void take_begin(struct tg_decoder *decoder, struct thread_state *state,
                       struct tg_boundary_record begin, const void *label)
{
    bool is_span = begin.head.kind != TG_RANGE;
    struct tg_begun_ranges *set = is_span ? &decoder->spans : &state->stack;
    state->latest_time = begin.time;
    if (is_span)
        end_by_id(decoder, set, begin.range, begin.time); /* Only damage can repeat an id. */
    make_room(decoder, set, begin.time);
    tg_begun_add(set, state->context.window_step, state->context.thread, begin, label);
    const uint64_t *early_end = is_span ? tg_map_find(&decoder->span_end_of_id, begin.range) : NULL;
    if (early_end)
        end_by_id(decoder, set, begin.range, remove_span_end(decoder, *early_end).time);
}

/* An end with no beginning belongs to a range that has been written out as unfinished. */
static void take_end(struct tg_decoder *decoder, struct thread_state *state,
                     const struct tg_boundary_record *record)
{
    state->latest_time = record->time;
    struct tg_begun_range *withdrawn =
        record->head.flags != TG_END_REACHED ? tg_begun_find(&decoder->spans, record->range) : NULL;
    if (withdrawn)
        tg_begun_remove(&decoder->spans, withdrawn);
    else if (record->head.kind == TG_RANGE)
        end_by_id(decoder, &state->stack, record->range, record->time);
    else if (!end_by_id(decoder, &decoder->spans, record->range, record->time) &&
             record->range > decoder->last_given_up)
        keep_span_end(decoder, (struct span_end){record->range, record->time, false});
}

static struct tg_boundary_record long_form(const struct thread_state *state,
                                           const struct tg_short_boundary *boundary)
{
    return (struct tg_boundary_record){
        {.kind = TG_RANGE,
         .size = (uint32_t)(boundary->size - sizeof *boundary + sizeof(struct tg_boundary_record))},
        state->context.epoch + boundary->time,
        boundary->range};
}

/* Takes a push that is followed at once by its pop. Most ranges are such, and need not wait on the stack. */
static bool take_leaf(struct tg_decoder *decoder, struct thread_state *state,
                      const struct tg_short_boundary *push, size_t available)
{
    const struct tg_short_boundary *pop = push + push->size / sizeof *push;
    if (!state->context.window_step || available < push->size + sizeof *pop || pop->type != TG_RECORD_POP ||
        pop->size != sizeof *pop || pop->range != push->range)
        return false;
    state->latest_time = state->context.epoch + pop->time;
    struct tg_extent extent = extent_between(decoder->packer->control, state->context.window_step,
                                             state->context.epoch + push->time, state->latest_time, true);
    tg_add_named_range(decoder->packer, &state->context, &extent, (const char *)(push + 1));
    return true;
}

static void take_name(struct tg_decoder *decoder, const struct tg_value_record *record)
{
    if (record->head.type == TG_RECORD_THREAD_NAME)
        tg_packer_name_thread(decoder->packer, decoder->process, (int64_t)record->value,
                              tg_record_name(&record->head, sizeof *record),
                              record->head.flags == TG_NAMED_BY_PROGRAM);
    else if (record->head.flags != TG_NAMED_BY_ADDRESS)
        tg_add_device(decoder->packer, record);
}

/* Returns the whole record once its last fragment has come, and NULL until then. */
static const struct tg_record *take_fragment(struct thread_state *state,
                                             const struct tg_value_record *fragment)
{
    struct tg_bytes *whole = &state->large_record;
    if (fragment->value == 0)
        whole->count = 0;
    if (fragment->value != whole->count)
        return NULL;
    tg_bytes_append(whole, fragment + 1, fragment->head.size - sizeof *fragment);
    const struct tg_record *record = (const struct tg_record *)whole->items;
    return whole->count >= sizeof *record && whole->count == record->size ? record : NULL;
}

/* Takes a record that is an event, or begins one. */
static void take_event(struct tg_decoder *decoder, struct thread_state *state, const void *record)
{
    const struct tg_boundary_record *begin = record;
    const struct tg_event_record *event = record;
    const struct tg_short_boundary *push = record;
    const struct tg_short_call *call = record;
    if (!state->context.window_step) {
        decoder->packer->control->shared.dropped[TG_DROP_DAMAGE]++;
    } else if (call->type == TG_RECORD_CALL) {
        tg_add_call(decoder->packer, &state->context, call, state->site);
        state->latest_time = state->context.epoch + call->start + call->duration;
    } else if (push->type == TG_RECORD_PUSH) {
        take_begin(decoder, state, long_form(state, push), push + 1);
    } else if (begin->head.type == TG_RECORD_BEGIN) {
        take_begin(decoder, state, *begin, begin + 1);
    } else {
        tg_add_event(decoder->packer, &state->context, event, state->site);
        state->latest_time = event->end;
    }
    state->site = 0;
}

static void take_record(struct tg_decoder *decoder, struct thread_state *state, const void *record)
{
    struct tg_boundary_record end;
    switch (((const struct tg_record *)record)->type) {
    case TG_RECORD_WINDOW_STEP:
        state->context.window_step = ((const struct tg_window_step_record *)record)->window_step;
        state->context.epoch = ((const struct tg_window_step_record *)record)->epoch;
        break;
    case TG_RECORD_COMMUNICATOR:
        state->context.communicator = ((const struct tg_communicator_record *)record)->id;
        state->context.members = ((const struct tg_communicator_record *)record)->members;
        break;
    case TG_RECORD_SITE:
        state->site = tg_frame_of_site(decoder->sites, ((const struct tg_short_site *)record)->address);
        break;
    case TG_RECORD_END:
        take_end(decoder, state, record);
        break;
    case TG_RECORD_POP:
        end = long_form(state, record);
        if (state->context.window_step)
            take_end(decoder, state, &end);
        break;
    case TG_RECORD_THREAD_NAME:
    case TG_RECORD_DEVICE_NAME:
        take_name(decoder, record);
        break;
    case TG_RECORD_OPERATORS:
        tg_add_operators(decoder->packer, decoder->process, record);
        state->latest_time = ((const struct tg_operators_record *)record)->run.after.ours;
        break;
    case TG_RECORD_FRAGMENT:
        break;
    default:
        take_event(decoder, state, record);
    }
}

static struct thread_state *state_of(struct tg_decoder *decoder, uint64_t writer)
{
    uint64_t *entry = tg_map_add(&decoder->thread_of_writer, writer);
    if (*entry == 0)
        *entry = TG_APPEND(decoder->threads, (struct thread_state){.writer = writer}) + 1;
    return &decoder->threads.items[*entry - 1];
}

/* Takes a record that was written in fragments, if it is complete. Returns false if it is damaged. */
static bool take_if_whole(struct tg_decoder *decoder, struct thread_state *state,
                          const struct tg_record *large)
{
    bool valid = large && tg_record_check(decoder->packer->control, large, large->size);
    if (valid)
        take_record(decoder, state, large);
    return valid || !large;
}

/* Stops and returns false at the first damaged record. */
static bool take_records(struct tg_decoder *decoder, struct thread_state *state, const char *next,
                         size_t available)
{
    const struct tg_control *control = decoder->packer->control;
    for (uint32_t size; available > 0; next += size, available -= size) {
        const struct tg_record *record = (const struct tg_record *)next;
        if (!(size = tg_record_check(control, record, available)))
            return false;
        if (record->type == TG_RECORD_PUSH &&
            take_leaf(decoder, state, (const struct tg_short_boundary *)record, available))
            size += sizeof(struct tg_short_boundary);
        else if (record->type != TG_RECORD_FRAGMENT)
            take_record(decoder, state, record);
        else if (!take_if_whole(decoder, state, take_fragment(state, (const struct tg_value_record *)record)))
            return false;
    }
    return true;
}

void tg_decoder_feed(struct tg_decoder *decoder, const struct tg_block *block, uint32_t first, uint32_t end)
{
    /* The records are copied, so that the program cannot change one between its check and its use. */
    static uint64_t copy[sizeof block->records / sizeof(uint64_t)];
    struct thread_state *state = state_of(decoder, block->writer);
    state->context.process = decoder->process;
    state->context.thread = block->thread;
    if (first == end)
        return;
    tg_sites_forget(decoder->sites);
    bool within = first < end && end <= sizeof copy;
    if (!within ||
        !take_records(decoder, state, memcpy(copy, block->records + first, end - first), end - first)) {
        /* The rest of the block may have set a new window_step and epoch, without which later times would be
         * wrong. */
        state->context.window_step = 0;
        decoder->packer->control->shared.dropped[TG_DROP_DAMAGE]++;
    }
}

static void end_all(struct tg_decoder *decoder, struct tg_begun_ranges *set, int64_t time)
{
    while (set->newest)
        end_range(decoder, set, set->newest, time, false);
    tg_begun_free(set);
}

static void remove_thread(struct tg_decoder *decoder, struct thread_state *state, int64_t time)
{
    uint64_t writer = state->writer;
    end_all(decoder, &state->stack, time);
    tg_packer_end_thread(decoder->packer, decoder->process, state->context.thread);
    free(state->large_record.items);
    *state = decoder->threads.items[--decoder->threads.count];
    *tg_map_add(&decoder->thread_of_writer, state->writer) = (uint64_t)(state - decoder->threads.items) + 1;
    tg_map_remove(&decoder->thread_of_writer, writer);
}

void tg_decoder_end_thread(struct tg_decoder *decoder, uint64_t writer)
{
    struct thread_state *state = state_of(decoder, writer);
    remove_thread(decoder, state, state->latest_time);
}

/* Returns the time at which the range must be clipped, or 0 if it stays open. */
static int64_t clip_time(const struct tg_decoder *decoder, const struct tg_begun_range *range,
                         int64_t closed_windows, int64_t stopped_at)
{
    int32_t window = tg_window_of(range->window_step);
    if (window >= closed_windows)
        return range->begin.time < stopped_at ? stopped_at : 0;
    int64_t end = end_of_window(decoder->packer->control, window);
    return end == INT64_MAX ? range->begin.time : end;
}

static void clip(struct tg_decoder *decoder, struct tg_begun_ranges *set, int64_t closed_windows,
                 int64_t stopped_at)
{
    for (struct tg_begun_range *range = set->newest, *next; range; range = next) {
        next = range->older;
        int64_t time = clip_time(decoder, range, closed_windows, stopped_at);
        if (time)
            end_range(decoder, set, range, time, false);
    }
}

void tg_decoder_settle(struct tg_decoder *decoder, int64_t closed_windows, int64_t stopped_at)
{
    for (size_t i = decoder->span_ends.count; i-- > 0;) {
        struct span_end *end = &decoder->span_ends.items[i];
        /* Only an end from a checkpoint of format 1 can still find its span open here. */
        if (end_by_id(decoder, &decoder->spans, end->range, end->time) || end->tried_before)
            remove_span_end(decoder, i);
        else
            end->tried_before = true;
    }
    clip(decoder, &decoder->spans, closed_windows, stopped_at);
    for (size_t i = 0; i < decoder->threads.count; i++)
        clip(decoder, &decoder->threads.items[i].stack, closed_windows, stopped_at);
}

void tg_decoder_destroy(struct tg_decoder *decoder, int64_t time)
{
    tg_decoder_settle(decoder, 0, time);
    while (decoder->threads.count > 0)
        remove_thread(decoder, decoder->threads.items, time);
    end_all(decoder, &decoder->spans, time);
    tg_sites_close(decoder->sites);
    free(decoder->threads.items);
    free(decoder->span_ends.items);
    tg_map_free(&decoder->thread_of_writer);
    tg_map_free(&decoder->span_end_of_id);
    free(decoder);
}

void tg_decoder_save(const struct tg_decoder *decoder, struct tg_bytes *out)
{
    TG_SAVE_ARRAY(out, decoder->span_ends);
    tg_begun_save(&decoder->spans, out);
    for (size_t i = 0; i < decoder->threads.count; i++) {
        const struct thread_state *state = &decoder->threads.items[i];
        tg_bytes_append(out, state, offsetof(struct thread_state, stack));
        TG_SAVE_ARRAY(out, state->large_record);
        tg_begun_save(&state->stack, out);
    }
}

void tg_decoder_restore(struct tg_decoder *decoder, const char *data, size_t length)
{
    struct tg_unread saved = {data, data + length};
    TG_ARRAY(struct span_end) ends;
    TG_RESTORE_ARRAY(&saved, ends);
    for (size_t i = 0; i < ends.count; i++)
        keep_span_end(decoder, ends.items[i]);
    free(ends.items);
    tg_begun_restore(&decoder->spans, &saved);
    for (struct thread_state state = {0}; tg_read_bytes(&saved, &state, offsetof(struct thread_state, stack));
         state = (struct thread_state){0}) {
        TG_RESTORE_ARRAY(&saved, state.large_record);
        tg_begun_restore(&state.stack, &saved);
        *state_of(decoder, state.writer) = state;
    }
}

int64_t tg_decoder_latest_time(const struct tg_decoder *decoder)
{
    int64_t latest = 0;
    for (size_t i = 0; i < decoder->threads.count; i++)
        latest = TG_MAX(latest, decoder->threads.items[i].latest_time);
    return latest;
}
