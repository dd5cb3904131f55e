#include "analysis/verdict/periods.h"

enum {
    LONGEST_ROUND = 256, /* in operations */
    SAMPLE = 4096,
    MOST_ROUNDS = 200,
    OPERATIONS_IN_UNKNOWN_ROUND = 8,
    MOST_UNKNOWN_ROUNDS = 20,
};

static void number_by_steps(struct tg_periods *periods, struct tg_job_graph *graph)
{
    periods->count = graph->steps.count;
    periods->steps = tg_allocate(periods->count, sizeof *periods->steps);
    for (size_t i = 0; i < periods->count; i++)
        periods->steps[i] = graph->steps.items[i];
    tg_sort(periods->steps, periods->count, sizeof *periods->steps, tg_compare_int64);
    uint32_t *period_of = tg_allocate(periods->count, sizeof *period_of);
    for (size_t i = 0; i < periods->count; i++)
        period_of[i] = (uint32_t)tg_count_up_to(periods->steps, periods->count, sizeof(int64_t), 0,
                                                graph->steps.items[i]) -
                       1;
    for (size_t actor = 0; actor < graph->actors.count; actor++)
        for (size_t i = 0; i < graph->actors.items[actor].stretches.count; i++)
            graph->actors.items[actor].stretches.items[i].period =
                period_of[graph->actors.items[actor].stretches.items[i].period];
    free(period_of);
}

static bool are_alike(const struct tg_side *a, const struct tg_side *b)
{
    return a->kind == b->kind && a->communicator == b->communicator && a->peer == b->peer &&
           (a->bytes == b->bytes || tg_operation_pattern(a->kind) == TG_PATTERN_MESSAGE);
}

/* How often one rank's operations repeat themselves. */
static size_t count_rounds(struct tg_periods *periods, const struct tg_side *sides, size_t count)
{
    size_t sample = TG_MIN(count, SAMPLE);
    const struct tg_side *middle = sides + (count - sample) / 2;
    for (size_t length = 1; length <= TG_MIN(sample / 3, LONGEST_ROUND); length++) {
        size_t unlike = 0;
        for (size_t i = length; i < sample; i++)
            unlike += !are_alike(&middle[i], &middle[i - length]);
        if (unlike <= 1 + sample / 20 && 4 * unlike < sample - length) {
            size_t rounds = count / length;
            periods->rounds_in_each = TG_MAX((double)rounds / MOST_ROUNDS, 1);
            return TG_MIN(rounds, MOST_ROUNDS);
        }
    }
    return TG_MAX(TG_MIN(count / OPERATIONS_IN_UNKNOWN_ROUND, MOST_UNKNOWN_ROUNDS), TG_MIN(count, 3));
}

/* Each period has an equal share of the rank's operations. Those left over are taken to be the set-up's. */
static void number_by_rounds(const struct tg_periods *periods, struct tg_job_graph *graph, int rank,
                             const struct tg_side *sides, size_t count)
{
    size_t rounds = periods->count - 1, each = count / rounds,
           before = each > 0 && count % rounds <= each ? count % rounds : 0;
    int64_t *ends = tg_allocate(count, sizeof *ends);
    for (size_t i = 0; i < count; i++)
        ends[i] = TG_MAX(sides[i].left, sides[i].posted);
    tg_sort(ends, count, sizeof *ends, tg_compare_int64);
    for (size_t actor = graph->first_actor[rank]; actor < graph->first_actor[rank + 1]; actor++) {
        for (size_t i = 0; i < graph->actors.items[actor].stretches.count; i++) {
            struct tg_stretch *stretch = &graph->actors.items[actor].stretches.items[i];
            size_t ended = tg_count_up_to(ends, count, sizeof *ends, 0, stretch->begin);
            stretch->period =
                ended < before ? 0
                               : (uint32_t)TG_MIN(1 + (ended - before) * rounds / (count - before), rounds);
        }
    }
    free(ends);
}

static void number_without_steps(struct tg_periods *periods, struct tg_job_graph *graph)
{
    const struct tg_side *sides = graph->matching->sides.items;
    periods->count = 2;
    for (size_t first = 0, end = 0; first < graph->matching->sides.count; first = end) {
        while (end < graph->matching->sides.count && sides[end].rank == sides[first].rank)
            end++;
        if (first == 0)
            periods->count = 1 + count_rounds(periods, sides, end);
        number_by_rounds(periods, graph, sides[first].rank, sides + first, end - first);
    }
}

/* A host's period includes its waits. A stream's does not, since it may stand idle for many. */
static void measure(struct tg_periods *periods, const struct tg_actor *actor, int64_t *own)
{
    int64_t time = actor->begin;
    for (size_t i = 0; i < actor->stretches.count; i++) {
        const struct tg_stretch *stretch = &actor->stretches.items[i];
        own[stretch->period] += stretch->end - (actor->role == TG_HOST ? time : stretch->begin);
        time = stretch->end;
    }
    for (size_t i = 0; i < actor->stretches.count; i++) {
        uint32_t period = actor->stretches.items[i].period;
        int64_t *length = &periods->lengths[tg_cell(periods, period, actor->rank)];
        *length = TG_MAX(*length, own[period]);
        own[period] = 0;
    }
}

int64_t tg_typical_length(const struct tg_periods *periods)
{
    int64_t *values = tg_allocate(tg_cell_count(periods), sizeof *values);
    size_t count = 0;
    for (size_t cell = tg_cell(periods, 1, 0); cell < tg_cell_count(periods); cell++)
        if (periods->lengths[cell] > 0)
            values[count++] = periods->lengths[cell];
    int64_t median = tg_median(values, count);
    free(values);
    return median;
}

double tg_mean_length(const struct tg_periods *periods, size_t period)
{
    double sum = 0, count = 0;
    for (int rank = 0; rank < periods->world_size; rank++) {
        sum += (double)periods->lengths[tg_cell(periods, period, rank)];
        count += periods->lengths[tg_cell(periods, period, rank)] > 0;
    }
    return count > 0 ? sum / count : 0;
}

uint32_t tg_longest_period(const struct tg_periods *periods)
{
    uint32_t longest = periods->count > 1;
    for (uint32_t period = 2; period < periods->count; period++)
        longest = tg_mean_length(periods, period) > tg_mean_length(periods, longest) ? period : longest;
    return longest;
}

void tg_periods_build(struct tg_periods *periods, struct tg_job_graph *graph)
{
    *periods = (struct tg_periods){graph->trace->world_size, graph->steps.count > 1};
    (periods->are_steps ? number_by_steps : number_without_steps)(periods, graph);
    periods->lengths = tg_allocate(tg_cell_count(periods), sizeof *periods->lengths);
    int64_t *own = tg_allocate(periods->count, sizeof *own);
    for (size_t actor = 0; actor < graph->actors.count; actor++)
        measure(periods, &graph->actors.items[actor], own);
    free(own);
    periods->typical_length = tg_typical_length(periods);
}

void tg_periods_free(struct tg_periods *periods)
{
    free(periods->steps);
    free(periods->lengths);
}

uint32_t tg_first_period(const struct tg_job_graph *graph, struct tg_cast cast)
{
    uint32_t first = 0;
    for (const struct tg_actor *actor = &graph->actors.items[cast.first];
         actor < graph->actors.items + cast.end; actor++) {
        uint32_t period = 0;
        for (size_t i = 0; period == 0 && i < actor->stretches.count; i++)
            period = actor->stretches.items[i].period;
        first = first == 0 || (period > 0 && period < first) ? period : first;
    }
    return first;
}
