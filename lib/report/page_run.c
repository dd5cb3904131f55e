#include "report/page_run.h"

#include <math.h>

#include "analysis/activity.h"
#include "analysis/folding.h"
#include "report/page_string.h"

enum {
    MAX_COLUMNS = 240,
    MAX_ROWS = 32,
    MAX_NAMES = 61, /* Later names count as others. */
    SHOWN_NAMES = 7,
    /* A time is that of a name, or one of these. */
    OTHER_NAMES = MAX_NAMES,
    COMMUNICATION,
    TRACER,
    TIME_COUNT,
};

/* The sums of some summaries. */
struct bar {
    double times[TIME_COUNT], work;
    int64_t count;
    int rank;
};

struct column {
    struct bar all, own; /* The latter is that of the rank that is being read. */
    int64_t longest;
    struct tg_interval numbers, times;
};

struct tg_run_chart {
    struct tg_summary_series series;
    int64_t each; /* numbers in a column */
    size_t column_count, row_count;
    struct column columns[MAX_COLUMNS];
    struct row {
        int first, last;
        struct bar bars[MAX_COLUMNS];
    } rows[MAX_ROWS];
    struct tg_names names;
    TG_ARRAY(uint32_t) of_string; /* by a string of the present batch: its index in `times` plus one, or 0 */
    TG_ARRAY(uint32_t) shown;     /* These indices in `times` are the phases. The other names are added up. */
};

static uint32_t index_of_name(struct tg_run_chart *chart, const char *name)
{
    bool has_room = chart->names.offsets.count < MAX_NAMES || tg_names_has(&chart->names, name);
    return has_room ? tg_names_add(&chart->names, name) : OTHER_NAMES;
}

static uint32_t index_of_string(struct tg_run_chart *chart, const struct tg_batch *batch, uint32_t string)
{
    while (chart->of_string.count <= string)
        TG_APPEND(chart->of_string, 0);
    const char *name = tg_batch_string(batch, string);
    if (chart->of_string.items[string] == 0)
        chart->of_string.items[string] = 1 + index_of_name(chart, *name ? name : TG_UNANNOTATED_NAME);
    return chart->of_string.items[string] - 1;
}

static void widen(struct tg_interval *known, bool is_first, int64_t first, int64_t end)
{
    *known = is_first ? (struct tg_interval){first, end}
                      : (struct tg_interval){TG_MIN(known->first, first), TG_MAX(known->end, end)};
}

static bool add_summary(void *context, const struct tg_step_summary *summary)
{
    struct tg_run_chart *chart = context;
    struct column *column = &chart->columns[(summary->number - chart->series.numbers.first) / chart->each];
    bool is_first = column->all.count + column->own.count == 0;
    widen(&column->numbers, is_first, summary->number, summary->number + 1);
    widen(&column->times, is_first, summary->start, summary->start + summary->length);
    column->longest = TG_MAX(column->longest, summary->length);
    column->own.count++;
    chart->of_string.count = summary->opens_batch ? 0 : chart->of_string.count;
    for (const struct tg_summary_row *row = summary->rows; row < summary->end; row++) {
        if (row->kind == TG_SUMMARY_WORK) {
            column->own.times[index_of_string(chart, summary->batch, row->name)] += (double)row->value;
            column->own.work += (double)row->value;
        } else if (row->kind == TG_SUMMARY_COMMUNICATION || row->kind == TG_SUMMARY_TRACER) {
            column->own.times[row->kind == TG_SUMMARY_TRACER ? TRACER : COMMUNICATION] += (double)row->value;
        }
    }
    return true;
}

static void finish_rank(struct tg_run_chart *chart, struct row *row, int rank)
{
    row->last = rank;
    for (size_t index = 0; index < chart->column_count; index++) {
        struct bar *own = &chart->columns[index].own, *all = &chart->columns[index].all,
                   *busiest = &row->bars[index];
        if (own->count == 0)
            continue;
        own->rank = rank;
        if (busiest->count == 0 || own->work / (double)own->count > busiest->work / (double)busiest->count)
            *busiest = *own;
        for (size_t i = 0; i < TIME_COUNT; i++)
            all->times[i] += own->times[i];
        all->count += own->count;
        *own = (struct bar){0};
    }
}

static int longest_first(const void *left, const void *right, void *totals)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    const double *of = totals;
    return of[a] != of[b] ? TG_COMPARE(of[b], of[a]) : TG_COMPARE(a, b);
}

