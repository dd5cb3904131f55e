#include "agent/decoder.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "agent/demangle.h"
#include "record/windows.h"

struct open_range {
    uint64_t position;
    int64_t thread;
    struct tg_edge_record begin; /* and its label */
};

struct thread_state {
    uint64_t writer, position;
    int64_t thread, latest_time;
    TG_ARRAY(struct open_range *) stack;
    struct tg_bytes large_record;
};

/* Another thread's block, read later, may hold the span's beginning. */
struct span_end {
    uint64_t range;
    int64_t time;
    bool tried_before;
};

struct tg_decoder {
    struct tg_packer *packer;
    int64_t process;
    TG_ARRAY(struct thread_state) threads;
    TG_ARRAY(struct open_range *) spans;
    struct tg_map span_index;
    TG_ARRAY(struct span_end) span_ends;
};

/* The unread rest of a record. The program may have scribbled on it, so every read is checked. */
struct reader {
    const char *next, *end;
};

static struct reader reader_after(const struct tg_record *record, size_t fixed_size)
{
    return (struct reader){(const char *)record + TG_MIN(fixed_size, record->size),
                           (const char *)record + record->size};
}

static const char *read_text(struct reader *reader)
{
    const char *text = reader->next, *zero = memchr(text, '\0', (size_t)(reader->end - text));
    reader->next = zero ? zero + 1 : reader->end;
    return zero ? text : "";
}

static bool read_bytes(struct reader *reader, void *value, size_t size)
{
    if ((size_t)(reader->end - reader->next) < size)
        return false;
    memcpy(value, reader->next, size);
    reader->next += size;
    return true;
}

struct tg_decoder *tg_decoder_create(struct tg_packer *packer, int64_t process)
{
    struct tg_decoder *decoder = tg_allocate(1, sizeof *decoder);
    *decoder = (struct tg_decoder){.packer = packer, .process = process};
    return decoder;
}

/* Reads the label, and adds the event to the batch. */
static void add_event(struct tg_batch *batch, struct tg_event event, const struct tg_record *record,
                      struct reader label)
{
    event.kind = record->kind;
    const char *name = read_text(&label);
    event.name = tg_names_add(&batch->strings, event.kind == TG_KERNEL ? tg_demangle(name) : name);
    struct tg_arg arg = {0};
    while (event.arg_count < record->arg_count && read_bytes(&label, &arg.type, 1) &&
           arg.type < TG_ARG_TYPE_COUNT) {
        arg.key = tg_names_add(&batch->strings, read_text(&label));
        if (tg_arg_is_string(arg.type))
            arg.value = tg_names_add(&batch->strings, read_text(&label));
        else
            read_bytes(&label, &arg.value, sizeof arg.value);
        TG_APPEND(batch->args, arg);
        event.arg_count++;
    }
    tg_batch_add_event(batch, event);
}

/* INT64_MAX while the window is open, or if it closed too long ago to know. */
static int64_t end_of_window(const struct tg_slot *slot, int32_t window)
{
    const struct tg_window_note *note = &slot->windows.closed[(uint32_t)window % TG_HISTORY];
    return window < slot->windows.closed_count && note->window == window ? note->end : INT64_MAX;
}

/* Frees the range. */
static void end_range(struct tg_decoder *decoder, struct open_range *range, int64_t end, bool finished)
{
    int64_t start = range->begin.time;
    int64_t limit = end_of_window(decoder->packer->slot, tg_position_window(range->position));
    /* A step has no end of its own: it lasts as long as the recording does. */
    bool whole = (finished && end <= limit) || range->begin.head.kind == TG_STEP;
    struct tg_batch *batch = tg_packer_batch(decoder->packer, range->position);
    struct tg_event event = {
        .start = start,
        .duration = TG_MAX(TG_MIN(end, limit) - start, 0),
        .step = tg_position_step(range->position),
        .track = tg_batch_add_track(batch, (struct tg_track){decoder->process, range->thread, TG_NONE, 0}),
        .flags = whole ? 0 : TG_EVENT_UNFINISHED,
    };
    add_event(batch, event, &range->begin.head, reader_after(&range->begin.head, sizeof range->begin));
    free(range);
}

