#include "import/nsight/reader.h"

#include <assert.h>

#include "import/json/numbers.h"

int64_t tg_nsight_time(const struct tg_nsight_reader *reader, sqlite3_stmt *query, int column)
{
    int64_t time = tg_column_integer(query, column, TG_NO_TIME);
    return time > -TG_MAX_TIME && time < TG_MAX_TIME ? time - reader->session.shift : TG_NO_TIME;
}

static bool can_be_stored(const struct tg_nsight_reader *reader, int64_t time)
{
    return time > -TG_MAX_TIME && time < TG_MAX_TIME && llabs(reader->session.base + time) < TG_MAX_TIME;
}

/* Some releases leave what was still open at the end of a capture on the target's own clock. */
static bool is_on_system_clock(const struct tg_nsight_session *session, int64_t time)
{
    return session->system_start > 2 * session->length && time >= session->system_start &&
           time - session->system_start <= 2 * session->length;
}

bool tg_nsight_make_row(struct tg_nsight_reader *reader, int64_t global_id, struct tg_interval times,
                        struct tg_nsight_row *row)
{
    struct tg_nsight_process *process = tg_nsight_process(&reader->processes, global_id);
    bool is_unfinished = is_on_system_clock(&reader->session, times.end);
    if (is_on_system_clock(&reader->session, times.first))
        times.first -= reader->session.system_start;
    if (is_unfinished)
        times.end = TG_MAX(times.end - reader->session.system_start, times.first);
    bool has_times = can_be_stored(reader, times.first) && can_be_stored(reader, times.end);
    if (!has_times || times.end < times.first) {
        process->lost[has_times ? TG_LOSS_BACKWARDS : TG_LOSS_NO_TIME]++;
        return false;
    }
    *row = (struct tg_nsight_row){.start = times.first,
                                  .duration = times.end - times.first,
                                  .process = (uint32_t)(process - reader->processes.each.items),
                                  .track = tg_thread_of_global_id(global_id),
                                  .device = TG_NONE,
                                  .flags = is_unfinished ? TG_EVENT_UNFINISHED : 0};
    return true;
}

bool tg_nsight_take_row(struct tg_nsight_reader *reader, sqlite3_stmt *query, struct tg_nsight_row *row)
{
    struct tg_interval times = {tg_nsight_time(reader, query, 0), tg_nsight_time(reader, query, 1)};
    return tg_nsight_make_row(reader, sqlite3_column_int64(query, 2), times, row);
}

void tg_nsight_sort_row(struct tg_nsight_reader *reader, const struct tg_nsight_row *row, size_t size)
{
    assert(size % sizeof(int64_t) == 0);
    struct tg_nsight_process *process = &reader->processes.each.items[row->process];
    process->events += row->kind != TG_OVERHEAD && row->source != TG_FROM_COMMUNICATORS;
    if (row->source != TG_FROM_COMMUNICATORS)
        process->end = TG_MAX(process->end, row->start + row->duration);
    tg_bytes_append(tg_sorter_add(&reader->rows, row->process, row->start, row->duration), row, size);
}

static uint64_t label_key(uint64_t process_key, enum tg_nsight_label label, uint64_t number)
{
    return tg_hash_mix(tg_hash_mix(process_key, label), number);
}

void tg_nsight_set_label(struct tg_nsight_reader *reader, int64_t global_id, enum tg_nsight_label label,
                         uint64_t number, const char *text)
{
    *tg_map_add(&reader->label_index, label_key((uint64_t)global_id >> TG_GLOBAL_ID_BITS, label, number)) =
        tg_names_add(&reader->labels, text);
}

const char *tg_nsight_label(const struct tg_nsight_reader *reader, const struct tg_nsight_row *row,
                            enum tg_nsight_label label, uint64_t number)
{
    const uint64_t *id = tg_map_find(
        &reader->label_index, label_key(reader->processes.each.items[row->process].key, label, number));
    return id ? tg_names_get(&reader->labels, (uint32_t)*id) : NULL;
}

static uint32_t add_track(struct tg_nsight_reader *reader, const struct tg_nsight_row *row)
{
    struct tg_batch *batch = &reader->open->batch;
    int64_t pid = reader->processes.each.items[row->process].pid;
    size_t known = batch->tracks.count;
    uint32_t index = tg_batch_add_track(batch, (struct tg_track){pid, row->track, row->device});
    if (index < known)
        return index;
    const char *name =
        row->device == TG_NONE ? tg_nsight_label(reader, row, TG_LABEL_THREAD, row->track) : NULL;
    batch->tracks.items[index].name = tg_names_add(&batch->strings, name ? name : "");
    if (row->device != TG_NONE && (*tg_map_add(&reader->devices, (uint64_t)row->device))++ == 0)
        tg_nsight_describe_device(&reader->database, pid, row->device, &reader->builder.rank_trace);
    return index;
}

struct tg_event tg_nsight_begin_event(struct tg_nsight_reader *reader, const struct tg_nsight_row *row,
                                      bool communicates)
{
    struct tg_event event = {.start = row->start,
                             .duration = row->duration,
                             .step = TG_NONE,
                             .correlation = row->correlation,
                             .kind = row->kind,
                             .flags = row->flags};
    /* Most exports mark no steps, and then no launch needs to be remembered. */
    if (reader->step_ranges.chosen)
        event.step = tg_step_of(&reader->steps, &event);
    reader->open = tg_builder_batch_for(&reader->builder, &event, communicates);
    reader->earlier_args = reader->open->batch.args.count;
    event.track = add_track(reader, row);
    return event;
}

void tg_nsight_add_arg(struct tg_nsight_reader *reader, enum tg_nsight_key key, enum tg_arg_type type,
                       int64_t value)
{
#define KEY_TEXT(enumerator, text) text,
    static const char *const keys[] = {TG_NSIGHT_KEYS(KEY_TEXT)};
    struct tg_arg arg = {value, tg_open_batch_string(reader->open, key, TG_NSIGHT_KEY_COUNT, keys[key]),
                         (uint8_t)type};
    TG_APPEND(reader->open->batch.args, arg);
}

void tg_nsight_add_text(struct tg_nsight_reader *reader, enum tg_nsight_key key, const char *text)
{
    tg_nsight_add_arg(reader, key, TG_ARG_TEXT, tg_names_add(&reader->open->batch.strings, text));
}

int64_t tg_nsight_end_event(struct tg_nsight_reader *reader, struct tg_event event)
{
    event.arg_count = (uint32_t)(reader->open->batch.args.count - reader->earlier_args);
    const struct tg_batch *batch = &reader->open->batch;
    if (tg_is_gpu_work(event.kind))
        tg_covering_see(&reader->covering, &batch->tracks.items[event.track], &event,
                        tg_batch_string(batch, event.name));
    return tg_builder_add_event(&reader->builder, reader->open, event);
}