static void choose_phases(struct tg_run_chart *chart)
{
    double totals[TIME_COUNT] = {0};
    for (size_t column = 0; column < chart->column_count; column++)
        for (size_t i = 0; i < TIME_COUNT; i++)
            totals[i] += chart->columns[column].all.times[i];
    for (uint32_t name = 0; name < chart->names.offsets.count; name++)
        TG_APPEND(chart->shown, name);
    if (chart->shown.count > 1)
        qsort_r(chart->shown.items, chart->shown.count, sizeof *chart->shown.items, longest_first, totals);
    if (chart->shown.count > SHOWN_NAMES) {
        chart->shown.count = SHOWN_NAMES;
        TG_APPEND(chart->shown, OTHER_NAMES);
    }
    for (uint32_t index = COMMUNICATION; index < TIME_COUNT; index++)
        if (totals[index] > 0)
            TG_APPEND(chart->shown, index);
}

struct tg_run_chart *tg_read_run_chart(const struct tg_trace *trace, const struct tg_selection *selection)
{
    struct tg_run_chart *chart = tg_allocate(1, sizeof *chart);
    bool read = tg_open_summaries(&chart->series, trace, selection);
    int64_t numbers = chart->series.numbers.end - chart->series.numbers.first;
    if (!read || numbers == 0) {
        tg_run_chart_free(chart);
        return NULL;
    }
    chart->each = (numbers - 1) / MAX_COLUMNS + 1;
    chart->column_count = (size_t)((numbers - 1) / chart->each + 1);
    int selected = 0, seen = 0;
    for (int rank = 0; rank < trace->world_size; rank++)
        selected += tg_selects_rank(trace, selection, rank) ? 1 : 0;
    for (int rank = 0; read && rank < trace->world_size; rank++) {
        if (!tg_selects_rank(trace, selection, rank))
            continue;
        if (seen++ % ((selected - 1) / MAX_ROWS + 1) == 0)
            chart->rows[chart->row_count++].first = rank;
        read = tg_read_summaries(&chart->series, rank, &(struct tg_summary_place){0}, add_summary, chart);
        finish_rank(chart, &chart->rows[chart->row_count - 1], rank);
    }
    if (!read) {
        tg_run_chart_free(chart);
        return NULL;
    }
    while (chart->column_count > 1 && chart->columns[chart->column_count - 1].all.count == 0)
        chart->column_count--;
    choose_phases(chart);
    return chart;
}

static void write_bar(struct tg_json *json, const struct tg_run_chart *chart, const struct bar *bar)
{
    if (bar->count == 0) {
        tg_json_text_or_null(json, NULL, NULL);
        return;
    }
    double others = 0;
    for (size_t i = 0; i <= OTHER_NAMES; i++)
        others += bar->times[i];
    tg_json_open(json, NULL, '[');
    for (size_t i = 0; i < chart->shown.count; i++) {
        double time =
            chart->shown.items[i] == OTHER_NAMES ? fmax(others, 0) : bar->times[chart->shown.items[i]];
        others -= time;
        tg_json_integer(json, NULL, llround(time / (double)bar->count));
    }
    tg_json_close(json, ']');
}

static void write_phases(struct tg_json *json, const struct tg_run_chart *chart)
{
    static const char *const rest[][2] = {
        {TG_OTHER_NAMES, "unclear"}, {"(communication and waiting)", "waiting"}, {"(the tracer)", "tracer"}};
    tg_json_open(json, "phases", '[');
    for (size_t i = 0; i < chart->shown.count; i++) {
        uint32_t index = chart->shown.items[i];
        tg_json_open(json, NULL, '[');
        tg_write_page_string(json, NULL,
                             index < OTHER_NAMES ? tg_names_get(&chart->names, index)
                                                 : rest[index - OTHER_NAMES][0]);
        tg_json_text(json, NULL, index < OTHER_NAMES ? "host" : rest[index - OTHER_NAMES][1]);
        tg_json_close(json, ']');
    }
    tg_json_close(json, ']');
}

static void write_columns(struct tg_json *json, const struct tg_run_chart *chart)
{
    tg_json_open(json, "columns", '[');
    for (const struct column *column = chart->columns; column < chart->columns + chart->column_count;
         column++) {
        if (column->all.count == 0) {
            tg_json_text_or_null(json, NULL, NULL);
            continue;
        }
        tg_json_open(json, NULL, '[');
        tg_json_integer(json, NULL, column->numbers.first);
        tg_json_integer(json, NULL, column->numbers.end - 1);
        tg_json_integer(json, NULL, column->longest);
        tg_json_close(json, ']');
    }
    tg_json_close(json, ']');
    tg_json_open(json, "mean", '[');
    for (size_t column = 0; column < chart->column_count; column++)
        write_bar(json, chart, &chart->columns[column].all);
    tg_json_close(json, ']');
}

