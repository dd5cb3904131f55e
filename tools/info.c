#include <inttypes.h>
#include <stdio.h>

#include "agent/recovery/completeness.h"
#include "command.h"
#include "core/log.h"
#include "export/output/json.h"
#include "export/output/json_check.h"
#include "report/alert_list.h"
#include "report/gpus.h"
#include "store/alerts.h"
#include "store/load.h"

static const struct tg_syntax syntax = {
    .introduction = "usage: tracegather info TRACE [--json]\n"
                    "\n"
                    "Shows a trace's ranks, windows, clocks, alerts and losses, from its index alone. ",
    .options = {TG_JSON_OPTION},
    .examples = "For example:\n"
                "\n"
                "  tracegather info trace.h5\n",
};

/* A list of more than MAX_LINES is shortened. --json has all of it. */
enum {
    MAX_LINES = 12,
    FEW_LINES = 3,
};

/* What the ranks' step summaries cover together. */
struct summarised {
    bool exists;
    int64_t steps, first_step, last_step; /* The numbers are TG_NONE if all summaries are timed. */
};

static struct summarised find_summarised(const struct tg_trace *trace)
{
    struct summarised found = {.first_step = TG_NONE, .last_step = TG_NONE};
    TG_ARRAY(struct tg_interval) batches = {0};
    for (const struct tg_trace_rank *rank = trace->ranks; rank < trace->ranks + trace->world_size; rank++) {
        for (size_t i = 0; i < rank->batch_count; i++) {
            const struct tg_batch_row *row = &rank->batches[i];
            if (row->count[TG_SUMMARIES] == 0)
                continue;
            found.exists = true;
            if (row->first_step >= 0 && row->first_step <= row->last_step && row->last_step < INT64_MAX)
                TG_APPEND(batches, (struct tg_interval){row->first_step, row->last_step + 1});
        }
    }
    TG_SORT(batches, tg_compare_intervals);
    for (size_t i = 0; i < batches.count; i++) {
        struct tg_interval steps = batches.items[i];
        found.steps += TG_MAX(steps.end - TG_MAX(steps.first, found.last_step + 1), 0);
        found.first_step = batches.items[0].first;
        found.last_step = TG_MAX(found.last_step, steps.end - 1);
    }
    free(batches.items);
    return found;
}

/* Whether the text is one JSON object. A damaged trace may hold anything in an alert's place. */
static bool is_alert(const char *text)
{
    return text[0] == '{' && tg_is_one_json_value(text);
}

static void write_settings(struct tg_json *json, const char *settings)
{
    struct tg_bytes copy = {0};
    tg_bytes_append(&copy, settings, strlen(settings) + 1);
    tg_json_open(json, "settings", '{');
    char *rest = copy.items;
    for (char *value; (value = strsep(&rest, "\n"));) {
        const char *name = strsep(&value, "=");
        if (value)
            tg_json_text(json, name, value);
    }
    tg_json_close(json, '}');
    free(copy.items);
}

static void begin_list(struct tg_json *json, const char *key)
{
    tg_json_new_line(json);
    tg_json_open(json, key, '[');
}

static void begin_row(struct tg_json *json, int rank)
{
    tg_json_open(json, NULL, '{');
    tg_json_integer(json, "rank", rank);
}

static void write_clock(struct tg_json *json, const struct tg_trace_rank *rank)
{
    tg_json_integer(json, "offset_ns", rank->clock_offset);
    tg_json_optional(json, "error_ns", rank->clock_error);
}

static void write_host(struct tg_json *json, const struct tg_trace_rank *rank)
{
    tg_json_text(json, "host", rank->note->host);
}

static void write_each_rank(struct tg_json *json, const struct tg_trace *trace, const char *key,
                            void (*write)(struct tg_json *json, const struct tg_trace_rank *rank))
{
    begin_list(json, key);
    for (int rank = 0; rank < trace->world_size; rank++) {
        if (!trace->ranks[rank].note)
            continue;
        begin_row(json, rank);
        write(json, &trace->ranks[rank]);
        tg_json_close(json, '}');
    }
    tg_json_close(json, ']');
}

