#include "analysis/verdict/changes.h"

#include <math.h>

/* Balances one period: the donors come down to the peers' mean, and the ranks below the mean take on that
 * time. `donors` is by cell; NULL makes every rank above the mean a donor. */
static void even_out(struct tg_change *change, const struct tg_comparison *comparison,
                     const struct tg_ranks *peers, size_t period, const bool *donors)
{
    double mean = 0, count = 0, given = 0, room = 0;
    for (size_t i = 0; i < peers->count; i++) {
        const struct tg_compared_cell *cell = tg_compared(comparison, period, peers->items[i]);
        if (cell->is_present) {
            mean += (double)cell->time;
            count++;
        }
    }
    mean = round(mean / fmax(count, 1));
    for (size_t i = 0; i < peers->count; i++) {
        const struct tg_compared_cell *cell = tg_compared(comparison, period, peers->items[i]);
        uint32_t index = (uint32_t)(cell - comparison->cells);
        double above = cell->is_present ? (double)cell->time - mean : 0;
        room += fmax(-above, 0);
        if (above > 0 && (!donors || donors[index])) {
            TG_APPEND(*change,
                      (struct tg_time_removed){index, comparison->subject, llround(above), cell->excess});
            given += above;
        }
    }
    enum tg_time_class time_class = tg_subject_class(comparison->subject);
    for (size_t i = 0; given > 0 && time_class != TG_TRANSFER && i < peers->count; i++) {
        const struct tg_compared_cell *cell = tg_compared(comparison, period, peers->items[i]);
        uint32_t index = (uint32_t)(cell - comparison->cells);
        if (!cell->is_present || (double)cell->time >= mean)
            continue;
        /* The trace of a nearly idle rank does not show where new work would go. So a rank's work is at most
         * doubled, and the rest is assumed to fit into its waits. */
        int64_t taken = TG_MIN(llround((mean - (double)cell->time) * given / room),
                               comparison->table->cells.items[index].work[time_class]);
        TG_APPEND(*change, (struct tg_time_removed){
                               index, cell->time > 0 ? comparison->subject : tg_sum_of(time_class), -taken});
    }
}

static void plan_balance(struct tg_candidate *candidate, const struct tg_comparison *comparison,
                         const struct tg_peers *peers)
{
    const struct tg_component *component = &peers->components.items[candidate->component];
    const struct tg_periods *periods = &comparison->table->periods;
    bool *donors = tg_allocate(tg_cell_count(periods), sizeof *donors),
         *affected = tg_allocate(periods->numbers.count, sizeof *affected);
    for (size_t i = 0; i < candidate->extra.count; i++) {
        donors[candidate->extra.items[i].cell] = true;
        affected[tg_period_of(periods, candidate->extra.items[i].cell)] = true;
    }
    bool crosses_roles =
        candidate->scope == TG_SCOPE_STAGE || peers->set_of[candidate->ranks.items[0]]->role == TG_MASTER;
    for (size_t period = 0; period < periods->numbers.count; period++) {
        if (affected[period] && crosses_roles)
            even_out(&candidate->balanced, comparison, &component->all.ranks, period, donors);
        for (size_t set = 0; affected[period] && !crosses_roles && set < component->sets.count; set++)
            even_out(&candidate->balanced, comparison, &component->sets.items[set].ranks, period, donors);
    }
    free(donors);
    free(affected);
}

static int64_t farm_tasks_of(const struct tg_activity_table *table, int rank)
{
    int64_t farm_tasks = 0;
    for (size_t period = 0; period < table->periods.numbers.count; period++)
        farm_tasks += table->cells.items[tg_cell(&table->periods, period, rank)].farm_tasks;
    return farm_tasks;
}

/* Whether the workers got unequal numbers of tasks. A master that gives each task to whoever is free has
 * already shared the delay out. */
static bool is_rebalanced(const struct tg_comparison *comparison, const struct tg_peer_set *workers)
{
    if (workers->role != TG_FARM_WORKERS || comparison->subject == TG_BEFORE_WINDOW)
        return false;
    int64_t fewest = INT64_MAX, most = 0;
    for (size_t i = 0; i < workers->ranks.count; i++) {
        fewest = TG_MIN(fewest, farm_tasks_of(comparison->table, workers->ranks.items[i]));
        most = TG_MAX(most, farm_tasks_of(comparison->table, workers->ranks.items[i]));
    }
    return most > fewest + 1;
}