static void write_row(struct tg_json *json, const struct tg_run_chart *chart, const struct row *row)
{
    tg_json_new_line(json);
    tg_json_open(json, NULL, '{');
    tg_json_integer(json, "first", row->first);
    tg_json_integer(json, "last", row->last);
    tg_json_open(json, "ranks", '[');
    for (size_t column = 0; column < chart->column_count; column++)
        tg_json_optional(json, NULL, row->bars[column].count > 0 ? row->bars[column].rank : TG_NONE);
    tg_json_close(json, ']');
    tg_json_open(json, "times", '[');
    for (size_t column = 0; column < chart->column_count; column++)
        write_bar(json, chart, &row->bars[column]);
    tg_json_close(json, ']');
    tg_json_close(json, '}');
}

/* Returns the column of a step or, if that is TG_NONE, of a time. What follows the last summary, as a hang
 * does, is in the last column. Returns TG_NONE for what is not selected. */
static int64_t column_at(const struct tg_run_chart *chart, int64_t step, int64_t time)
{
    const struct tg_summary_series *series = &chart->series;
    struct tg_interval steps = series->selection.steps,
                       times = tg_selected_time(series->trace, &series->selection);
    bool is_by_step = series->are_steps && step != TG_NONE;
    int64_t found = TG_NONE, value = is_by_step ? step : time;
    for (size_t i = 0; i < chart->column_count; i++) {
        const struct column *column = &chart->columns[i];
        struct tg_interval own = is_by_step ? column->numbers : column->times;
        if (column->all.count == 0 || value < own.first)
            continue;
        bool is_beyond = i + 1 == chart->column_count && value >= own.end;
        found = is_beyond && (steps.end != 0 || times.end < series->trace->end) ? TG_NONE : (int64_t)i;
    }
    return found;
}

static void write_alerts(struct tg_json *json, const struct tg_run_chart *chart,
                         const struct tg_alert_list *alerts)
{
    tg_json_open(json, "alerts", '[');
    for (size_t i = alerts->count - TG_MIN(alerts->count, TG_PAGE_ALERTS); i < alerts->count; i++) {
        int64_t column = column_at(chart, alerts->items[i].step, alerts->items[i].time);
        if (column == TG_NONE)
            continue;
        char *text = tg_say_alert(chart->series.trace, &alerts->items[i]);
        tg_json_open(json, NULL, '[');
        tg_json_integer(json, NULL, column);
        tg_write_page_string(json, NULL, alerts->items[i].kind);
        tg_write_page_string(json, NULL, text);
        tg_json_close(json, ']');
        free(text);
    }
    tg_json_close(json, ']');
}

static void write_windows(struct tg_json *json, const struct tg_run_chart *chart)
{
    const struct tg_trace *trace = chart->series.trace;
    tg_json_open(json, "windows", '[');
    for (size_t i = trace->window_count - TG_MIN(trace->window_count, TG_PAGE_ALERTS);
         i < trace->window_count; i++) {
        const struct tg_trace_window *window = &trace->windows[i];
        int64_t first = column_at(chart, window->first_step, window->times.first),
                last = column_at(chart, window->last_step, window->times.end - 1);
        if (window->events == 0 || (first == TG_NONE && last == TG_NONE))
            continue;
        tg_json_open(json, NULL, '[');
        tg_json_integer(json, NULL, TG_MAX(first, 0));
        tg_json_integer(json, NULL, last == TG_NONE ? (int64_t)chart->column_count - 1 : last);
        tg_json_integer(json, NULL, (int64_t)i);
        tg_json_close(json, ']');
    }
    tg_json_close(json, ']');
}

void tg_write_run_chart(struct tg_json *json, const struct tg_run_chart *chart,
                        const struct tg_alert_list *alerts)
{
    tg_json_open(json, "run", '{');
    tg_json_text(json, "unit", chart->series.are_steps ? "step" : "interval");
    tg_json_integer(json, "interval", TG_TIMED_SUMMARY_LENGTH);
    write_phases(json, chart);
    write_columns(json, chart);
    tg_json_open(json, "rows", '[');
    for (size_t row = 0; row < chart->row_count; row++)
        write_row(json, chart, &chart->rows[row]);
    tg_json_close(json, ']');
    write_alerts(json, chart, alerts);
    write_windows(json, chart);
    tg_json_close(json, '}');
}

void tg_run_chart_free(struct tg_run_chart *chart)
{
    if (!chart)
        return;
    tg_summary_series_free(&chart->series);
    tg_names_free(&chart->names);
    free(chart->of_string.items);
    free(chart->shown.items);
    free(chart);
}