static void take_begin(struct tg_decoder *decoder, struct thread_state *state,
                       const struct tg_edge_record *record)
{
    struct open_range *range = tg_allocate(1, offsetof(struct open_range, begin) + record->head.size);
    range->position = state->position;
    range->thread = state->thread;
    memcpy((char *)range + offsetof(struct open_range, begin), record, record->head.size);
    if (record->head.kind == TG_RANGE)
        TG_APPEND(state->stack, range);
    else
        *tg_map_add(&decoder->span_index, record->range) = TG_APPEND(decoder->spans, range);
}

static struct open_range *remove_span(struct tg_decoder *decoder, size_t index)
{
    struct open_range *range = decoder->spans.items[index];
    decoder->spans.items[index] = decoder->spans.items[--decoder->spans.count];
    *tg_map_add(&decoder->span_index, decoder->spans.items[index]->begin.range) = index;
    tg_map_remove(&decoder->span_index, range->begin.range);
    return range;
}

static void end_span_at(struct tg_decoder *decoder, size_t index, int64_t end, bool finished)
{
    end_range(decoder, remove_span(decoder, index), end, finished);
}

static bool end_span(struct tg_decoder *decoder, uint64_t id, int64_t end)
{
    const uint64_t *index = tg_map_find(&decoder->span_index, id);
    if (index)
        end_span_at(decoder, *index, end, true);
    return index != NULL;
}

static void end_stacked(struct tg_decoder *decoder, struct thread_state *state, size_t index, int64_t end,
                        bool finished)
{
    end_range(decoder, state->stack.items[index], end, finished);
    for (state->stack.count--; index < state->stack.count; index++)
        state->stack.items[index] = state->stack.items[index + 1];
}

/* An end with no beginning belongs to a range that was cut when its window closed. */
static void take_end(struct tg_decoder *decoder, struct thread_state *state,
                     const struct tg_edge_record *record)
{
    const uint64_t *withdrawn = record->head.flags ? tg_map_find(&decoder->span_index, record->range) : NULL;
    if (withdrawn) {
        free(remove_span(decoder, *withdrawn));
        return;
    }
    if (record->head.kind != TG_RANGE) {
        if (!end_span(decoder, record->range, record->time))
            TG_APPEND(decoder->span_ends, (struct span_end){record->range, record->time, false});
        return;
    }
    for (size_t i = state->stack.count; i > 0; i--) {
        if (state->stack.items[i - 1]->begin.range == record->range) {
            end_stacked(decoder, state, i - 1, record->time, true);
            return;
        }
    }
}

static uint32_t add_communicator(const struct tg_slot *slot, struct tg_batch *batch,
                                 const struct tg_spooled_operation *spooled)
{
    int64_t known = tg_batch_find_communicator(batch, spooled->communicator);
    if (known != TG_NONE)
        return (uint32_t)known;
    uint32_t count = TG_MIN(spooled->members.run_count, TG_MOST_RANKS);
    struct tg_member_run *runs = tg_allocate(count, sizeof *runs);
    int file = open(tg_slot_file(slot, TG_FILE_MEMBERS).text, O_RDONLY | O_CLOEXEC);
    if (file < 0 || !tg_read_at(file, runs, count * sizeof *runs, spooled->members.offset))
        count = 0; /* its operations stay, unmatched */
    if (file >= 0)
        close(file);
    /* A framework may have told the process its rank only after it joined the communicator. */
    for (uint32_t i = 0; i < count && spooled->members.library == TG_LIBRARY_NCCL; i++)
        runs[i].first = runs[i].first == TG_NONE ? TG_NONE : slot->launch.rank;
    uint32_t index =
        tg_batch_add_communicator(batch, spooled->communicator, spooled->members.library, runs, count);
    free(runs);
    return index;
}

static void take_event(struct tg_decoder *decoder, struct thread_state *state,
                       const struct tg_event_record *record)
{
    struct tg_batch *batch = tg_packer_batch(decoder->packer, state->position);
    bool own_thread = record->device == TG_NONE && record->track == 0;
    struct tg_track track = {decoder->process, own_thread ? state->thread : record->track, record->device, 0};
    struct tg_event event = {
        .start = record->start,
        .duration = TG_MAX(record->end - record->start, 0),
        .step = tg_position_step(state->position),
        .correlation = record->correlation,
        .track = tg_batch_add_track(batch, track),
        .flags = record->head.flags,
    };
    struct reader rest = reader_after(&record->head, sizeof *record);
    struct tg_spooled_operation spooled;
    while (event.operation_count < record->operation_count && read_bytes(&rest, &spooled, sizeof spooled)) {
        spooled.operation.communicator = add_communicator(decoder->packer->slot, batch, &spooled);
        TG_APPEND(batch->operations, spooled.operation);
        event.operation_count++;
    }
    add_event(batch, event, &record->head, rest);
    state->latest_time = record->end;
}

