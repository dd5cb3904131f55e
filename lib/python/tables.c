/* The rows of each table that columns.h writes, and the program's entry point. Every row is a whole number of
 * 64-bit words, with no gaps. */
#include <math.h>
#include <string.h>

#include "core/log.h"
#include "core/option_types.h"
#include "core/schedule.h"
#include "python/summary_tables.h"

struct event_row {
    int64_t start, duration, step, correlation, process, thread, bytes;
    double value;
    int32_t rank, window, device;
    uint32_t name, track, operation;
    uint32_t kind, flags, stack, padding;
};

struct sample_row {
    int64_t time, weight, step, process, thread;
    int32_t rank, window;
    uint32_t track, state, stack, padding;
};

struct thread_time_row {
    int64_t start, duration, running, runnable, blocked, process, thread;
    int32_t rank, window;
    uint32_t track, padding;
};

struct reading_row {
    int64_t start, duration, value, process;
    int32_t rank, window, unit;
    uint32_t name, detail, padding;
};

static void add_args(struct tg_columns *columns, const struct tg_item *item)
{
    for (uint32_t i = 0; i < item->event->arg_count; i++) {
        const struct tg_arg *arg = &item->batch->args.items[item->event->first_arg + i];
        struct arg_row row = {columns->row_count, arg->value,
                              tg_columns_string(columns, item->batch, arg->key), arg->type};
        if (tg_arg_is_string(arg->type))
            row.value = tg_columns_string(columns, item->batch, arg->value);
        TG_APPEND(columns->args, row);
    }
}

static double value_of(const struct tg_item *item)
{
    if (item->event->kind != TG_COUNTER || item->event->arg_count == 0)
        return NAN;
    const struct tg_arg *arg = &item->batch->args.items[item->event->first_arg];
    return arg->type == TG_ARG_REAL       ? tg_bits_to_real(arg->value)
           : arg->type == TG_ARG_UNSIGNED ? (double)(uint64_t)arg->value
           : arg->type == TG_ARG_INTEGER  ? (double)arg->value
                                          : NAN;
}

static bool write_event(void *context, const struct tg_item *item)
{
    struct tg_columns *columns = context;
    const struct tg_event *event = item->event;
    if (!(columns->kinds >> event->kind & 1))
        return true;
    struct event_row row = {
        .start = event->start,
        .duration = event->duration,
        .step = event->step,
        .correlation = event->correlation,
        .process = item->track->process,
        .thread = item->track->id,
        .value = value_of(item),
        .rank = columns->rank,
        .window = item->window,
        .device = item->track->device,
        .name = tg_names_add(&columns->strings, item->name),
        .track = tg_columns_string(columns, item->batch, item->track->name),
        .kind = event->kind,
        .flags = event->flags,
        .stack = tg_columns_stack(columns, event->site),
    };
    for (uint32_t i = 0; i < event->operation_count; i++) {
        const struct tg_operation *operation = &item->batch->operations.items[event->first_operation + i];
        if (i == 0)
            row.operation = tg_names_add(&columns->strings, tg_operation_name(operation->kind));
        if (operation->phase & TG_COMPLETES)
            row.bytes = (int64_t)((uint64_t)row.bytes + (uint64_t)operation->bytes);
    }
    if (columns->wants_args)
        add_args(columns, item);
    return tg_columns_write_row(columns, &row, sizeof row);
}

static bool write_samples(void *context, const struct tg_batch *batch)
{
    struct tg_columns *columns = context;
    bool written = true;
    for (size_t i = 0; written && i < batch->samples.count; i++) {
        const struct tg_sample *sample = &batch->samples.items[i];
        const struct tg_track *track = &batch->tracks.items[sample->track];
        struct sample_row row = {sample->time,
                                 sample->weight,
                                 sample->step,
                                 track->process,
                                 track->id,
                                 columns->rank,
                                 tg_window_at(columns->trace, columns->rank, sample->time),
                                 tg_columns_string(columns, batch, track->name),
                                 sample->state};
        row.stack = tg_columns_stack(columns, sample->frame);
        written = tg_columns_write_row(columns, &row, sizeof row);
    }
    return written;
}

