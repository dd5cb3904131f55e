#include "analysis/verdict/summed/gather.h"

#include <math.h>
#include <string.h>

#include "analysis/known_names.h"
#include "analysis/verdict/summed/partners.h"
#include "work/progress.h"

enum {
    MAX_PERIODS = 20000, /* more would take long to compare, and show little more */
    MIN_PERIODS = 12,
    /* A cell takes this much memory until the verdict is made, and this much more for each summary row. */
    BYTES_PER_CELL = 500,
    BYTES_PER_ROW = 32,
    MAX_ROWS = 64, /* of a summary, for that estimate */
    /* The steps that are read at once take this share of the memory, and have this many cells at most. */
    SLICE_SHARE = 4,
    MAX_SLICE_CELLS = 1 << 19,
    MAX_NAMES = 4096,
};

/* One rank in one step. */
struct step {
    struct tg_summed_cell sums;
    int64_t start, length, work, communication;
    bool is_present;
};

struct step_row {
    int64_t time;
    uint32_t activity, step; /* `step` is an index in the slice */
};

/* One component in one step. */
struct meeting {
    int present, last; /* `last` communicates least */
    int64_t communication, busy;
};

struct gatherer {
    struct tg_activity_table *table;
    struct tg_summary_series *series;
    struct rank_reader {
        struct tg_summary_place place;
        int64_t last; /* the number of its latest summary */
        int size;     /* of its component, if it is that one's lowest rank */
    } * ranks;
    TG_ARRAY(size_t) last_rows; /* by usage: the index of its latest row in the table, plus one */

    /* A slice is the steps that are in memory. They are ordered as cells are. */
    struct tg_interval slice;
    int64_t next; /* the lowest number after the slice */
    struct step *steps;
    uint32_t *periods; /* by step of the slice */
    TG_ARRAY(struct step_row) rows;
    struct meeting *meetings; /* by a component's lowest rank */

    /* These describe the rank and the batch that are being read. */
    int rank;
    TG_ARRAY(uint32_t) activities; /* by string: its activity plus one, or 0 */
};

static uint32_t activity_of(struct gatherer *gatherer, const struct tg_batch *batch, uint32_t string)
{
    while (gatherer->activities.count <= string)
        TG_APPEND(gatherer->activities, 0);
    uint32_t *known = &gatherer->activities.items[string];
    if (*known == 0) {
        struct tg_names *names = &gatherer->table->names;
        const char *name = tg_batch_string(batch, string);
        bool has_room = names->offsets.count < MAX_NAMES || tg_names_has(names, name);
        *known = 1 + (*name ? tg_activity(tg_names_add(names, has_room ? name : TG_OTHER_NAMES), TG_HOST_WORK)
                            : TG_NO_ANNOTATION);
    }
    return *known - 1;
}

static void read_row(struct gatherer *gatherer, const struct tg_batch *batch,
                     const struct tg_summary_row *row, struct step *step)
{
    struct tg_sums *sums = gatherer->table->sums;
    struct step_row added = {row->value, TG_TRACER_WORK, (uint32_t)(step - gatherer->steps)};
    switch (row->kind) {
    case TG_SUMMARY_WORK:
        added.activity = activity_of(gatherer, batch, row->name);
        TG_APPEND(gatherer->rows, added);
        step->work += row->value;
        break;
    case TG_SUMMARY_TRACER:
        TG_APPEND(gatherer->rows, added);
        step->sums.tracer += row->value;
        break;
    case TG_SUMMARY_COMMUNICATION:
        step->communication += row->value;
        if (row->subject != TG_NONE &&
            batch->communicators.items[row->subject].library == TG_LIBRARY_PROCESS_GROUP)
            step->sums.asleep += row->value;
        break;
    case TG_SUMMARY_OPERATIONS:
        sums->operations[gatherer->rank] += row->value;
        break;
    case TG_SUMMARY_GPU_OPERATIONS:
        sums->gpu_operations += row->value;
        break;
    case TG_SUMMARY_RUNNING:
        step->sums.running += row->value;
        break;
    case TG_SUMMARY_RUNNABLE:
        step->sums.runnable += row->value;
        break;
    case TG_SUMMARY_BLOCKED:
        step->sums.blocked += row->value;
        break;
    case TG_SUMMARY_COLLECTING:
        step->sums.collecting += row->value;
        break;
    default:
        break;
    }
}

