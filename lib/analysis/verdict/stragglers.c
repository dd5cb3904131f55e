#include "analysis/verdict/stragglers.h"

#include "analysis/verdict/blind_spots.h"
#include "analysis/verdict/bottlenecks.h"
#include "analysis/verdict/tabulate.h"
#include "analysis/verdict/training_steps.h"

#define DEFAULT_MEMORY ((int64_t)1500 << 20)

enum {
    MAX_WAITING_PAIRS = 20000
};

static int longest_wait_first(const void *left, const void *right)
{
    const struct tg_waiting_pair *a = left, *b = right;
    if (a->time != b->time)
        return TG_COMPARE(b->time, a->time);
    return a->waiter != b->waiter ? TG_COMPARE(a->waiter, b->waiter) : TG_COMPARE(a->late, b->late);
}

/* Lists the pairs of ranks with the longest waits. The list is trimmed whenever it has doubled, because all
 * pairs of a large job would take too much memory. */
static void list_longest_waits(struct tg_stragglers *result)
{
    int64_t shortest = 0;
    for (int rank = 0; rank < result->trace->world_size; rank++) {
        const struct tg_rank_totals *own = &result->table.ranks[rank];
        for (size_t i = 0; i < own->waiters.count; i++)
            if (own->waiters.items[i].time >= shortest)
                TG_APPEND(result->waits, (struct tg_waiting_pair){own->waiters.items[i].rank, rank,
                                                                  own->waiters.items[i].time});
        if (result->waits.count < 2 * (size_t)MAX_WAITING_PAIRS)
            continue;
        TG_SORT(result->waits, longest_wait_first);
        result->waits.count = MAX_WAITING_PAIRS;
        shortest = TG_LAST(result->waits).time;
    }
    TG_SORT(result->waits, longest_wait_first);
    result->waits.count = TG_MIN(result->waits.count, (size_t)MAX_WAITING_PAIRS);
}

static void list_critical_path(struct tg_stragglers *result)
{
    const struct tg_activity_table *table = &result->table;
    int64_t *times = tg_allocate(tg_activity_count(&table->names), sizeof *times);
    for (size_t i = 0; i < table->usages.count; i++)
        times[table->usages.items[i].effort.activity] += table->usages.items[i].critical;
    for (uint32_t activity = 0; activity < tg_activity_count(&table->names); activity++) {
        result->critical_time += times[activity];
        if (times[activity] > 0)
            TG_APPEND(result->critical_path, (struct tg_share){activity, times[activity]});
    }
    tg_sort_shares(&result->critical_path, &table->names);
    free(times);
}

static void list_sums(struct tg_stragglers *result)
{
    const struct tg_activity_table *table = &result->table;
    for (int rank = 0; rank < result->trace->world_size; rank++) {
        result->total_wait += table->ranks[rank].waited;
        if (table->ranks[rank].is_selected)
            TG_APPEND(result->ranks, rank);
    }
    for (int kind = 0; kind < TG_UNEXPLAINED_COUNT; kind++)
        result->unexplained_wait += table->unexplained[kind];
    list_longest_waits(result);
    list_critical_path(result);
    result->typical_length = tg_typical_length(table);
    result->step_count = table->periods.are_steps ? table->periods.numbers.count - 1 : 0;
}

static void note_whole_parts(struct tg_stragglers *result, const struct tg_selection *selection)
{
    const struct tg_trace *trace = result->trace;
    struct tg_interval time = tg_selected_time(trace, selection);
    const char *windows = selection->windows;
    result->is_whole[TG_SET_UP] =
        trace->header.continuous && time.first <= trace->origin && (!windows || tg_list_contains(windows, 0));
    result->is_whole[TG_WRAP_UP] = trace->header.continuous && trace->all_ranks_ended &&
                                   time.end >= trace->end &&
                                   (!windows || tg_list_contains(windows, (int64_t)trace->window_count - 1));
}

static bool fill_table(struct tg_stragglers *result, const struct tg_trace *trace,
                       const struct tg_selection *selection, struct tg_resources resources)
{
    struct tg_activity_table *table = &result->table;
    result->trace = trace;
    tg_table_begin(table, trace, selection);
    if (!tg_find_periods(&table->periods, trace, selection))
        return false;
    result->sections =
        (struct tg_sections){trace,         *selection,       tg_team_of_threads(resources.threads),
                             &table->names, &result->folding, &table->periods};
    tg_sections_plan(&result->sections, resources.memory > 0 ? resources.memory : DEFAULT_MEMORY);
    return tg_tabulate(table, &result->sections);
}

bool tg_find_stragglers(struct tg_stragglers *result, const struct tg_trace *trace,
                        const struct tg_selection *chosen, struct tg_resources resources)
{
    struct tg_selection narrowed = *chosen, *selection = &narrowed;
    bool is_of_steps_only = tg_select_training_steps(trace, selection);
    const struct tg_parameters *parameters = &tg_default_parameters;
    struct tg_activity_table *table = &result->table;
    bool filled = fill_table(result, trace, selection, resources);
    if (result->sections.graph.has_too_many_names) {
        tg_stragglers_free(result);
        *result = (struct tg_stragglers){0};
        filled = tg_choose_names(&result->folding, trace, selection) &&
                 fill_table(result, trace, selection, resources);
    }
    if (!filled || !tg_find_notices(&result->notices, trace, selection))
        return false;
    result->is_of_steps_only = is_of_steps_only;
    list_sums(result);
    note_whole_parts(result, selection);
    tg_find_peers(&result->peers, table);
    struct tg_ideal_lengths ideal;
    if (!tg_evaluate_candidates(&result->verdict, &ideal, &result->sections, table, &result->peers,
                                parameters))
        return false;
    tg_find_bottlenecks(&result->verdict, ideal, table, &result->peers, parameters);
    tg_decide_verdict_kind(&result->verdict, table, selection, parameters);
    return true;
}

void tg_stragglers_free(struct tg_stragglers *result)
{
    tg_verdict_free(&result->verdict);
    tg_notices_free(&result->notices);
    tg_sections_free(&result->sections);
    tg_peers_free(&result->peers);
    tg_table_free(&result->table);
    free(result->ranks.items);
    free(result->critical_path.items);
    free(result->waits.items);
    tg_folding_free(&result->folding);
}
