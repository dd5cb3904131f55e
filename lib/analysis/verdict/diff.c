#include "analysis/verdict/diff.h"

#include <math.h>
#include <string.h>

#include "analysis/function_times.h"
#include "analysis/steps.h"
#include "core/log.h"
#include "store/summaries.h"

struct comparer {
    struct tg_diff *diff;
    struct tg_map row_index;                       /* by table, name and file */
    TG_ARRAY(double) changes[TG_DIFF_TABLE_COUNT]; /* by row: the change on the current rank */
    bool has_functions[2];

    /* The rest describes the trace that is being read: `which` is 0 for before, and 1 for after. */
    int which;
    double per_unit;
    struct tg_step_marking marking;
    struct tg_function_times functions;
};

/* Returns TG_DIFF_TABLE_COUNT for an event that is not compared. */
static enum tg_diff_table table_of(const struct comparer *comparer, const struct tg_item *item)
{
    enum tg_event_kind kind = item->event->kind;
    if ((comparer->diff->per_step && item->event->step == TG_NONE) || item->event->flags & TG_EVENT_SETUP ||
        tg_is_step(&comparer->marking, item))
        return TG_DIFF_TABLE_COUNT;
    if (kind == TG_RANGE || kind == TG_SPAN)
        return TG_DIFF_RANGES;
    if (kind == TG_OPERATOR)
        return TG_DIFF_OPERATORS;
    if (tg_is_gpu_work(kind))
        return TG_DIFF_KERNELS;
    return kind == TG_MPI_CALL || tg_is_cuda_call(kind) ? TG_DIFF_CALLS : TG_DIFF_TABLE_COUNT;
}

static void add_time(struct comparer *comparer, enum tg_diff_table table, uint32_t name, uint32_t file,
                     int64_t duration)
{
    struct tg_diff *diff = comparer->diff;
    uint64_t *entry =
        tg_map_add(&comparer->row_index, ((uint64_t)file << 32 | name) * TG_DIFF_TABLE_COUNT + table);
    if (*entry == 0) {
        *entry = TG_APPEND(diff->tables[table], (struct tg_difference){name, file, .rank = TG_NONE}) + 1;
        TG_APPEND(comparer->changes[table], 0);
    }
    struct tg_difference *row = &diff->tables[table].items[*entry - 1];
    double time = (double)duration * comparer->per_unit,
           ranks = (double)diff->analyses[comparer->which].ranks.count;
    row->time[comparer->which] += time / ranks;
    row->count[comparer->which] += comparer->per_unit / ranks;
    comparer->changes[table].items[*entry - 1] += comparer->which ? time : -time;
}

static bool add_event(void *context, const struct tg_item *item)
{
    struct comparer *comparer = context;
    struct tg_diff *diff = comparer->diff;
    tg_function_times_see_event(&comparer->functions, item);
    enum tg_diff_table table = table_of(comparer, item);
    if (table == TG_DIFF_TABLE_COUNT)
        return true;
    struct tg_family family;
    uint32_t name = tg_names_add(&diff->names, tg_folded_name(&diff->folding, item->name, &family));
    add_time(comparer, table, name, 0, item->event->duration);
    return true;
}

/* Two builds of a program often lie in different folders, so only the last part of a file's path counts. */
static void add_function(struct comparer *comparer, const char *function, const char *file, int64_t time)
{
    if (time == 0)
        return;
    uint32_t name = tg_names_add(&comparer->diff->names, function);
    add_time(comparer, TG_DIFF_FUNCTIONS, name, tg_names_add(&comparer->diff->names, basename(file)), time);
}

/* The time in no function has rows too. Otherwise a trace with fewer stacks would seem to be faster. */
static void add_functions(struct comparer *comparer)
{
    const struct tg_function_times *times = &comparer->functions;
    for (size_t i = 0; i < times->functions.count; i++) {
        const struct tg_function *function = &times->functions.items[i];
        add_function(comparer, tg_names_get(&times->names, function->name),
                     tg_names_get(&times->names, function->file), tg_outside_mpi(&function->time));
    }
    add_function(comparer, "(libraries only)", "", times->in_libraries);
    add_function(comparer, "(no stack)", "", times->unknown);
    comparer->has_functions[comparer->which] |= times->functions.count > 0;
}

static void note_rank(struct tg_difference *row, int rank, double change)
{
    if (fabs(change) > fabs(row->rank_change)) {
        row->rank = rank;
        row->rank_change = change;
    }
}

/* Returns the factor that turns a rank's total into a time per step, or 1 if the traces are compared
 * whole. */
static double per_unit(const struct tg_diff *diff, const struct tg_activity_table *table, int rank)
{
    if (!diff->per_step)
        return 1;
    const struct tg_periods *periods = &table->periods;
    size_t steps = 0;
    for (size_t period = 1; period < periods->numbers.count; period++)
        if (table->cells.items[tg_cell(periods, period, rank)].length > 0)
            steps += (size_t)tg_round_of(&table->rounds, period)->repeats;
    return 1 / (double)(steps ? steps : periods->numbers.count - 1);
}

/* A summary has each range's time less that of the ranges in it, and no count. */
static void add_summed_ranges(struct comparer *comparer, const struct tg_activity_table *table, int rank)
{
    for (uint32_t activity = 0; activity < tg_activity_count(&table->names); activity++) {
        int64_t time = tg_usage_of(table, rank, activity).exposed;
        if (time > 0)
            add_time(comparer, TG_DIFF_RANGES,
                     tg_names_add(&comparer->diff->names, tg_activity_name(&table->names, activity)), 0,
                     time);
    }
}