static bool read_summary(void *context, const struct tg_step_summary *summary)
{
    struct gatherer *gatherer = context;
    struct rank_reader *reader = &gatherer->ranks[gatherer->rank];
    if (summary->number >= gatherer->slice.end) {
        gatherer->next = TG_MIN(gatherer->next, summary->number);
        return false;
    }
    if (summary->opens_batch) {
        gatherer->activities.count = 0;
        tg_add_messages(gatherer->table, gatherer->rank, summary->batch);
    }
    /* A program that was restarted takes its steps again. */
    if (summary->number <= reader->last) {
        gatherer->table->sums->left_out++;
        return true;
    }
    reader->last = summary->number;
    struct step *step = &gatherer->steps[tg_cell(
        &gatherer->table->periods, (size_t)(summary->number - gatherer->slice.first), gatherer->rank)];
    *step = (struct step){.start = summary->start, .length = summary->length, .is_present = true};
    for (const struct tg_summary_row *row = summary->rows; row < summary->end; row++)
        read_row(gatherer, summary->batch, row, step);
    return true;
}

static void add_empty_period(struct tg_activity_table *table)
{
    TG_APPEND(table->periods.repeats, 0);
    for (int rank = 0; rank < table->periods.world_size; rank++) {
        TG_APPEND(table->cells, (struct tg_table_cell){0});
        TG_APPEND(table->sums->cells, (struct tg_summed_cell){0});
    }
}

/* Returns the period of a step that is kept. Those must come in order. */
static uint32_t enter_period(struct tg_activity_table *table, int64_t number)
{
    struct tg_periods *periods = &table->periods;
    int64_t group = table->sums->group;
    if (periods->numbers.count == 1 || TG_LAST(periods->numbers) / group != number / group) {
        tg_period_of_number(periods, number);
        add_empty_period(table);
    }
    TG_LAST(periods->repeats)++;
    return (uint32_t)periods->numbers.count - 1;
}

static void add_step(struct tg_activity_table *table, size_t index, const struct step *step)
{
    struct tg_table_cell *cell = &table->cells.items[index];
    cell->instant = cell->is_recorded ? cell->instant : step->start;
    cell->is_recorded = true;
    cell->length += step->length;
    cell->work[TG_HOST_WORK] += step->work;
    struct tg_summed_cell *sums = &table->sums->cells.items[index];
    sums->tracer += step->sums.tracer;
    sums->transfer += step->sums.transfer;
    sums->waited += step->sums.waited;
    sums->awaited += step->sums.awaited;
    sums->surplus += step->sums.surplus;
    sums->asleep += step->sums.asleep;
    sums->running += step->sums.running;
    sums->runnable += step->sums.runnable;
    sums->blocked += step->sums.blocked;
    sums->collecting += step->sums.collecting;
}