static bool write_thread_times(void *context, const struct tg_batch *batch)
{
    struct tg_columns *columns = context;
    bool written = true;
    for (size_t i = 0; written && i < batch->thread_times.count; i++) {
        const struct tg_thread_time *time = &batch->thread_times.items[i];
        const struct tg_track *track = &batch->tracks.items[time->track];
        struct thread_time_row row = {time->start,
                                      time->duration,
                                      time->running,
                                      time->runnable,
                                      time->blocked,
                                      track->process,
                                      track->id,
                                      columns->rank,
                                      tg_window_at(columns->trace, columns->rank, time->start),
                                      tg_columns_string(columns, batch, track->name)};
        written = tg_columns_write_row(columns, &row, sizeof row);
    }
    return written;
}

static bool write_readings(void *context, const struct tg_batch *batch)
{
    struct tg_columns *columns = context;
    bool written = true;
    for (size_t i = 0; written && i < batch->readings.count; i++) {
        const struct tg_reading *reading = &batch->readings.items[i];
        struct reading_row row = {reading->start, reading->duration,
                                  reading->value, reading->process,
                                  columns->rank,  tg_window_at(columns->trace, columns->rank, reading->start),
                                  reading->unit,  tg_columns_string(columns, batch, reading->name)};
        row.detail = tg_columns_string(columns, batch, reading->detail);
        written = tg_columns_write_row(columns, &row, sizeof row);
    }
    return written;
}

static bool write_rank(struct tg_columns *columns, const struct tg_selection *selection, const char *table)
{
    const struct tg_trace *trace = columns->trace;
    if (strcmp(table, "samples") == 0)
        return tg_for_each_sampled_batch(trace, selection, columns->rank, write_samples, columns);
    if (strcmp(table, "thread_times") == 0)
        return tg_for_each_sampled_batch(trace, selection, columns->rank, write_thread_times, columns);
    if (strcmp(table, "readings") == 0)
        return tg_for_each_sampled_batch(trace, selection, columns->rank, write_readings, columns);
    return tg_for_each_event(trace, selection, columns->rank, write_event, columns);
}

static bool write_table(struct tg_columns *columns, const struct tg_selection *selection, const char *table)
{
    if (strcmp(table, "step_summaries") == 0)
        return tg_write_summary_table(columns, selection, TG_SUMMARY_LENGTH);
    if (strcmp(table, "phase_times") == 0)
        return tg_write_summary_table(columns, selection, TG_SUMMARY_WORK);
    if (strcmp(table, "communication_times") == 0)
        return tg_write_summary_table(columns, selection, TG_SUMMARY_COMMUNICATION);
    bool written = true;
    for (int rank = 0; written && rank < columns->trace->world_size; rank++)
        written = !tg_selects_rank(columns->trace, selection, rank) ||
                  (tg_columns_begin_rank(columns, rank) && write_rank(columns, selection, table));
    return written;
}

static bool read_list(const char *what, const char *text, const char **list)
{
    *list = *text ? text : NULL;
    return !*text || tg_list_is_valid(text) || tg_fail("%s: '%s' is not a list such as 0,4-7", what, text);
}

static bool read_arguments(char **argv, struct tg_selection *selection, struct tg_columns *columns)
{
    columns->wants_args = strcmp(argv[7], "args") == 0;
    columns->wants_stacks = strcmp(argv[8], "stacks") == 0;
    return read_list("ranks", argv[2], &selection->ranks) &&
           read_list("windows", argv[3], &selection->windows) &&
           (!*argv[4] || tg_parse_interval(argv[4], 2 * TG_STEP_LIMIT, &selection->steps) ||
            tg_fail("steps: '%s' is not A:B with A less than B", argv[4])) &&
           (!*argv[5] ||
            tg_type_time_interval.parse(argv[5], (struct tg_option_field){&selection->elapsed}) ||
            tg_fail("time: '%s' is not %s", argv[5], tg_type_time_interval.expected)) &&
           tg_parse_number(argv[6], INT64_MAX, &columns->kinds);
}

int main(int argc, char **argv)
{
    static struct tg_columns columns;
    struct tg_selection selection = {0};
    if (argc != 10)
        tg_log("%s is started by the Python package, not by hand", argv[0]);
    if (argc != 10 || !read_arguments(argv, &selection, &columns))
        return TG_BAD_USAGE;
    struct tg_trace *trace = tg_trace_open(argv[1]);
    if (!trace)
        return TG_FAILED;
    tg_names_add(&columns.strings, "");
    columns.trace = trace;
    bool written = write_table(&columns, &selection, argv[9]);
    tg_trace_close(trace);
    return written && tg_columns_finish(&columns) ? TG_OK : TG_FAILED;
}
