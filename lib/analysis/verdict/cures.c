#include "analysis/verdict/cures.h"

#include <math.h>

/* The donors come down to the peers' mean, and those below the mean take on what they give up. `donors` is
 * by cell, or NULL for all. */
static void even_out(struct tg_cure *cure, const struct tg_comparison *comparison,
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
            TG_APPEND(*cure, (struct tg_relief){index, comparison->subject, llround(above), cell->excess});
            given += above;
        }
    }
    enum tg_time_class time_class = tg_subject_class(comparison->subject);
    for (size_t i = 0; given > 0 && time_class != TG_TRANSFER && i < peers->count; i++) {
        const struct tg_compared_cell *cell = tg_compared(comparison, period, peers->items[i]);
        uint32_t index = (uint32_t)(cell - comparison->cells);
        if (!cell->is_present || (double)cell->time >= mean)
            continue;
        /* The trace of a nearly idle rank does not show where new work would go. What exceeds its own is
         * taken to fit into its waits. */
        int64_t taken = TG_MIN(llround((mean - (double)cell->time) * given / room),
                               comparison->table->cells.items[index].work[time_class]);
        TG_APPEND(*cure, (struct tg_relief){
                             index, cell->time > 0 ? comparison->subject : tg_sum_of(time_class), -taken});
    }
}

static void plan_balance(struct tg_candidate *candidate, const struct tg_comparison *comparison,
                         const struct tg_peers *peers)
{
    const struct tg_rank_group *group = &peers->groups.items[candidate->group];
    const struct tg_periods *periods = &comparison->table->periods;
    bool *donors = tg_allocate(tg_cell_count(periods), sizeof *donors),
         *affected = tg_allocate(periods->labels.count, sizeof *affected);
    for (size_t i = 0; i < candidate->extra.count; i++) {
        donors[candidate->extra.items[i].cell] = true;
        affected[tg_period_of(periods, candidate->extra.items[i].cell)] = true;
    }
    bool crosses_roles =
        candidate->scope == TG_SCOPE_STAGE || peers->set_of[candidate->ranks.items[0]]->role == TG_MASTER;
    for (size_t period = 0; period < periods->labels.count; period++) {
        if (affected[period] && crosses_roles)
            even_out(&candidate->balanced, comparison, &group->all.ranks, period, donors);
        for (size_t set = 0; affected[period] && !crosses_roles && set < group->sets.count; set++)
            even_out(&candidate->balanced, comparison, &group->sets.items[set].ranks, period, donors);
    }
    free(donors);
    free(affected);
}

static int64_t tasks_of(const struct tg_activity_table *table, int rank)
{
    int64_t tasks = 0;
    for (size_t period = 0; period < table->periods.labels.count; period++)
        tasks += table->cells.items[tg_cell(&table->periods, period, rank)].tasks;
    return tasks;
}

/* A master that deals tasks to whoever is free has shared the delay out already. */
static bool is_dealt(const struct tg_comparison *comparison, const struct tg_peer_set *workers)
{
    if (workers->role != TG_WORKERS || comparison->subject == TG_BEFORE_WINDOW)
        return false;
    int64_t fewest = INT64_MAX, most = 0;
    for (size_t i = 0; i < workers->ranks.count; i++) {
        fewest = TG_MIN(fewest, tasks_of(comparison->table, workers->ranks.items[i]));
        most = TG_MAX(most, tasks_of(comparison->table, workers->ranks.items[i]));
    }
    return most > fewest + 1;
}

/* The replay cannot deal the tasks anew. The cured workers would take over tasks until all had the same work,
 * so the others are shortened to that. */
static void plan_dealing(struct tg_candidate *candidate, const struct tg_activity_table *table,
                         const struct tg_ranks *workers)
{
    enum tg_time_class time_class = tg_subject_class(candidate->subject);
    double cured = -(double)candidate->total;
    for (size_t i = 0; i < workers->count; i++)
        cured += (double)table->ranks[workers->items[i]].busy[time_class];
    for (size_t i = 0; i < workers->count; i++) {
        int rank = workers->items[i];
        double share =
            1 - cured / (double)workers->count / (double)TG_MAX(table->ranks[rank].busy[time_class], 1);
        if (tg_is_pooled(candidate))
            share = (double)candidate->total / (cured + (double)candidate->total);
        bool is_cured = tg_has_rank(&candidate->ranks, rank) && !tg_is_pooled(candidate);
        for (size_t period = 0; !is_cured && period < table->periods.labels.count; period++) {
            size_t cell = tg_cell(&table->periods, period, rank);
            TG_APPEND(candidate->removed,
                      (struct tg_relief){(uint32_t)cell, tg_sum_of(time_class),
                                         llround(share * (double)table->cells.items[cell].work[time_class])});
        }
    }
    candidate->removed.is_uniform = true;
}

/* A lasting delay was there before the window too, and may have made the rank late into it. */
static void add_head_starts(struct tg_cure *cure, const struct tg_comparison *starts)
{
    for (size_t i = 0, count = cure->count; i < count; i++) {
        struct tg_relief relief = cure->items[i];
        int64_t head_start = TG_MIN(relief.time, starts->cells[relief.cell].excess);
        if (head_start > 0)
            TG_APPEND(*cure, (struct tg_relief){relief.cell, TG_BEFORE_WINDOW, head_start});
    }
}

void tg_plan_cures(struct tg_candidate *candidate, const struct tg_comparison *comparison,
                   const struct tg_comparison *starts, const struct tg_peers *peers)
{
    const struct tg_peer_set *set = peers->set_of[candidate->ranks.items[0]];
    candidate->is_dealt = tg_subject_class(candidate->subject) != TG_TRANSFER && is_dealt(comparison, set);
    for (size_t i = 0; !(candidate->is_dealt && tg_is_pooled(candidate)) && i < candidate->extra.count; i++)
        TG_APPEND(candidate->removed, candidate->extra.items[i]);
    if (candidate->is_dealt) {
        plan_dealing(candidate, comparison->table, &set->ranks);
        return;
    }
    plan_balance(candidate, comparison, peers);
    if (candidate->lasts && candidate->subject != TG_BEFORE_WINDOW) {
        add_head_starts(&candidate->removed, starts);
        add_head_starts(&candidate->balanced, starts);
    }
}

struct tg_cure tg_even_everything_out(const struct tg_activity_table *table, const struct tg_peers *peers)
{
    struct tg_cure cure = {0};
    for (enum tg_time_class time_class = TG_HOST_WORK; time_class <= TG_GPU_WORK; time_class++) {
        struct tg_comparison comparison = tg_comparison_of(table, NULL, tg_sum_of(time_class));
        for (size_t index = 0; index < peers->groups.count; index++) {
            const struct tg_rank_group *group = &peers->groups.items[index];
            const struct tg_peer_set *set =
                group->sets.items->role == TG_STAGE ? &group->all : group->sets.items;
            for (size_t period = 0; set->role != TG_WORKERS && period < table->periods.labels.count; period++)
                even_out(&cure, &comparison, &set->ranks, period, NULL);
        }
        tg_comparison_free(&comparison);
    }
    return cure;
}