static void compare_step(struct gatherer *gatherer, size_t index)
{
    struct tg_activity_table *table = gatherer->table;
    int world_size = table->periods.world_size;
    struct step *steps = &gatherer->steps[tg_cell(&table->periods, index, 0)];
    memset(gatherer->meetings, 0, (size_t)world_size * sizeof *gatherer->meetings);
    for (int rank = 0; rank < world_size; rank++) {
        struct meeting *meeting = &gatherer->meetings[table->ranks[rank].component];
        if (!steps[rank].is_present)
            continue;
        if (meeting->present++ == 0 || steps[rank].communication < steps[meeting->last].communication)
            meeting->last = rank;
        meeting->communication += steps[rank].communication;
        meeting->busy += steps[rank].work + steps[rank].sums.tracer;
    }
    gatherer->periods[index] = 0;
    for (int rank = 0; rank < world_size; rank++) {
        const struct meeting *meeting = &gatherer->meetings[table->ranks[rank].component];
        struct step *step = &steps[rank];
        /* The rank that is missing may be the one that all wait for. */
        if (step->is_present && meeting->present < gatherer->ranks[table->ranks[rank].component].size) {
            table->sums->left_out++;
            step->is_present = false;
        }
        if (!step->is_present)
            continue;
        step->sums.transfer = steps[meeting->last].communication;
        step->sums.waited = step->communication - step->sums.transfer;
        if (rank == meeting->last)
            step->sums.awaited = meeting->communication - meeting->present * step->sums.transfer;
        step->sums.surplus = TG_MAX(meeting->present * (step->work + step->sums.tracer) - meeting->busy, 0);
        if (gatherer->periods[index] == 0)
            gatherer->periods[index] = enter_period(table, gatherer->slice.first + (int64_t)index);
        add_step(table, tg_cell(&table->periods, gatherer->periods[index], rank), step);
        table->sums->kept++;
    }
}

static void add_rows(struct gatherer *gatherer)
{
    struct tg_activity_table *table = gatherer->table;
    for (size_t i = 0; i < gatherer->rows.count; i++) {
        struct step_row row = gatherer->rows.items[i];
        if (!gatherer->steps[row.step].is_present)
            continue;
        int rank = tg_rank_of(&table->periods, row.step);
        uint32_t cell = (uint32_t)tg_cell(&table->periods,
                                          gatherer->periods[tg_period_of(&table->periods, row.step)], rank);
        struct tg_usage *usage = tg_table_usage(table, rank, row.activity);
        usage->exposed += row.time;
        if (gatherer->last_rows.count < table->usages.count) {
            TG_APPEND(gatherer->last_rows, 0);
            usage->effort.is_computing_phase =
                tg_names_computing_phase(tg_activity_name(&table->names, row.activity));
        }
        size_t *last = &gatherer->last_rows.items[usage - table->usages.items];
        if (*last == 0 || table->times.each.items[*last - 1].cell != cell)
            *last = TG_APPEND(table->times.each, (struct tg_row){0, row.activity, cell}) + 1;
        table->times.each.items[*last - 1].time += row.time;
    }
}

static bool add_slice(struct gatherer *gatherer, int64_t length)
{
    const struct tg_periods *periods = &gatherer->table->periods;
    gatherer->slice = (struct tg_interval){gatherer->next, gatherer->next + length};
    gatherer->next = INT64_MAX;
    gatherer->rows.count = 0;
    memset(gatherer->steps, 0, tg_cell(periods, (size_t)length, 0) * sizeof *gatherer->steps);
    for (gatherer->rank = 0; gatherer->rank < periods->world_size; gatherer->rank++) {
        gatherer->activities.count = 0;
        if (!tg_read_summaries(gatherer->series, gatherer->rank, &gatherer->ranks[gatherer->rank].place,
                               read_summary, gatherer))
            return false;
    }
    for (size_t index = 0; index < (size_t)length; index++)
        compare_step(gatherer, index);
    add_rows(gatherer);
    return true;
}

/* Returns the least of 1, 2, 5, 10, 20 and so on that divides the steps into few enough groups. */
static int64_t choose_group(int64_t steps, int64_t most)
{
    static const int64_t factors[] = {1, 2, 5};
    for (int64_t power = 1;; power *= 10)
        for (size_t i = 0; i < TG_COUNT(factors); i++)
            if ((steps - 1) / (factors[i] * power) < most)
                return factors[i] * power;
}