static void write_ranks(struct tg_json *json, const struct tg_trace *trace)
{
    write_each_rank(json, trace, "clocks", write_clock);
    write_each_rank(json, trace, "hosts", write_host);
    begin_list(json, "devices");
    for (size_t i = 0; i < trace->device_count; i++) {
        begin_row(json, trace->devices[i].rank);
        tg_json_integer(json, "device", trace->devices[i].device);
        tg_json_text(json, "name", trace->devices[i].name);
        tg_json_text_or_null(json, "uuid", trace->devices[i].uuid[0] ? trace->devices[i].uuid : NULL);
        tg_json_text_or_null(json, "bus_id", trace->devices[i].bus_id[0] ? trace->devices[i].bus_id : NULL);
        tg_json_close(json, '}');
    }
    tg_json_close(json, ']');
    begin_list(json, "drops");
    for (size_t i = 0; i < trace->drop_count; i++) {
        begin_row(json, trace->drops[i].rank);
        tg_json_integer(json, "count", trace->drops[i].count);
        tg_json_text(json, "reason", trace->drops[i].reason);
        tg_json_close(json, '}');
    }
    tg_json_close(json, ']');
}

static void write_monitoring(struct tg_json *json, const struct tg_trace *trace)
{
    struct summarised summarised = find_summarised(trace);
    tg_json_new_line(json);
    if (tg_json_open_or_null(json, "summaries", summarised.exists)) {
        tg_json_integer(json, "steps", summarised.steps);
        tg_json_optional(json, "first_step", summarised.first_step);
        tg_json_optional(json, "last_step", summarised.last_step);
        tg_json_close(json, '}');
    }
    struct tg_stored_alerts alerts = tg_read_alerts(trace);
    begin_list(json, "alerts");
    for (size_t i = 0; i < alerts.count; i++) {
        if (is_alert(alerts.items[i]))
            tg_json_value(json, NULL, alerts.items[i]);
        else
            tg_log("%s: alert %zu is damaged, and is left out", trace->path, i);
    }
    tg_json_close(json, ']');
    tg_stored_alerts_free(&alerts);
}

static int print_json(const struct tg_trace *trace)
{
    struct tg_json document = {tg_output_open("-")}, *json = &document;
    if (!json->output)
        return TG_FAILED;
    tg_json_open(json, NULL, '{');
    tg_json_integer(json, "format_version", tg_format_version(&trace->header));
    tg_json_integer(json, "world_size", trace->world_size);
    struct tg_completeness completeness = tg_check_completeness(trace);
    tg_json_boolean(json, "complete", completeness.is_complete);
    tg_json_boolean(json, "mergeable", completeness.is_mergeable);
    tg_json_integer(json, "events", trace->events);
    tg_json_integer(json, "dropped", trace->dropped);
    tg_json_integer(json, "skipped", tg_trace_skipped(trace));
    tg_json_integer(json, "duration_ns", trace->end - trace->origin);
    tg_json_text(json, "command", trace->header.command);
    write_settings(json, trace->header.settings);
    begin_list(json, "ranks");
    for (int rank = 0; rank < trace->world_size; rank++)
        if (tg_trace_recorded(trace, rank))
            tg_json_integer(json, NULL, rank);
    tg_json_close(json, ']');
    begin_list(json, "windows");
    for (const struct tg_trace_window *window = trace->windows; window < trace->windows + trace->window_count;
         window++) {
        tg_json_open(json, NULL, '{');
        tg_json_optional(json, "first_step", window->first_step);
        tg_json_optional(json, "last_step", window->last_step);
        tg_json_integer(json, "events", window->events);
        tg_json_boolean(json, "complete", window->complete);
        tg_json_close(json, '}');
    }
    tg_json_close(json, ']');
    write_ranks(json, trace);
    write_monitoring(json, trace);
    tg_output_text(json->output, "}\n");
    return tg_output_close(json->output, true) ? TG_OK : TG_FAILED;
}

