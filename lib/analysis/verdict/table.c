#include "analysis/verdict/table.h"

#include "analysis/known_names.h"
#include "analysis/verdict/statistics.h"

void tg_table_begin(struct tg_activity_table *table, const struct tg_trace *trace,
                    const struct tg_selection *selection)
{
    table->trace = trace;
    table->ranks = tg_allocate((size_t)trace->world_size, sizeof *table->ranks);
    for (int rank = 0; rank < trace->world_size; rank++)
        table->ranks[rank] = (struct tg_rank_totals){tg_selects_rank(trace, selection, rank),
                                                     .device = TG_NONE,
                                                     .component = rank,
                                                     .lowest_partner = rank,
                                                     .first_sent = INT64_MAX,
                                                     .first_received = INT64_MAX,
                                                     .first_sender = TG_NONE};
}

static uint64_t key_of(int high, uint32_t low)
{
    return (uint64_t)high << 32 | low;
}

struct tg_usage *tg_table_usage(struct tg_activity_table *table, int rank, uint32_t activity)
{
    uint64_t *entry = tg_map_add(&table->usage_index, key_of(rank, activity));
    if (*entry == 0)
        *entry = TG_APPEND(table->usages, (struct tg_usage){{rank, activity}}) + 1;
    return &table->usages.items[*entry - 1];
}

struct tg_usage tg_usage_of(const struct tg_activity_table *table, int rank, uint32_t activity)
{
    const uint64_t *entry = tg_map_find(&table->usage_index, key_of(rank, activity));
    return entry ? table->usages.items[*entry - 1] : (struct tg_usage){0};
}

bool tg_takes_part_in(const struct tg_activity_table *table, int rank, uint32_t activity)
{
    return tg_map_find(&table->usage_index, key_of(rank, activity)) != NULL;
}

struct tg_pair *tg_table_pair(struct tg_activity_table *table, int from, int to)
{
    uint64_t *entry = tg_map_add(&table->pair_index, key_of(from, (uint32_t)to));
    if (*entry == 0)
        *entry = TG_APPEND(table->pairs, (struct tg_pair){from, to}) + 1;
    return &table->pairs.items[*entry - 1];
}

struct tg_pair tg_pair_of(const struct tg_activity_table *table, int from, int to)
{
    const uint64_t *entry = tg_map_find(&table->pair_index, key_of(from, (uint32_t)to));
    return entry ? table->pairs.items[*entry - 1] : (struct tg_pair){0};
}

const struct tg_recording_extent *tg_extent_of(const struct tg_activity_table *table, int rank,
                                               uint32_t recording)
{
    const uint64_t *entry = tg_map_find(&table->extent_index, tg_extent_key(rank, recording));
    return entry ? &table->extents.items[*entry - 1] : NULL;
}

static int by_rank(const void *a, const void *b)
{
    return TG_COMPARE(((const struct tg_waiter *)a)->rank, ((const struct tg_waiter *)b)->rank);
}

void tg_table_merge_waiters(struct tg_activity_table *table)
{
    for (int rank = 0; rank < table->trace->world_size; rank++) {
        struct tg_rank_totals *own = &table->ranks[rank];
        if (own->waiters.count == own->merged_waiters)
            continue;
        TG_SORT(own->waiters, by_rank);
        struct tg_waiter *all = own->waiters.items;
        size_t kept = 1;
        for (size_t i = 1; i < own->waiters.count; i++) {
            if (all[i].rank == all[kept - 1].rank)
                all[kept - 1].time += all[i].time;
            else
                all[kept++] = all[i];
        }
        own->waiters.count = own->merged_waiters = kept;
    }
}

static int component_of(struct tg_rank_totals *ranks, int rank)
{
    while (ranks[rank].component != rank) {
        ranks[rank].component = ranks[ranks[rank].component].component;
        rank = ranks[rank].component;
    }
    return rank;
}

bool tg_table_connect(struct tg_activity_table *table, int a, int b)
{
    int first = component_of(table->ranks, a), second = component_of(table->ranks, b);
    table->ranks[TG_MAX(first, second)].component = TG_MIN(first, second);
    return first != second;
}

