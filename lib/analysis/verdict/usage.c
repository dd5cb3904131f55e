#include "analysis/verdict/usage.h"

#define MAJORITY_SHARE 0.1

enum {
    FEWEST_PERIODS = 5
};

static int by_activity_and_rank(const void *left, const void *right)
{
    const struct tg_use *a = left, *b = right;
    return a->activity != b->activity ? TG_ORDER(a->activity, b->activity) : TG_ORDER(a->rank, b->rank);
}

/* `latest` has, for each activity, the index of its last use plus one. */
static void add_actor(struct tg_usage *usage, const struct tg_actor *actor, size_t *latest)
{
    for (size_t i = 0; i < actor->stretches.count; i++) {
        const struct tg_stretch *stretch = &actor->stretches.items[i];
        size_t *index = &latest[stretch->activity];
        if (*index == 0 || usage->uses.items[*index - 1].rank != actor->rank ||
            usage->uses.items[*index - 1].period != stretch->period)
            *index =
                TG_APPEND(usage->uses, (struct tg_use){0, stretch->activity, stretch->period, actor->rank}) +
                1;
        usage->uses.items[*index - 1].time += stretch->end - stretch->begin;
    }
}

/* Lateness into a recording is entered as the time of its start: only differences between ranks are used. */
static void add_start(struct tg_usage *usage, struct tg_cast cast)
{
    uint32_t period = tg_first_period(usage->graph, cast);
    if (period > 0 && usage->periods->are_steps && !usage->graph->trace->header.continuous)
        TG_APPEND(usage->uses, (struct tg_use){cast.begin - usage->graph->trace->origin + 1, TG_BEFORE_WINDOW,
                                               period, usage->graph->actors.items[cast.first].rank});
}

void tg_usage_build(struct tg_usage *usage, const struct tg_job_graph *graph,
                    const struct tg_periods *periods, const struct tg_stages *stages)
{
    *usage = (struct tg_usage){graph, periods, stages};
    size_t *latest = tg_allocate(tg_activity_count(graph), sizeof *latest);
    for (size_t actor = 0; actor < graph->actors.count; actor++)
        add_actor(usage, &graph->actors.items[actor], latest);
    free(latest);
    for (struct tg_cast cast = {0}; cast.end < graph->actors.count;)
        add_start(usage, cast = tg_cast_at(graph, cast.end));
    TG_SORT(usage->uses, by_activity_and_rank);
    usage->first_use = tg_allocate(tg_activity_count(graph) + 1, sizeof *usage->first_use);
    for (size_t i = 0; i < usage->uses.count; i++)
        usage->first_use[usage->uses.items[i].activity + 1]++;
    for (uint32_t activity = 0; activity < tg_activity_count(graph); activity++)
        usage->first_use[activity + 1] += usage->first_use[activity];
}

void tg_usage_free(struct tg_usage *usage)
{
    free(usage->uses.items);
    free(usage->first_use);
}

int64_t tg_usage_most(const struct tg_usage *usage, uint32_t activity)
{
    int64_t most = 0, total = 0;
    for (size_t i = usage->first_use[activity]; i < usage->first_use[activity + 1]; i++) {
        const struct tg_use *use = &usage->uses.items[i];
        total = (i > usage->first_use[activity] && use[-1].rank == use->rank ? total : 0) + use->time;
        most = TG_MAX(most, total);
    }
    return most;
}

int64_t tg_baseline(int64_t *values, size_t count, bool most_are_slow)
{
    tg_sort(values, count, sizeof *values, tg_compare_int64);
    return count > 0 ? values[most_are_slow ? (count - 1) / 4 : (TG_MAX(count, 2) - 2) / 2] : 0;
}

/* A quarter of the ranks are far quicker than the median. If they take a fraction of its time, they have
 * another role, and are no measure for the rest. */
static bool most_are_slow(const struct tg_usage *usage, const struct tg_comparison *comparison,
                          const struct tg_stage *stage, int64_t *values)
{
    const struct tg_periods *periods = usage->periods;
    int64_t *column = tg_allocate(periods->count, sizeof *column);
    for (size_t i = 0; i < stage->ranks.count; i++) {
        size_t count = 0;
        for (size_t period = 1; period < periods->count; period++)
            if (periods->lengths[tg_cell(periods, period, stage->ranks.items[i])] > 0)
                column[count++] = comparison->times[tg_cell(periods, period, stage->ranks.items[i])];
        values[i] = tg_low_median(column, count);
    }
    free(column);
    double quick = (double)tg_baseline(values, stage->ranks.count, true),
           median = (double)tg_median(values, stage->ranks.count);
    return periods->count > FEWEST_PERIODS && comparison->subject != TG_BEFORE_WINDOW &&
           tg_subject_class(comparison->subject) != TG_TRANSFER &&
           median - quick >= MAJORITY_SHARE * (double)periods->typical_length && quick >= median / 3;
}

static void compare_peers(const struct tg_usage *usage, struct tg_comparison *comparison, size_t period,
                          const struct tg_stage *stage, int64_t *values)
{
    size_t count = 0;
    for (size_t i = 0; i < stage->ranks.count; i++) {
        size_t cell = tg_cell(usage->periods, period, stage->ranks.items[i]);
        comparison->present[cell] = comparison->subject == TG_BEFORE_WINDOW
                                        ? comparison->times[cell] > 0
                                        : usage->periods->lengths[cell] > 0;
        if (comparison->present[cell])
            values[count++] = comparison->times[cell];
    }
    int64_t baseline = tg_baseline(values, count, comparison->most_are_slow[stage - usage->stages->items]);
    for (size_t i = 0; i < stage->ranks.count; i++) {
        size_t cell = tg_cell(usage->periods, period, stage->ranks.items[i]);
        comparison->present[cell] &= count > 1;
        comparison->excess[cell] = comparison->present[cell] ? comparison->times[cell] - baseline : 0;
    }
}

struct tg_comparison tg_compare(const struct tg_usage *usage, uint32_t subject)
{
    size_t cells = tg_cell_count(usage->periods);
    struct tg_comparison comparison = {subject, tg_allocate(cells, sizeof(int64_t)),
                                       tg_allocate(cells, sizeof(int64_t)), tg_allocate(cells, sizeof(bool)),
                                       tg_allocate(usage->stages->count, sizeof(bool))};
    size_t end = tg_is_sum(subject) ? usage->uses.count : usage->first_use[subject + 1];
    for (size_t i = tg_is_sum(subject) ? 0 : usage->first_use[subject]; i < end; i++) {
        const struct tg_use *use = &usage->uses.items[i];
        int64_t *time = &comparison.times[tg_cell(usage->periods, use->period, use->rank)];
        if (tg_is_part_of(use->activity, subject))
            *time = subject == TG_BEFORE_WINDOW ? use->time : *time + use->time;
    }
    int64_t *values = tg_allocate((size_t)usage->periods->world_size, sizeof *values);
    for (size_t stage = 0; stage < usage->stages->count; stage++)
        comparison.most_are_slow[stage] =
            most_are_slow(usage, &comparison, &usage->stages->items[stage], values);
    for (size_t period = 0; period < usage->periods->count; period++)
        for (size_t stage = 0; stage < usage->stages->count; stage++)
            compare_peers(usage, &comparison, period, &usage->stages->items[stage], values);
    free(values);
    return comparison;
}

void tg_comparison_free(struct tg_comparison *comparison)
{
    free(comparison->times);
    free(comparison->excess);
    free(comparison->present);
    free(comparison->most_are_slow);
}