/* Prints each distinct name once, with its count if there are any. Frees the names. */
static void print_tally(const char *title, struct tg_names *names, const int64_t *counts, const char *unit)
{
    struct tg_bytes storage = {0};
    size_t shown = names->offsets.count <= MAX_LINES ? names->offsets.count : FEW_LINES;
    for (uint32_t i = 0; i < shown; i++) {
        printf("%-10s%s", i == 0 ? title : "", tg_text_for_terminal(tg_names_get(names, i), &storage));
        if (counts && counts[i] > 0)
            printf(" (%" PRId64 " %s%s)", counts[i], unit, counts[i] == 1 ? "" : "s");
        putchar('\n');
    }
    if (names->offsets.count > shown)
        printf("%-10sand %zu more\n", "", names->offsets.count - shown);
    free(storage.items);
    tg_names_free(names);
}

static void print_tallies(const struct tg_trace *trace)
{
    struct tg_names hosts = {0}, devices = {0}, reasons = {0};
    int64_t *ranks = tg_allocate((size_t)trace->world_size, sizeof *ranks);
    int64_t *lost = tg_allocate(trace->drop_count, sizeof *lost);
    for (int rank = 0; rank < trace->world_size; rank++)
        if (trace->ranks[rank].note && trace->ranks[rank].note->host[0])
            ranks[tg_names_add(&hosts, trace->ranks[rank].note->host)]++;
    for (size_t i = 0; i < trace->device_count; i++) {
        char *description = tg_describe_gpu(&trace->devices[i]);
        tg_names_add(&devices, description);
        free(description);
    }
    for (size_t i = 0; i < trace->drop_count; i++)
        lost[tg_names_add(&reasons, trace->drops[i].reason)] += trace->drops[i].count;
    print_tally("hosts", &hosts, ranks, "rank");
    print_tally("devices", &devices, NULL, NULL);
    print_tally("dropped", &reasons, lost, "event");
    free(ranks);
    free(lost);
}

static void print_ranks_and_clocks(const struct tg_trace *trace)
{
    TG_ARRAY(int) recorded = {0};
    int64_t offset = 0, error = 0;
    for (int rank = 0; rank < trace->world_size; rank++) {
        if (!tg_trace_recorded(trace, rank))
            continue;
        TG_APPEND(recorded, rank);
        offset = TG_MAX(offset, llabs(trace->ranks[rank].clock_offset));
        error = error == TG_NONE || trace->ranks[rank].clock_error == TG_NONE
                    ? TG_NONE
                    : TG_MAX(error, trace->ranks[rank].clock_error);
    }
    char list[80];
    printf("ranks     %s (of %d)\n",
           recorded.count ? tg_list_format(list, sizeof list, recorded.items, recorded.count) : "none",
           trace->world_size);
    free(recorded.items);
    if (error == 0)
        puts("clocks    one clock for all");
    else if (error == TG_NONE)
        puts(trace->imported
                 ? "clocks    not all bounded: too little communication was matched"
                 : "clocks    not all measured: those ranks are aligned by their hosts' time of day");
    else if (offset == 0)
        printf("clocks    as they were, which is to within %s of rank %d's\n", tg_duration(error).text,
               trace->root);
    else
        printf("clocks    up to %s from rank %d's, aligned to within %s\n", tg_duration(offset).text,
               trace->root, tg_duration(error).text);
}

/* A long list keeps its first lines and its last. This prints the "..." between them. */
static bool skip_line(size_t index, size_t count)
{
    if (index < MAX_LINES - 1 || index + 1 == count)
        return false;
    if (index == MAX_LINES - 1)
        puts("          ...");
    return true;
}