/* `totals` has this rank's sums in each trace, or NULL where that trace lacks the rank. */
static bool compare_rank(struct comparer *comparer, const struct tg_selection *selection, int rank,
                         const struct tg_rank_totals *totals[2])
{
    struct tg_diff *diff = comparer->diff;
    struct tg_difference wait = {.rank = rank};
    for (int which = 0; which < 2; which++) {
        const struct tg_stragglers *analysis = &diff->analyses[which];
        if (!totals[which])
            continue;
        comparer->which = which;
        comparer->per_unit = per_unit(diff, &analysis->table, rank);
        comparer->marking = tg_step_marking(analysis->trace);
        wait.time[which] = (double)totals[which]->waited * comparer->per_unit;
        diff->wait.time[which] += wait.time[which] / (double)analysis->ranks.count;
        if (analysis->table.sums) {
            add_summed_ranges(comparer, &analysis->table, rank);
            continue;
        }
        bool read =
            tg_for_each_event(analysis->trace, selection, rank, add_event, comparer) &&
            tg_function_times_read(&comparer->functions, analysis->trace, selection, rank, diff->per_step);
        add_functions(comparer);
        tg_function_times_free(&comparer->functions);
        if (!read)
            return false;
    }
    bool in_both = totals[0] && totals[1];
    if (in_both) {
        TG_APPEND(diff->waits, wait);
        note_rank(&diff->wait, rank, wait.time[1] - wait.time[0]);
    }
    for (int table = 0; table < TG_DIFF_TABLE_COUNT; table++) {
        for (size_t row = 0; row < comparer->changes[table].count; row++) {
            note_rank(&diff->tables[table].items[row], rank,
                      in_both ? comparer->changes[table].items[row] : 0);
            comparer->changes[table].items[row] = 0;
        }
    }
    return true;
}

static int largest_change_first(const void *left, const void *right)
{
    const struct tg_difference *a = left, *b = right;
    long long first = llabs(llround(a->time[1] - a->time[0])),
              second = llabs(llround(b->time[1] - b->time[0]));
    if (first != second)
        return TG_COMPARE(second, first);
    return a->name != b->name ? TG_COMPARE(a->name, b->name) : TG_COMPARE(a->file, b->file);
}

/* Step summaries can be compared only with others, and not with events. */
static bool analyse_alike(struct tg_stragglers analyses[2], const struct tg_trace *const traces[2],
                          const struct tg_selection *selection, struct tg_resources resources)
{
    bool are_monitored = !selection->windows && tg_has_summaries(traces[0]) && tg_has_summaries(traces[1]);
    for (int which = 0; which < 2; which++) {
        const struct tg_trace *trace = traces[which];
        if (!are_monitored && trace->events == 0 && tg_has_summaries(trace))
            return tg_fail("%s has only step summaries, which cannot be compared with events", trace->path);
        if (!(are_monitored ? tg_judge_summaries : tg_judge_events)(&analyses[which], trace, selection,
                                                                    resources))
            return false;
        if (are_monitored && !analyses[which].table.sums)
            return tg_fail("no step summary of %s is chosen; --windows compares events", trace->path);
    }
    return true;
}

bool tg_diff_traces(struct tg_diff *diff, const struct tg_trace *const traces[2],
                    const struct tg_selection *selection, struct tg_resources resources)
{
    if (!analyse_alike(diff->analyses, traces, selection, resources))
        return false;
    /* A name must be folded alike in both traces. */
    if ((diff->analyses[0].folding.folds || diff->analyses[1].folding.folds) &&
        !(tg_choose_names(&diff->folding, traces[0], selection) &&
          tg_choose_names(&diff->folding, traces[1], selection)))
        return false;
    diff->per_step = diff->analyses[0].step_count > 0 && diff->analyses[1].step_count > 0;
    diff->length.rank = diff->wait.rank = TG_NONE;
    for (int which = 0; which < 2; which++)
        diff->length.time[which] = (double)(diff->per_step ? diff->analyses[which].typical_length
                                                           : diff->analyses[which].table.length);

    struct comparer comparer = {diff};
    struct tg_selection wanted = *selection;
    wanted.without_args = true;
    bool read = true;
    for (int rank = 0; read && rank < TG_MAX(traces[0]->world_size, traces[1]->world_size); rank++) {
        const struct tg_rank_totals *totals[2] = {0};
        for (int which = 0; which < 2; which++)
            if (tg_has_rank(&diff->analyses[which].ranks, rank))
                totals[which] = &diff->analyses[which].table.ranks[rank];
        read = compare_rank(&comparer, &wanted, rank, totals);
    }
    if (!comparer.has_functions[0] || !comparer.has_functions[1])
        diff->tables[TG_DIFF_FUNCTIONS].count = 0;
    for (int table = 0; table < TG_DIFF_TABLE_COUNT; table++) {
        TG_SORT(diff->tables[table], largest_change_first);
        free(comparer.changes[table].items);
    }
    tg_map_free(&comparer.row_index);
    return read;
}

void tg_diff_free(struct tg_diff *diff)
{
    for (int table = 0; table < TG_DIFF_TABLE_COUNT; table++)
        free(diff->tables[table].items);
    free(diff->waits.items);
    tg_names_free(&diff->names);
    tg_folding_free(&diff->folding);
    tg_stragglers_free(&diff->analyses[0]);
    tg_stragglers_free(&diff->analyses[1]);
}