/* The replay cannot hand the tasks out anew. Without the delay, the slow workers would take over tasks until
 * all had the same work, so the other workers are shortened to that amount. */
static void plan_rebalancing(struct tg_candidate *candidate, const struct tg_activity_table *table,
                             const struct tg_ranks *workers)
{
    enum tg_time_class time_class = tg_subject_class(candidate->subject);
    double work_left = -(double)candidate->total;
    for (size_t i = 0; i < workers->count; i++)
        work_left += (double)table->ranks[workers->items[i]].busy[time_class];
    for (size_t i = 0; i < workers->count; i++) {
        int rank = workers->items[i];
        double share =
            1 - work_left / (double)workers->count / (double)TG_MAX(table->ranks[rank].busy[time_class], 1);
        if (tg_is_diffuse(candidate->scope))
            share = (double)candidate->total / (work_left + (double)candidate->total);
        bool is_shortened = tg_has_rank(&candidate->ranks, rank) && !tg_is_diffuse(candidate->scope);
        for (size_t period = 0; !is_shortened && period < table->periods.numbers.count; period++) {
            size_t cell = tg_cell(&table->periods, period, rank);
            TG_APPEND(
                candidate->removed,
                (struct tg_time_removed){(uint32_t)cell, tg_sum_of(time_class),
                                         llround(share * (double)table->cells.items[cell].work[time_class])});
        }
    }
    candidate->removed.is_uniform = true;
}

/* A persistent delay was there before the window too, and may have made the rank late into it. The change
 * therefore removes that lateness as well. */
static void remove_late_starts(struct tg_change *change, const struct tg_comparison *late_starts)
{
    for (size_t i = 0, count = change->count; i < count; i++) {
        struct tg_time_removed removal = change->items[i];
        int64_t late_start = TG_MIN(removal.time, late_starts->cells[removal.cell].excess);
        if (late_start > 0)
            TG_APPEND(*change, (struct tg_time_removed){removal.cell, TG_BEFORE_WINDOW, late_start});
    }
}

void tg_plan_changes(struct tg_candidate *candidate, const struct tg_comparison *comparison,
                     const struct tg_comparison *late_starts, const struct tg_peers *peers)
{
    const struct tg_peer_set *set = peers->set_of[candidate->ranks.items[0]];
    candidate->is_rebalanced = candidate->part == TG_MAIN_PART &&
                               tg_subject_class(candidate->subject) != TG_TRANSFER &&
                               is_rebalanced(comparison, set);
    for (size_t i = 0;
         !(candidate->is_rebalanced && tg_is_diffuse(candidate->scope)) && i < candidate->extra.count; i++)
        TG_APPEND(candidate->removed, candidate->extra.items[i]);
    if (candidate->is_rebalanced) {
        plan_rebalancing(candidate, comparison->table, &set->ranks);
        return;
    }
    plan_balance(candidate, comparison, peers);
    if (candidate->in_most_periods && candidate->subject != TG_BEFORE_WINDOW) {
        remove_late_starts(&candidate->removed, late_starts);
        remove_late_starts(&candidate->balanced, late_starts);
    }
}

struct tg_change tg_balance_all_work(const struct tg_activity_table *table, const struct tg_peers *peers)
{
    struct tg_change change = {0};
    static const uint32_t sums[] = {TG_ALL_HOST_WORK, TG_ALL_GPU_WORK};
    for (size_t i = 0; i < TG_COUNT(sums); i++) {
        struct tg_comparison comparison = tg_comparison_of(table, NULL, sums[i]);
        for (size_t index = 0; index < peers->components.count; index++) {
            const struct tg_component *component = &peers->components.items[index];
            const struct tg_peer_set *set =
                component->sets.items->role == TG_STAGE ? &component->all : component->sets.items;
            for (size_t period = 0; set->role != TG_FARM_WORKERS && period < table->periods.numbers.count;
                 period++)
                even_out(&change, &comparison, &set->ranks, period, NULL);
        }
        tg_comparison_free(&comparison);
    }
    return change;
}