/* Sets the size of a group, and returns the length of a slice. */
static int64_t plan(struct tg_activity_table *table, const struct tg_summary_series *series, int64_t memory)
{
    int64_t steps = series->numbers.end - series->numbers.first;
    double ranks = table->periods.world_size,
           rows = fmin((double)series->rows / (double)steps / ranks, MAX_ROWS),
           for_slice = (double)memory / SLICE_SHARE,
           periods = ((double)memory - for_slice) / ranks / (BYTES_PER_CELL + BYTES_PER_ROW * rows),
           cells = for_slice / ((double)sizeof(struct step) + BYTES_PER_ROW * rows);
    periods = fmin(periods, (double)(UINT32_MAX / 2) / ranks);
    table->sums->group = choose_group(steps, (int64_t)fmin(fmax(periods, MIN_PERIODS), MAX_PERIODS));
    return TG_MIN((int64_t)fmax(fmin(cells, MAX_SLICE_CELLS) / ranks, 1), steps);
}

static void add_totals(struct tg_activity_table *table, int rank)
{
    struct tg_rank_totals *own = &table->ranks[rank];
    int64_t length = 0;
    for (size_t period = 1; period < table->periods.numbers.count; period++) {
        size_t cell = tg_cell(&table->periods, period, rank);
        const struct tg_summed_cell *sums = &table->sums->cells.items[cell];
        own->has_locations |= table->cells.items[cell].is_recorded;
        length += table->cells.items[cell].length;
        own->time[TG_HOST_WORK] += table->cells.items[cell].work[TG_HOST_WORK];
        own->time[TG_TRANSFER] += sums->transfer;
        own->time[TG_WAITING] += sums->waited;
        own->time[TG_TRACER] += sums->tracer;
    }
    own->busy[TG_HOST_WORK] = own->time[TG_HOST_WORK];
    own->waited = own->time[TG_WAITING];
    if (!own->has_locations)
        return;
    tg_table_usage(table, rank, table->sums->transfer)->exposed = own->time[TG_TRANSFER];
    *tg_map_add(&table->extent_index, tg_extent_key(rank, 0)) =
        TG_APPEND(table->extents, (struct tg_recording_extent){rank, 0, 0, {0, length}}) + 1;
}

bool tg_gather_summaries(struct tg_activity_table *table, struct tg_summary_series *series, int64_t memory)
{
    size_t world_size = (size_t)table->trace->world_size;
    tg_periods_begin(&table->periods, table->trace->world_size, series->are_steps);
    table->sums = tg_allocate(1, sizeof *table->sums);
    table->sums->operations = tg_allocate(world_size, sizeof *table->sums->operations);
    table->sums->transfer = tg_activity(tg_names_add(&table->names, "(communication)"), TG_TRANSFER);
    add_empty_period(table);
    int64_t length = plan(table, series, memory);
    struct gatherer gatherer = {table,
                                series,
                                tg_allocate(world_size, sizeof *gatherer.ranks),
                                .next = series->numbers.first,
                                .steps = tg_allocate((size_t)length * world_size, sizeof *gatherer.steps),
                                .periods = tg_allocate((size_t)length, sizeof *gatherer.periods),
                                .meetings = tg_allocate(world_size, sizeof *gatherer.meetings)};
    bool read = tg_find_partners(table, series);
    for (size_t rank = 0; rank < world_size; rank++) {
        gatherer.ranks[rank].last = TG_NONE;
        gatherer.ranks[table->ranks[rank].component].size += table->ranks[rank].is_selected ? 1 : 0;
    }
    tg_progress_stage("finding stragglers", (series->numbers.end - series->numbers.first - 1) / length + 1);
    for (; read && gatherer.next != INT64_MAX; tg_progress_add(1))
        read = add_slice(&gatherer, length);
    free(gatherer.ranks);
    free(gatherer.last_rows.items);
    free(gatherer.steps);
    free(gatherer.periods);
    free(gatherer.rows.items);
    free(gatherer.meetings);
    free(gatherer.activities.items);
    if (!read)
        return false;
    for (int rank = 0; rank < table->trace->world_size; rank++)
        add_totals(table, rank);
    tg_infer_replies(table);
    tg_table_finish(table, &(struct tg_job_graph){0});
    return true;
}
