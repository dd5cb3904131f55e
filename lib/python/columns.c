/* Writes a trace's events to standard output for tracegather/_reading.py. It is a program of its own because
 * the Python process may already have loaded another HDF5 library. The output is:
 *
 *   struct event_row... | struct arg_row... | strings, each ending in a zero byte | the two counts of rows
 *
 * The counts come last so that events can be written as they are read. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "core/log.h"
#include "core/option_types.h"
#include "core/schedule.h"
#include "store/cursor.h"

struct event_row {
    int64_t start, duration, step, correlation, process, thread, bytes;
    double value;
    int32_t rank, window, device;
    uint32_t name, track, operation;
    uint32_t kind, flags;
};

struct arg_row {
    int64_t event, value;
    uint32_t key, type;
};

struct columns {
    int rank;
    int64_t kinds; /* a bit for each kind of event that is wanted */
    bool wants_args;
    int64_t event_count;
    TG_ARRAY(struct arg_row) args;
    struct tg_names strings;
};

static uint32_t add_string(struct columns *columns, const struct tg_item *item, int64_t id)
{
    return tg_names_add(&columns->strings, tg_batch_string(item->batch, id));
}

static void add_args(struct columns *columns, const struct tg_item *item)
{
    for (uint32_t i = 0; i < item->event->arg_count; i++) {
        const struct tg_arg *arg = &item->batch->args.items[item->event->first_arg + i];
        struct arg_row row = {columns->event_count, arg->value, add_string(columns, item, arg->key),
                              arg->type};
        if (tg_arg_is_string(arg->type))
            row.value = add_string(columns, item, arg->value);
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
    struct columns *columns = context;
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
        .track = add_string(columns, item, item->track->name),
        .kind = event->kind,
        .flags = event->flags,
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
    columns->event_count++;
    return fwrite(&row, sizeof row, 1, stdout) == 1;
}

static bool write_rest(const struct columns *columns)
{
    int64_t sizes[] = {columns->event_count, (int64_t)columns->args.count};
    if (columns->args.count > 0)
        fwrite(columns->args.items, sizeof *columns->args.items, columns->args.count, stdout);
    fwrite(columns->strings.text.items, 1, columns->strings.text.count, stdout);
    fwrite(sizes, sizeof sizes, 1, stdout);
    return fflush(stdout) == 0 && !ferror(stdout);
}

static bool read_list(const char *what, const char *text, const char **list)
{
    *list = *text ? text : NULL;
    return !*text || tg_list_is_valid(text) || tg_fail("%s: '%s' is not a list such as 0,4-7", what, text);
}

static bool read_arguments(char **argv, struct tg_selection *selection, struct columns *columns)
{
    columns->wants_args = strcmp(argv[7], "args") == 0;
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
    static struct columns columns;
    struct tg_selection selection = {0};
    if (argc != 8)
        tg_log("%s is started by the Python package, not by hand", argv[0]);
    if (argc != 8 || !read_arguments(argv, &selection, &columns))
        return TG_BAD_USAGE;
    struct tg_trace *trace = tg_trace_open(argv[1]);
    if (!trace)
        return TG_FAILED;
    tg_names_add(&columns.strings, "");
    bool written = true;
    for (; written && columns.rank < trace->world_size; columns.rank++)
        written = tg_for_each_event(trace, &selection, columns.rank, write_event, &columns);
    tg_trace_close(trace);
    return written && write_rest(&columns) ? TG_OK : TG_FAILED;
}