static void take_name(struct tg_decoder *decoder, const struct tg_value_record *record)
{
    struct reader label = reader_after(&record->head, sizeof *record);
    const char *name = read_text(&label);
    if (record->head.type == TG_RECORD_THREAD_NAME) {
        tg_packer_name_thread(decoder->packer, decoder->process, (int64_t)record->value, name,
                              !record->head.flags);
        return;
    }
    struct tg_device_note note = {.rank = decoder->packer->slot->launch.rank,
                                  .device = (int32_t)record->value};
    tg_copy_text(note.name, sizeof note.name, name);
    tg_notes_add(&decoder->packer->notes, TG_DEVICES, &note);
    TG_APPEND(decoder->packer->devices, note);
}

/* The whole record once its last fragment has come, else NULL. */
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

static bool is_sound(const struct tg_record *record, size_t available)
{
    if (available < sizeof(struct tg_value_record) || record->type > TG_RECORD_FRAGMENT)
        return false;
    size_t fixed = record->type == TG_RECORD_EVENT ? sizeof(struct tg_event_record)
                   : record->type == TG_RECORD_BEGIN || record->type == TG_RECORD_END
                       ? sizeof(struct tg_edge_record)
                       : sizeof(struct tg_value_record);
    return record->size >= fixed && record->size <= available && record->size % 8 == 0 &&
           record->kind < TG_EVENT_KIND_COUNT;
}

static void take_record(struct tg_decoder *decoder, struct thread_state *state,
                        const struct tg_record *record)
{
    const void *body = record;
    switch (record->type) {
    case TG_RECORD_POSITION:
        state->position = ((const struct tg_value_record *)body)->value;
        break;
    case TG_RECORD_BEGIN:
        state->latest_time = ((const struct tg_edge_record *)body)->time;
        take_begin(decoder, state, body);
        break;
    case TG_RECORD_END:
        state->latest_time = ((const struct tg_edge_record *)body)->time;
        take_end(decoder, state, body);
        break;
    case TG_RECORD_EVENT:
        take_event(decoder, state, body);
        break;
    case TG_RECORD_THREAD_NAME:
    case TG_RECORD_DEVICE_NAME:
        take_name(decoder, body);
        break;
    default:
        break;
    }
}

static struct thread_state *state_of(struct tg_decoder *decoder, uint64_t writer)
{
    for (size_t i = 0; i < decoder->threads.count; i++)
        if (decoder->threads.items[i].writer == writer)
            return &decoder->threads.items[i];
    TG_APPEND(decoder->threads, (struct thread_state){.writer = writer});
    return &TG_LAST(decoder->threads);
}

void tg_decoder_feed(struct tg_decoder *decoder, const struct tg_block *block, uint32_t first, uint32_t end)
{
    struct thread_state *state = state_of(decoder, block->writer);
    state->thread = block->thread;
    end = TG_MIN(end, (uint32_t)sizeof block->records);
    while (first < end) {
        const struct tg_record *record = (const struct tg_record *)(block->records + first);
        if (!is_sound(record, end - first)) {
            decoder->packer->slot->dropped[TG_DROP_STORAGE]++;
            return;
        }
        first += record->size;
        if (record->type == TG_RECORD_FRAGMENT)
            record = take_fragment(state, (const struct tg_value_record *)record);
        if (record && is_sound(record, record->size))
            take_record(decoder, state, record);
    }
}

static void remove_thread(struct tg_decoder *decoder, struct thread_state *state, int64_t time)
{
    while (state->stack.count > 0)
        end_stacked(decoder, state, state->stack.count - 1, time, false);
    free(state->stack.items);
    free(state->large_record.items);
    *state = decoder->threads.items[--decoder->threads.count];
}

void tg_decoder_end_thread(struct tg_decoder *decoder, uint64_t writer)
{
    struct thread_state *state = state_of(decoder, writer);
    remove_thread(decoder, state, state->latest_time);
}

/* When the range must be cut, or 0 if it stays open. */
static int64_t cut_time(const struct tg_decoder *decoder, const struct open_range *range,
                        int64_t closed_windows, int64_t stopped_at)
{
    int32_t window = tg_position_window(range->position);
    if (window >= closed_windows)
        return range->begin.time < stopped_at ? stopped_at : 0;
    int64_t end = end_of_window(decoder->packer->slot, window);
    return end == INT64_MAX ? range->begin.time : end;
}