static void print_summarised(const struct tg_trace *trace, struct summarised summarised)
{
    if (!summarised.exists)
        puts("summaries none; they begin with a job's first step or communication");
    else if (summarised.steps == 0)
        printf("summaries no steps, so one for each %s of %s\n", tg_duration(TG_TIMED_SUMMARY_LENGTH).text,
               tg_duration(trace->end - trace->origin).text);
    else
        printf("summaries %" PRId64 " step%s (%" PRId64 "-%" PRId64 ") in %s\n", summarised.steps,
               summarised.steps == 1 ? "" : "s", summarised.first_step, summarised.last_step,
               tg_duration(trace->end - trace->origin).text);
}

static void print_alerts(const struct tg_trace *trace, bool is_monitored)
{
    struct tg_alert_list alerts = tg_list_alerts(trace);
    struct tg_bytes storage = {0};
    if (alerts.count > 0)
        printf("alerts    %zu\n", alerts.count);
    else if (is_monitored)
        puts("alerts    none");
    for (size_t i = 0; i < alerts.count; i++) {
        if (skip_line(i, alerts.count))
            continue;
        char *line = tg_say_alert(trace, &alerts.items[i]);
        printf("          %s\n", tg_text_for_terminal(line, &storage));
        free(line);
    }
    free(storage.items);
    tg_alert_list_free(&alerts);
}

static void print_windows(const struct tg_trace *trace, bool is_monitored)
{
    printf("events    %" PRId64, trace->events);
    /* A monitored trace's duration is that of the run, of which its windows are a small part. */
    if (!is_monitored)
        printf(" in %s,", tg_duration(trace->end - trace->origin).text);
    printf(" in %zu window%s\n", trace->window_count, trace->window_count == 1 ? "" : "s");
    for (size_t i = 0; i < trace->window_count; i++) {
        const struct tg_trace_window *window = &trace->windows[i];
        if (skip_line(i, trace->window_count))
            continue;
        printf("          window %zu: %" PRId64 " events", i, window->events);
        if (window->first_step != TG_NONE)
            printf(", steps %" PRId64 "-%" PRId64, window->first_step, window->last_step);
        puts(window->complete ? "" : ", incomplete");
    }
}

static int print_text(const struct tg_trace *trace)
{
    struct tg_bytes storage = {0};
    printf("trace     %s, format version %d\n", tg_text_for_terminal(trace->path, &storage),
           tg_format_version(&trace->header));
    struct tg_completeness completeness = tg_check_completeness(trace);
    printf("state     %s%s\n", completeness.is_complete ? "complete" : "incomplete: ",
           completeness.is_complete ? "" : tg_why_incomplete(trace, completeness));
    printf("command   %s\n", tg_text_for_terminal(trace->header.command, &storage));
    free(storage.items);
    print_ranks_and_clocks(trace);
    struct summarised summarised = find_summarised(trace);
    bool is_monitored = summarised.exists || strstr(trace->header.settings, "\ncapture=monitor\n");
    if (is_monitored)
        print_summarised(trace, summarised);
    print_windows(trace, is_monitored);
    print_alerts(trace, is_monitored);
    print_tallies(trace);
    return tg_finish_output();
}

/* Only a trace of a later revision can hold unknown kinds, and only loading its batches counts them. */
static bool count_unknown_kinds(const struct tg_trace *trace)
{
    struct tg_batch batch = {0};
    bool loaded = true;
    for (int rank = 0; trace->header.revision > TG_REVISION && rank < trace->world_size; rank++)
        for (size_t i = 0; loaded && i < trace->ranks[rank].batch_count; i++)
            loaded = tg_trace_load(trace, &trace->ranks[rank].batches[i], NULL, &batch);
    tg_batch_free(&batch);
    return loaded;
}

int tg_command_info(int argc, char **argv)
{
    struct tg_arguments arguments = tg_read_arguments(argc, argv, &syntax);
    struct tg_trace *trace = tg_trace_open(arguments.trace);
    if (!trace)
        return TG_FAILED;
    int status = TG_FAILED;
    if (count_unknown_kinds(trace))
        status = arguments.json ? print_json(trace) : print_text(trace);
    tg_trace_close(trace);
    return status;
}
