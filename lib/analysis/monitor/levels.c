#include "analysis/monitor/levels.h"

#include "analysis/verdict/comparison.h"
#include "analysis/verdict/statistics.h"

static void find_level(const struct tg_course *course, const struct tg_comparison *comparison, int rank,
                       double *level, double *peak)
{
    struct tg_weighted shares[TG_LATEST_BLOCKS];
    struct tg_weighted_values values = {shares, TG_LATEST_BLOCKS};
    bool has_any = false;
    for (int64_t back = 1; back <= TG_LATEST_BLOCKS; back++) {
        const struct tg_compared_cell *cell =
            tg_compared(comparison, tg_period_count(comparison) - (size_t)back, rank);
        double length = tg_course_block(course, course->block_count - back)->length;
        shares[back - 1] = (struct tg_weighted){cell->is_delayed ? (double)cell->excess / length : 0, 1};
        has_any |= cell->is_delayed;
    }
    *peak = has_any ? tg_quantile(&values, 0.75) : 0;
    *level = has_any ? shares[TG_LATEST_BLOCKS - TG_SHOWN_BLOCKS].value : 0;
}

/* Blocks are the periods of a table that has only the ranks' sums. */
void tg_find_levels(const struct tg_course *course, double *levels, double *peaks)
{
    size_t count = (size_t)TG_MIN(course->block_count, TG_COMPARED_BLOCKS) + 1;
    struct tg_activity_table table = {.trace = &(struct tg_trace){.world_size = course->world_size},
                                      .periods = {course->world_size, true, .numbers.count = count},
                                      .rounds.parts[TG_MAIN_PART] = {0, (int64_t)count},
                                      .prefetching = TG_NOWHERE};
    table.cells.count = tg_cell_count(&table.periods);
    table.cells.items = tg_allocate(table.cells.count, sizeof *table.cells.items);
    struct tg_peer_set all = {TG_ALL_ALIKE, TG_NONE};
    for (int rank = 0; rank < course->world_size; rank++)
        TG_APPEND(all.ranks, rank);
    for (size_t period = 1; period < count; period++) {
        const struct tg_course_cell *cells =
            tg_cells_of_block(course, course->block_count - (int64_t)(count - period));
        TG_APPEND(table.rounds.each, (struct tg_round){.first = period, .end = period + 1});
        for (int rank = 0; rank < course->world_size; rank++)
            table.cells.items[tg_cell(&table.periods, period, rank)] =
                (struct tg_table_cell){cells[rank].length > 0, .length = (int64_t)cells[rank].length,
                                       .work = {(int64_t)cells[rank].work}};
    }
    struct tg_comparison comparison = tg_comparison_of(&table, &tg_default_parameters, TG_ALL_HOST_WORK);
    tg_compare_peers(&comparison, &all);
    for (int rank = 0; rank < course->world_size; rank++)
        find_level(course, &comparison, rank, &levels[rank], &peaks[rank]);
    tg_comparison_free(&comparison);
    free(all.ranks.items);
    free(table.rounds.each.items);
    free(table.cells.items);
}