void tg_table_settle_components(struct tg_activity_table *table)
{
    for (int rank = 0; rank < table->trace->world_size; rank++)
        table->ranks[rank].component = component_of(table->ranks, rank);
}

static int by_activity_and_cell(const void *left, const void *right)
{
    const struct tg_row *a = left, *b = right;
    return a->activity != b->activity ? TG_COMPARE(a->activity, b->activity) : TG_COMPARE(a->cell, b->cell);
}

int64_t tg_row_value(const struct tg_activity_rows *rows, uint32_t activity, size_t cell)
{
    size_t count = rows->first[activity + 1] - rows->first[activity];
    const struct tg_row *row = count == 0 ? NULL
                                          : bsearch(&(struct tg_row){0, activity, (uint32_t)cell},
                                                    rows->each.items + rows->first[activity], count,
                                                    sizeof *row, by_activity_and_cell);
    return row ? row->time : 0;
}

void tg_index_rows(struct tg_activity_rows *rows, const struct tg_names *names)
{
    free(rows->first);
    rows->first = tg_allocate(tg_activity_count(names) + 1, sizeof *rows->first);
    for (size_t i = 0; i < rows->each.count; i++)
        rows->first[rows->each.items[i].activity + 1]++;
    for (uint32_t activity = 0; activity < tg_activity_count(names); activity++)
        rows->first[activity + 1] += rows->first[activity];
}

static void sort_rows(struct tg_activity_rows *rows, const struct tg_activity_table *table,
                      const uint32_t *renumbered)
{
    const struct tg_periods *periods = &table->periods;
    struct tg_row *all = rows->each.items;
    for (size_t i = 0; i < rows->each.count; i++)
        all[i].cell = (uint32_t)tg_cell(periods, renumbered[tg_period_of(periods, all[i].cell)],
                                        tg_rank_of(periods, all[i].cell));
    TG_SORT(rows->each, by_activity_and_cell);
    size_t kept = 0;
    for (size_t i = 0; i < rows->each.count; i++) {
        if (kept > 0 && by_activity_and_cell(&all[kept - 1], &all[i]) == 0)
            all[kept - 1].time += all[i].time;
        else
            all[kept++] = all[i];
    }
    rows->each.count = kept;
    tg_index_rows(rows, &table->names);
}

/* Sums the recordings' lengths, and adds the rows of TG_BEFORE_WINDOW: a rank that begins a window later than
 * the earliest rank was held up by code that was not recorded. */
static void add_recordings(struct tg_activity_table *table)
{
    size_t count = table->trace->window_count + 1;
    int64_t *longest = tg_allocate(count, sizeof *longest), *earliest = tg_allocate(count, sizeof *earliest);
    for (size_t i = 0; i < count; i++)
        earliest[i] = INT64_MAX;
    for (size_t i = 0; i < table->extents.count; i++) {
        const struct tg_recording_extent *extent = &table->extents.items[i];
        longest[extent->recording] =
            TG_MAX(longest[extent->recording], extent->times.end - extent->times.first);
        earliest[extent->recording] = TG_MIN(earliest[extent->recording], extent->times.first);
    }
    for (size_t i = 0; i < count; i++)
        table->length += longest[i];
    for (size_t i = 0;
         !table->trace->header.continuous && table->periods.are_steps && i < table->extents.count; i++) {
        const struct tg_recording_extent *extent = &table->extents.items[i];
        if (extent->first_period > 0)
            TG_APPEND(
                table->times.each,
                (struct tg_row){extent->times.first - earliest[extent->recording], TG_BEFORE_WINDOW,
                                (uint32_t)tg_cell(&table->periods, extent->first_period, extent->rank)});
    }
    free(longest);
    free(earliest);
}

static struct tg_interval recorded_time(const struct tg_activity_table *table)
{
    struct tg_interval run = table->extents.count > 0 ? table->extents.items->times : (struct tg_interval){0};
    for (size_t i = 1; i < table->extents.count; i++)
        run = (struct tg_interval){TG_MIN(run.first, table->extents.items[i].times.first),
                                   TG_MAX(run.end, table->extents.items[i].times.end)};
    return run;
}

