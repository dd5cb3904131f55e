#include "analysis/verdict/stragglers.h"

#include "analysis/verdict/blind_spots.h"
#include "analysis/verdict/bottlenecks.h"
#include "analysis/verdict/summed/charge.h"
#include "analysis/verdict/summed/gather.h"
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
    for (size_t i = 0; table->periods.are_steps && i < table->rounds.each.count; i++)
        result->step_count += (size_t)table->rounds.each.items[i].repeats;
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

static int64_t memory_of(struct tg_resources resources)
{
    return resources.memory > 0 ? resources.memory : DEFAULT_MEMORY;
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
    tg_sections_plan(&result->sections, memory_of(resources));
    return tg_tabulate(table, &result->sections);
}

/* The table must be finished, and the peers found. */
static bool judge(struct tg_stragglers *result, const struct tg_selection *selection)
{
    const struct tg_parameters *parameters = &tg_default_parameters;
    const struct tg_activity_table *table = &result->table;
    struct tg_ideal_lengths ideal;
    list_sums(result);
    if (!tg_find_notices(&result->notices, result->trace, selection) ||
        !tg_evaluate_candidates(&result->verdict, &ideal, &result->sections, table, &result->peers,
                                parameters))
        return false;
    tg_find_bottlenecks(&result->verdict, ideal, table, &result->peers, parameters);
    tg_decide_verdict_kind(&result->verdict, table, &result->peers, selection, parameters);
    return true;
}

static void start_again(struct tg_stragglers *result)
{
    tg_stragglers_free(result);
    *result = (struct tg_stragglers){0};
}

bool tg_judge_events(struct tg_stragglers *result, const struct tg_trace *trace,
                     const struct tg_selection *chosen, struct tg_resources resources)
{
    struct tg_selection narrowed = *chosen, *selection = &narrowed;
    bool is_of_steps_only = tg_select_training_steps(trace, selection);
    bool filled = fill_table(result, trace, selection, resources);
    if (result->sections.graph.has_too_many_names) {
        start_again(result);
        filled = tg_choose_names(&result->folding, trace, selection) &&
                 fill_table(result, trace, selection, resources);
    }
    if (!filled)
        return false;
    result->is_of_steps_only = is_of_steps_only;
    note_whole_parts(result, selection);
    tg_find_peers(&result->peers, &result->table);
    return judge(result, selection);
}

static bool judge_series(struct tg_stragglers *result, struct tg_summary_series *series,
                         struct tg_resources resources)
{
    result->trace = series->trace;
    result->sections = (struct tg_sections){series->trace, series->selection};
    tg_table_begin(&result->table, series->trace, &series->selection);
    if (!tg_gather_summaries(&result->table, series, memory_of(resources)))
        return false;
    tg_find_peers(&result->peers, &result->table);
    tg_charge_summed_waits(&result->table, &result->peers);
    return judge(result, &series->selection);
}

bool tg_judge_summaries(struct tg_stragglers *result, const struct tg_trace *trace,
                        const struct tg_selection *chosen, struct tg_resources resources)
{
    struct tg_summary_series series;
    bool read = tg_open_summaries(&series, trace, chosen) &&
                (series.numbers.end == 0 || judge_series(result, &series, resources));
    tg_summary_series_free(&series);
    return read;
}

bool tg_find_stragglers(struct tg_stragglers *result, const struct tg_trace *trace,
                        const struct tg_selection *chosen, struct tg_resources resources)
{
    bool read = chosen->windows || tg_judge_summaries(result, trace, chosen, resources);
    if (read && !result->table.sums)
        return tg_judge_events(result, trace, chosen, resources);
    bool has_events = false;
    if (read && result->verdict.kind == TG_VERDICT_UNKNOWN)
        read = tg_selects_events(trace, chosen, &has_events);
    if (!read || !has_events)
        return read;
    char *reason = tg_format("%s", result->verdict.reason);
    start_again(result);
    read = tg_judge_events(result, trace, chosen, resources);
    result->why_not_summaries = reason;
    return read;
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
    free(result->why_not_summaries);
    tg_folding_free(&result->folding);
}
