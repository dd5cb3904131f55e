#include "store/summaries.h"

bool tg_has_summaries(const struct tg_trace *trace)
{
    for (const struct tg_trace_rank *rank = trace->ranks; rank < trace->ranks + trace->world_size; rank++)
        for (size_t i = 0; i < rank->batch_count; i++)
            if (rank->batches[i].count[TG_SUMMARIES] > 0)
                return true;
    return false;
}

/* Returns the number of the timed summary that starts nearest to this time. */
static int64_t number_from(const struct tg_trace *trace, int64_t start)
{
    const struct tg_rank_note *root = trace->ranks[trace->root].note;
    int64_t to_wall = root ? root->to_wall : 0;
    return tg_timed_summary_number(start + to_wall) - tg_timed_summary_number(trace->origin + to_wall);
}

static struct tg_interval common(struct tg_interval a, struct tg_interval b)
{
    return (struct tg_interval){TG_MAX(a.first, b.first), TG_MIN(a.end, b.end)};
}

static bool is_empty(struct tg_interval interval)
{
    return interval.first >= interval.end;
}

static struct tg_interval selected_steps(const struct tg_summary_series *series)
{
    return series->selection.steps.end ? series->selection.steps : (struct tg_interval){0, INT64_MAX};
}

/* Returns bounds on the numbers of the batch's selected summaries. */
static struct tg_interval numbers_in(const struct tg_summary_series *series, const struct tg_batch_row *row)
{
    const struct tg_trace *trace = series->trace;
    if (row->count[TG_SUMMARIES] == 0)
        return (struct tg_interval){0};
    struct tg_interval time =
        common(tg_selected_time(trace, &series->selection),
               (struct tg_interval){tg_trace_align(trace, row->rank, row->first_start + row->shift),
                                    tg_trace_align(trace, row->rank, row->last_end + row->shift)});
    if (is_empty(time))
        return (struct tg_interval){0};
    if (series->are_steps)
        return common(selected_steps(series),
                      (struct tg_interval){row->first_step, TG_MIN(row->last_step, INT64_MAX / 4) + 1});
    return (struct tg_interval){TG_MAX(number_from(trace, time.first) - 1, 0),
                                number_from(trace, time.end) + 1};
}

/* Fills in the summary that begins at this row, and returns whether it is selected. */
static bool take(const struct tg_summary_series *series, size_t index, struct tg_step_summary *summary)
{
    const struct tg_batch *batch = &series->batch;
    const struct tg_summary_row *first = &batch->summaries.items[index], *end = first + 1;
    while (end <= &TG_LAST(batch->summaries) && end->kind != TG_SUMMARY_LENGTH)
        end++;
    *summary = (struct tg_step_summary){batch, first->step, first->start, first->value, first + 1, end};
    if (first->kind != TG_SUMMARY_LENGTH || series->are_steps != (first->step != TG_NONE))
        return false;
    if (!series->are_steps)
        summary->number = number_from(series->trace, first->start);
    struct tg_interval time = {first->start, first->start + first->value};
    return !is_empty(common(tg_selected_time(series->trace, &series->selection), time)) &&
           summary->number >= series->numbers.first && summary->number < series->numbers.end;
}

bool tg_read_summaries(struct tg_summary_series *series, int rank, struct tg_summary_place *place,
                       bool (*visit)(void *context, const struct tg_step_summary *summary), void *context)
{
    const struct tg_trace_rank *own = &series->trace->ranks[rank];
    size_t count = tg_selects_rank(series->trace, &series->selection, rank) ? own->batch_count : 0;
    for (; place->batch < count; *place = (struct tg_summary_place){place->batch + 1}) {
        if (is_empty(numbers_in(series, &own->batches[place->batch])))
            continue;
        if (!tg_trace_load(series->trace, &own->batches[place->batch], NULL, &series->batch))
            return false;
        for (struct tg_step_summary summary; place->row < series->batch.summaries.count;
             place->row = (size_t)(summary.end - series->batch.summaries.items)) {
            if (!take(series, place->row, &summary))
                continue;
            summary.opens_batch = !place->is_within;
            if (!visit(context, &summary))
                return true;
            place->is_within = true;
        }
    }
    return true;
}

static bool stop_at_first(void *found, const struct tg_step_summary *summary)
{
    (void)summary;
    *(bool *)found = true;
    return false;
}

bool tg_rank_has_summaries(struct tg_summary_series *series, int rank, bool *found)
{
    *found = false;
    return tg_read_summaries(series, rank, &(struct tg_summary_place){0}, stop_at_first, found);
}

/* The index gives the bounds, but only a batch itself tells whether it has a selected summary. */
static bool find_numbers(struct tg_summary_series *series)
{
    const struct tg_trace *trace = series->trace;
    series->numbers = (struct tg_interval){INT64_MAX, INT64_MIN};
    series->rows = 0;
    for (int rank = 0; rank < trace->world_size; rank++) {
        size_t count = tg_selects_rank(trace, &series->selection, rank) ? trace->ranks[rank].batch_count : 0;
        for (size_t i = 0; i < count; i++) {
            struct tg_interval numbers = numbers_in(series, &trace->ranks[rank].batches[i]);
            if (is_empty(numbers))
                continue;
            series->numbers = (struct tg_interval){TG_MIN(series->numbers.first, numbers.first),
                                                   TG_MAX(series->numbers.end, numbers.end)};
            series->rows += trace->ranks[rank].batches[i].count[TG_SUMMARIES];
        }
    }
    bool read = true, found = false;
    for (int rank = 0; read && !found && rank < trace->world_size; rank++)
        read = tg_rank_has_summaries(series, rank, &found);
    if (!found)
        series->numbers = (struct tg_interval){0};
    return read;
}

bool tg_open_summaries(struct tg_summary_series *series, const struct tg_trace *trace,
                       const struct tg_selection *selection)
{
    *series = (struct tg_summary_series){trace, *selection, true};
    if (!find_numbers(series))
        return false;
    series->are_steps = !is_empty(series->numbers) || selection->steps.end != 0;
    return series->are_steps || find_numbers(series);
}

void tg_summary_series_free(struct tg_summary_series *series)
{
    tg_batch_free(&series->batch);
}