void tg_table_finish(struct tg_activity_table *table, struct tg_job_graph *graph)
{
    struct tg_periods *periods = &table->periods;
    add_recordings(table);
    uint32_t *renumbered = tg_periods_sort(periods);
    tg_find_rounds(&table->rounds, periods, recorded_time(table));
    sort_rows(&table->times, table, renumbered);
    sort_rows(&table->costs, table, renumbered);
    struct tg_table_cell *cells = tg_allocate(tg_cell_count(periods), sizeof *cells);
    for (size_t cell = 0; cell < table->cells.count; cell++)
        cells[tg_cell(periods, renumbered[tg_period_of(periods, cell)], tg_rank_of(periods, cell))] =
            table->cells.items[cell];
    free(table->cells.items);
    table->cells.items = cells;
    table->cells.count = table->cells.capacity = tg_cell_count(periods);
    for (size_t i = 0; i < table->extents.count; i++)
        table->extents.items[i].first_period = renumbered[table->extents.items[i].first_period];
    tg_table_settle_components(table);
    for (size_t index = 0; index < graph->locations.count; index++) {
        const struct tg_location *location = &graph->locations.items[index];
        for (size_t i = 0; i < location->segments.count; i++)
            location->segments.items[i].period = renumbered[location->segments.items[i].period];
    }
    table->prefetching = table->loads_ahead && tg_names_has(&table->names, TG_LOAD_PHASE_NAME)
                             ? tg_activity(tg_names_add(&table->names, TG_LOAD_PHASE_NAME), TG_HOST_WORK)
                             : TG_NOWHERE;
    /* Where PyTorch's own range is there too, that has the time. */
    for (uint32_t name = 0; name < table->names.offsets.count; name++)
        if (tg_is_prefetching_loader(tg_names_get(&table->names, name)))
            table->prefetching = tg_activity(name, TG_HOST_WORK);
    free(renumbered);
}

int64_t tg_typical_length(const struct tg_activity_table *table)
{
    struct tg_weighted_values lengths = {0};
    for (size_t i = 0; i < table->rounds.each.count; i++) {
        const struct tg_round *round = &table->rounds.each.items[i];
        for (int rank = 0; rank < table->periods.world_size; rank++) {
            double length = 0;
            for (size_t period = round->first; period < round->end; period++)
                length += (double)table->cells.items[tg_cell(&table->periods, period, rank)].length;
            length /= table->sums ? (double)round->repeats : 1;
            if (length > 0)
                TG_APPEND(lengths, (struct tg_weighted){
                                       length, table->periods.are_steps || table->rounds.loop ? 1 : length});
        }
    }
    double median = tg_quantile(&lengths, 0.5);
    free(lengths.items);
    return (int64_t)median;
}

double tg_mean_length(const struct tg_activity_table *table, size_t period)
{
    double sum = 0, count = 0;
    for (int rank = 0; rank < table->periods.world_size; rank++) {
        int64_t length = table->cells.items[tg_cell(&table->periods, period, rank)].length;
        if (length > 0) {
            sum += (double)length;
            count++;
        }
    }
    return count > 0 ? sum / count : 0;
}

double tg_round_length(const struct tg_activity_table *table, const struct tg_round *round)
{
    double length = 0;
    for (size_t period = round->first; period < round->end; period++)
        length += tg_mean_length(table, period);
    return length;
}

void tg_table_free(struct tg_activity_table *table)
{
    for (int rank = 0; rank < table->periods.world_size; rank++)
        free(table->ranks[rank].waiters.items);
    tg_names_free(&table->names);
    tg_periods_free(&table->periods);
    free(table->rounds.each.items);
    free(table->times.each.items);
    free(table->times.first);
    free(table->costs.each.items);
    free(table->costs.first);
    free(table->cells.items);
    free(table->ranks);
    free(table->usages.items);
    free(table->pairs.items);
    free(table->extents.items);
    tg_map_free(&table->usage_index);
    tg_map_free(&table->pair_index);
    tg_map_free(&table->extent_index);
    tg_map_free(&table->uneven);
    if (table->sums) {
        free(table->sums->cells.items);
        free(table->sums->operations);
        free(table->sums);
    }
}
