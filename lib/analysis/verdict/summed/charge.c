#include "analysis/verdict/summed/charge.h"

#include <math.h>

#include "analysis/verdict/parameters.h"

static void charge_cells(struct tg_activity_table *table, int rank)
{
    int64_t owed = 0;
    for (size_t period = table->periods.numbers.count; period-- > 0;) {
        struct tg_table_cell *cell = &table->cells.items[tg_cell(&table->periods, period, rank)];
        const struct tg_summed_cell *sums = &table->sums->cells.items[cell - table->cells.items];
        owed += sums->awaited;
        cell->cost = TG_MIN(owed, sums->surplus);
        owed -= cell->cost;
        if (period == 0 || (double)sums->waited > tg_default_parameters.min_delay * (double)cell->length) {
            table->unexplained[TG_BY_UNKNOWN] += owed;
            owed = 0;
        }
    }
}

/* Calls `take` with each row's excess over the mean of its component, where it has one. */
static void for_each_excess(struct tg_activity_table *table, const struct tg_peers *peers, double *by_cell,
                            void (*take)(struct tg_activity_table *table, struct tg_row excess, double *sum))
{
    const struct tg_periods *periods = &table->periods;
    const struct tg_row *rows = table->times.each.items;
    int64_t *sums = tg_allocate(peers->components.count, sizeof *sums);
    for (size_t first = 0, end = 0; first < table->times.each.count; first = end) {
        for (; end < table->times.each.count && rows[end].activity == rows[first].activity &&
               tg_period_of(periods, rows[end].cell) == tg_period_of(periods, rows[first].cell);
             end++)
            sums[peers->component_of[tg_rank_of(periods, rows[end].cell)]] += rows[end].time;
        for (size_t i = first; i < end; i++) {
            size_t component = peers->component_of[tg_rank_of(periods, rows[i].cell)];
            struct tg_row excess = rows[i];
            excess.time -= sums[component] / (int64_t)peers->components.items[component].all.ranks.count;
            if (excess.time > 0 && table->cells.items[excess.cell].cost > 0)
                take(table, excess, &by_cell[excess.cell]);
        }
        for (size_t i = first; i < end; i++)
            sums[peers->component_of[tg_rank_of(periods, rows[i].cell)]] = 0;
    }
    free(sums);
}

static void add_excess(struct tg_activity_table *table, struct tg_row excess, double *sum)
{
    (void)table;
    *sum += (double)excess.time;
}

/* Nobody is charged for the tracer, so its share leaves the cell, and the others' shares stay as they were.
 */
static void charge_excess(struct tg_activity_table *table, struct tg_row excess, double *sum)
{
    struct tg_table_cell *cell = &table->cells.items[excess.cell];
    int64_t cost = llround((double)cell->cost * fmin((double)excess.time / *sum, 1));
    if (excess.activity == TG_TRACER_WORK) {
        table->unexplained[TG_BY_THE_TRACER] += cost;
        cell->cost -= cost;
        *sum -= (double)excess.time;
    } else {
        TG_APPEND(table->costs.each, (struct tg_row){cost, excess.activity, excess.cell});
    }
}

static void charge_activities(struct tg_activity_table *table, const struct tg_peers *peers)
{
    double *excesses = tg_allocate(table->cells.count, sizeof *excesses);
    for_each_excess(table, peers, excesses, add_excess);
    for_each_excess(table, peers, excesses, charge_excess);
    free(excesses);
    tg_index_rows(&table->costs, &table->names);
    for (size_t cell = 0; cell < table->cells.count; cell++)
        table->ranks[tg_rank_of(&table->periods, cell)].caused += table->cells.items[cell].cost;
}

/* In a period of several steps, a rank's waits all count for the other rank that is awaited most. */
static void add_waiters(struct tg_activity_table *table, const struct tg_ranks *ranks, size_t period)
{
    const struct tg_summed_cell *sums = &table->sums->cells.items[tg_cell(&table->periods, period, 0)];
    int first = ranks->items[0], second = TG_NONE;
    int64_t least = sums[first].waited;
    for (size_t i = 1; i < ranks->count; i++) {
        int rank = ranks->items[i];
        least = TG_MIN(least, sums[rank].waited);
        if (sums[rank].awaited > sums[first].awaited) {
            second = first;
            first = rank;
        } else if (second == TG_NONE || sums[rank].awaited > sums[second].awaited) {
            second = rank;
        }
    }
    table->sums->common_wait += least * (int64_t)ranks->count;
    for (size_t i = 0; second != TG_NONE && i < ranks->count; i++) {
        int rank = ranks->items[i];
        struct tg_rank_totals *late = &table->ranks[rank == first ? second : first];
        if (sums[rank].waited > 0)
            TG_APPEND(late->waiters, (struct tg_waiter){sums[rank].waited, rank});
    }
}

static void add_critical_path(struct tg_activity_table *table, const struct tg_ranks *ranks)
{
    const struct tg_periods *periods = &table->periods;
    int *busiest = tg_allocate(periods->numbers.count, sizeof *busiest);
    for (size_t period = 1; period < periods->numbers.count; period++) {
        int rank = ranks->items[0];
        for (size_t i = 1; i < ranks->count; i++)
            if (tg_busy_time(table, tg_cell(periods, period, ranks->items[i])) >
                tg_busy_time(table, tg_cell(periods, period, rank)))
                rank = ranks->items[i];
        busiest[period] = rank;
        size_t cell = tg_cell(periods, period, rank);
        int64_t transfer = table->sums->cells.items[cell].transfer;
        table->ranks[rank].on_critical_path += tg_busy_time(table, cell) + transfer;
        tg_table_usage(table, rank, table->sums->transfer)->critical += transfer;
    }
    for (size_t i = 0; i < table->times.each.count; i++) {
        struct tg_row row = table->times.each.items[i];
        if (busiest[tg_period_of(periods, row.cell)] == tg_rank_of(periods, row.cell))
            tg_table_usage(table, tg_rank_of(periods, row.cell), row.activity)->critical += row.time;
    }
    free(busiest);
}

void tg_charge_summed_waits(struct tg_activity_table *table, const struct tg_peers *peers)
{
    const struct tg_component *longest = NULL;
    for (size_t index = 0; index < peers->components.count; index++) {
        const struct tg_component *component = &peers->components.items[index];
        for (size_t i = 0; i < component->all.ranks.count; i++)
            charge_cells(table, component->all.ranks.items[i]);
        for (size_t period = 1; period < table->periods.numbers.count; period++)
            add_waiters(table, &component->all.ranks, period);
        longest = !longest || component->length > longest->length ? component : longest;
    }
    tg_table_merge_waiters(table);
    charge_activities(table, peers);
    if (longest)
        add_critical_path(table, &longest->all.ranks);
}