void tg_decoder_settle(struct tg_decoder *decoder, int64_t closed_windows, int64_t stopped_at)
{
    size_t kept = 0;
    for (size_t i = 0; i < decoder->span_ends.count; i++) {
        struct span_end end = decoder->span_ends.items[i];
        if (!end_span(decoder, end.range, end.time) && !end.tried_before)
            decoder->span_ends.items[kept++] = (struct span_end){end.range, end.time, true};
    }
    decoder->span_ends.count = kept;

    for (size_t i = decoder->spans.count; i > 0; i--) {
        int64_t time = cut_time(decoder, decoder->spans.items[i - 1], closed_windows, stopped_at);
        if (time)
            end_span_at(decoder, i - 1, time, false);
    }
    for (size_t t = 0; t < decoder->threads.count; t++) {
        struct thread_state *state = &decoder->threads.items[t];
        for (size_t i = state->stack.count; i > 0; i--) {
            int64_t time = cut_time(decoder, state->stack.items[i - 1], closed_windows, stopped_at);
            if (time)
                end_stacked(decoder, state, i - 1, time, false);
        }
    }
}

void tg_decoder_destroy(struct tg_decoder *decoder, int64_t time)
{
    tg_decoder_settle(decoder, 0, time);
    while (decoder->threads.count > 0)
        remove_thread(decoder, decoder->threads.items, time);
    while (decoder->spans.count > 0)
        end_span_at(decoder, 0, time, false);
    free(decoder->threads.items);
    free(decoder->spans.items);
    free(decoder->span_ends.items);
    tg_map_free(&decoder->span_index);
    free(decoder);
}

static void save_piece(struct tg_bytes *out, const void *data, size_t size)
{
    tg_bytes_append(out, &size, sizeof size);
    tg_bytes_append(out, data, size);
}

static void save_ranges(struct tg_bytes *out, struct open_range *const *ranges, size_t count)
{
    for (size_t i = 0; i < count; i++)
        save_piece(out, ranges[i], offsetof(struct open_range, begin) + ranges[i]->begin.head.size);
    save_piece(out, NULL, 0);
}

void tg_decoder_save(const struct tg_decoder *decoder, struct tg_bytes *out)
{
    save_piece(out, decoder->span_ends.items, decoder->span_ends.count * sizeof(struct span_end));
    save_ranges(out, decoder->spans.items, decoder->spans.count);
    for (size_t i = 0; i < decoder->threads.count; i++) {
        const struct thread_state *state = &decoder->threads.items[i];
        tg_bytes_append(out, state, offsetof(struct thread_state, stack));
        save_piece(out, state->large_record.items, state->large_record.count);
        save_ranges(out, state->stack.items, state->stack.count);
    }
}

/* Allocated; NULL for an empty one. */
static void *restore_piece(struct reader *saved, size_t *size)
{
    if (!read_bytes(saved, size, sizeof *size) || *size > (size_t)(saved->end - saved->next))
        *size = 0;
    void *piece = *size ? tg_allocate(*size, 1) : NULL;
    if (piece)
        read_bytes(saved, piece, *size);
    return piece;
}

void tg_decoder_restore(struct tg_decoder *decoder, const char *data, size_t length)
{
    struct reader saved = {data, data + length};
    size_t size;
    decoder->span_ends.items = restore_piece(&saved, &size);
    decoder->span_ends.count = decoder->span_ends.capacity = size / sizeof(struct span_end);
    for (struct open_range *range; (range = restore_piece(&saved, &size));)
        *tg_map_add(&decoder->span_index, range->begin.range) = TG_APPEND(decoder->spans, range);
    for (struct thread_state state = {0}; read_bytes(&saved, &state, offsetof(struct thread_state, stack));
         state = (struct thread_state){0}) {
        state.large_record.items = restore_piece(&saved, &size);
        state.large_record.count = state.large_record.capacity = size;
        for (struct open_range *range; (range = restore_piece(&saved, &size));)
            TG_APPEND(state.stack, range);
        TG_APPEND(decoder->threads, state);
    }
}

int64_t tg_decoder_latest_time(const struct tg_decoder *decoder)
{
    int64_t latest = 0;
    for (size_t i = 0; i < decoder->threads.count; i++)
        latest = TG_MAX(latest, decoder->threads.items[i].latest_time);
    return latest;
}
