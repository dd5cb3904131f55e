/* Tells how a delay is spread over the run, and how large it is. */
#include <math.h>

#include "analysis/verdict/describe.h"
#include "analysis/verdict/statistics.h"

enum {
    MIN_PERIODS_BEFORE_ONSET = 2,
};

/* The delay in each round that the candidate's first rank recorded. */
struct series {
    TG_ARRAY(struct point {
        const struct tg_round *round;
        int64_t delay; /* for each of the iterations that the round holds */
    })
    points;
    size_t affected;    /* the rounds with any delay, and period 0 if it has one */
    double substantial; /* a round with a smaller delay does not count as affected */
};

static int64_t median_delay(const struct series *series, size_t first, size_t end)
{
    TG_ARRAY(int64_t) delays = {0};
    for (size_t i = first; i < end; i++)
        TG_APPEND(delays, series->points.items[i].delay);
    int64_t median = tg_median(delays.items, delays.count);
    free(delays.items);
    return median;
}

/* Returns the index from which the affected periods outnumber the others by most. Returns the number of
 * points if the delay does not persist from there on. */
static size_t find_onset(const struct series *series, const struct tg_parameters *parameters)
{
    size_t best = series->points.count, affected = 0, affected_after = 0;
    int64_t lead = 0, best_lead = 0;
    for (size_t i = series->points.count; i-- > 0;) {
        bool is_affected = (double)series->points.items[i].delay >= series->substantial;
        lead += is_affected ? 1 : -1;
        affected += is_affected ? 1 : 0;
        if (lead > best_lead) {
            best_lead = lead;
            best = i;
            affected_after = affected;
        }
    }
    bool persists = (double)affected_after >= parameters->explains * (double)affected &&
                    (double)affected_after >= parameters->explains * (double)(series->points.count - best);
    return persists && affected_after >= TG_MIN_RECURRENCES ? best : series->points.count;
}

/* Whether the delay grows from `first` on: the last third is at least 1.5 times the first, and the middle
 * third lies well between them. */
static bool grows(const struct series *series, size_t first)
{
    size_t count = series->points.count - first, third = count / 3;
    if (count < TG_MIN_TREND_PERIODS)
        return false;
    int64_t early = median_delay(series, first, first + third),
            late = median_delay(series, series->points.count - third, series->points.count),
            middle = median_delay(series, first + third, series->points.count - third);
    return 2 * late >= 3 * early && 4 * (middle - early) >= late - early &&
           4 * (late - middle) >= late - early;
}

/* Sets what the delay costs at the end of the trace, which is from point `first` on. */
static void note_cost_now(struct tg_finding *finding, const struct series *series, size_t first,
                          const struct tg_activity_table *table)
{
    double all = 0, now = 0, all_length = 0, now_length = 0;
    for (size_t i = 0; i < series->points.count; i++) {
        const struct point *point = &series->points.items[i];
        double length = tg_round_length(table, point->round),
               delay = (double)(point->delay * tg_iterations_in(&table->rounds, point->round));
        all += delay;
        all_length += length;
        now += i >= first ? delay : 0;
        now_length += i >= first ? length : 0;
    }
    finding->delay_now = median_delay(series, first, series->points.count);
    finding->now_factor = now / fmax(now_length, 1) / (fmax(all, 1) / fmax(all_length, 1));
}

/* Step summaries cover a long run, in which a delay may last for a while and then end. Notes the longest such
 * episode, if it has nearly all affected periods, and few others. */
static void find_episode(struct tg_finding *finding, const struct series *series,
                         const struct tg_parameters *parameters)
{
    size_t first = 0, best_first = 0, best_last = 0, affected = 0;
    int64_t lead = 0, best_lead = 0;
    for (size_t i = 0; i < series->points.count; i++) {
        bool is_affected = (double)series->points.items[i].delay >= series->substantial;
        affected += is_affected ? 1 : 0;
        first = lead == 0 ? i : first;
        lead = TG_MAX(lead + (is_affected ? 1 : -1), 0);
        if (lead > best_lead) {
            best_lead = lead;
            best_first = first;
            best_last = i;
        }
    }
    double length = (double)(best_last - best_first + 1), within = (length + (double)best_lead) / 2;
    if (best_lead == 0 || within < TG_MIN_TREND_PERIODS ||
        within < parameters->explains * fmax(length, (double)affected))
        return;
    finding->since =
        best_first >= MIN_PERIODS_BEFORE_ONSET ? series->points.items[best_first].round->first : 0;
    finding->until = series->points.items[best_last].round->first;
}

static void choose_shape(struct tg_finding *finding, const struct tg_candidate *candidate,
                         const struct series *series, const struct tg_activity_table *table,
                         const struct tg_parameters *parameters)
{
    size_t count = series->points.count, onset = find_onset(series, parameters);
    bool begins = onset >= MIN_PERIODS_BEFORE_ONSET && onset < count;
    if (onset < count && !candidate->is_jitter && grows(series, onset)) {
        finding->shape = TG_RAMP;
        onset = 0;
        while (series->points.items[onset].delay == 0)
            onset++;
        begins = onset >= MIN_PERIODS_BEFORE_ONSET;
        note_cost_now(finding, series, count - TG_MAX((count - onset) / 6, 1), table);
    } else if (begins && !candidate->is_jitter) {
        finding->shape = TG_ONSET;
        note_cost_now(finding, series, onset, table);
    } else if (count > 1 &&
               (candidate->in_most_periods || series->affected == count ||
                (table->rounds.loop && (double)series->affected >= parameters->most * (double)count))) {
        finding->shape = TG_STEADY;
    } else {
        finding->shape = series->affected >= TG_MIN_RECURRENCES ? TG_RECURRING : TG_ONE_OFF;
    }
    if (begins && (finding->shape == TG_RAMP || finding->shape == TG_ONSET))
        finding->since = series->points.items[onset].round->first;
    if (table->sums && finding->shape == TG_RECURRING && !candidate->is_jitter)
        find_episode(finding, series, parameters);
}

/* A job's first step is slow for reasons of its own, so it can be the worst period only if few are
 * affected. */
static void find_worst(struct tg_finding *finding, const int64_t *delays)
{
    for (size_t i = 0; i < finding->periods.count; i++) {
        uint32_t period = finding->periods.items[i];
        if (delays[period] >= finding->worst_delay &&
            (period > 1 || finding->part != TG_MAIN_PART || finding->periods.count < TG_MIN_RECURRENCES)) {
            finding->worst_delay = delays[period];
            finding->worst_period = period;
        }
    }
}

/* Returns, by round, the extra time of the rank that has most. The caller frees the result. */
static int64_t *delays_by_round(const struct tg_candidate *candidate, const struct tg_activity_table *table)
{
    const struct tg_rounds *rounds = &table->rounds;
    int64_t *delays = tg_allocate(rounds->each.count, sizeof *delays);
    struct sum {
        const struct tg_round *round;
        int64_t time;
    } *sums = tg_allocate((size_t)table->periods.world_size, sizeof *sums);
    for (size_t i = 0; i < candidate->extra.count; i++) {
        struct tg_time_removed extra = candidate->extra.items[i];
        const struct tg_round *round = tg_round_of(rounds, tg_period_of(&table->periods, extra.cell));
        struct sum *sum = &sums[tg_rank_of(&table->periods, extra.cell)];
        *sum = (struct sum){round, (sum->round == round ? sum->time : 0) + extra.time};
        if (round)
            delays[round - rounds->each.items] = TG_MAX(delays[round - rounds->each.items], sum->time);
    }
    free(sums);
    return delays;
}

/* A group of steps does not show which of them had a delay that is only in some, so that is told for the
 * group.
 */
static void measure_in_steps(struct tg_finding *finding, const int64_t *delays,
                             const struct tg_periods *periods)
{
    bool is_shared = periods->repeats.count > 0 && tg_is_lasting(finding);
    TG_ARRAY(int64_t) affected = {0};
    for (size_t i = 0; i < finding->periods.count; i++)
        TG_APPEND(affected, delays[finding->periods.items[i]] /
                                (is_shared ? periods->repeats.items[finding->periods.items[i]] : 1));
    finding->delay = tg_median(affected.items, affected.count);
    free(affected.items);
}

/* A round may hold several repetitions of the program's loop, so the delay is the mean per repetition. But
 * such a round does not show which of its iterations had a delay that is only in some. */
static void measure_in_rounds(struct tg_finding *finding, const struct series *series,
                              const struct tg_activity_table *table)
{
    int64_t total = 0, rounds = 0, repeats = 0;
    for (size_t i = 0; i < series->points.count; i++) {
        const struct point *point = &series->points.items[i];
        if (point->delay > 0 &&
            ((double)point->delay >= series->substantial || finding->shape == TG_STEADY)) {
            total += point->delay * tg_iterations_in(&table->rounds, point->round);
            rounds++;
            repeats += point->round->repeats;
        }
    }
    bool is_sporadic = finding->shape == TG_ONE_OFF || (table->rounds.loop && finding->shape == TG_RECURRING);
    finding->occasions = is_sporadic ? rounds : repeats;
    finding->counts_iterations = table->rounds.loop && (!is_sporadic || 2 * repeats < 3 * rounds);
    finding->delay = finding->shape == TG_ONE_OFF ? total : total / TG_MAX(finding->occasions, 1);
}

/* Returns a typical stretch's length without the delay. Where there is no main loop, far shorter ones, such
 * as those of a program's set-up, say nothing about the shape. */
static double usual_length(const struct tg_activity_table *table, const int64_t *delays)
{
    struct tg_weighted_values lengths = {0};
    for (size_t period = 1; period < table->periods.numbers.count; period++) {
        double length = fmax(tg_mean_length(table, period) - (double)delays[period], 0);
        TG_APPEND(lengths, (struct tg_weighted){length, length});
    }
    double usual = tg_quantile(&lengths, 0.5);
    free(lengths.items);
    return usual;
}

static double weighted_median(const int64_t *delays, size_t count)
{
    struct tg_weighted_values sizes = {0};
    for (size_t i = 0; i < count; i++)
        if (delays[i] > 0)
            TG_APPEND(sizes, (struct tg_weighted){(double)delays[i], (double)delays[i]});
    double median = tg_quantile(&sizes, 0.5);
    free(sizes.items);
    return median;
}

static struct series make_series(const struct tg_candidate *candidate, const int64_t *delays,
                                 const struct tg_activity_table *table,
                                 const struct tg_parameters *parameters)
{
    bool are_stretches = !table->periods.are_steps && !table->rounds.loop;
    double shortest = are_stretches ? parameters->comparable * usual_length(table, delays) : 0,
           least = are_stretches
                       ? parameters->comparable * weighted_median(delays, table->periods.numbers.count)
                       : 0;
    int64_t *by_round = delays_by_round(candidate, table);
    struct series series = {0};
    struct tg_weighted_values sizes = {0};
    if (delays[0] > 0)
        TG_APPEND(sizes, (struct tg_weighted){(double)delays[0],
                                              candidate->in_most_periods ? 1 : (double)delays[0]});
    for (size_t i = 0; i < table->rounds.each.count; i++) {
        const struct tg_round *round = &table->rounds.each.items[i];
        int64_t delay = by_round[i] / tg_iterations_in(&table->rounds, round);
        bool could_show = candidate->subject != TG_BEFORE_WINDOW && tg_round_length(table, round) >= shortest;
        if (!could_show && (delay == 0 || (double)delay < least))
            continue;
        if (delay > 0)
            TG_APPEND(sizes,
                      (struct tg_weighted){(double)delay, candidate->in_most_periods ? 1 : (double)delay});
        if (table->rounds.loop ||
            table->cells.items[tg_cell(&table->periods, round->first, candidate->ranks.items[0])].is_recorded)
            TG_APPEND(series.points, (struct point){round, delay});
    }
    series.affected = sizes.count;
    series.substantial = parameters->comparable * tg_quantile(&sizes, 0.5);
    free(sizes.items);
    free(by_round);
    return series;
}

void tg_describe_shape(struct tg_finding *finding, const struct tg_candidate *candidate,
                       const struct tg_activity_table *table, const struct tg_parameters *parameters)
{
    const struct tg_periods *periods = &table->periods;
    int64_t *delays = tg_allocate(periods->numbers.count, sizeof *delays);
    for (size_t i = 0; i < candidate->extra.count; i++) {
        int64_t *delay = &delays[tg_period_of(periods, candidate->extra.items[i].cell)];
        *delay = TG_MAX(*delay, candidate->extra.items[i].time);
    }
    for (uint32_t period = 0; period < periods->numbers.count; period++)
        if (delays[period] > 0)
            TG_APPEND(finding->periods, period);
    finding->part = candidate->part;
    finding->total = candidate->worst_total;
    find_worst(finding, delays);
    if (finding->part == TG_MAIN_PART) {
        struct series series = make_series(candidate, delays, table, parameters);
        choose_shape(finding, candidate, &series, table, parameters);
        if (periods->are_steps)
            measure_in_steps(finding, delays, periods);
        else
            measure_in_rounds(finding, &series, table);
        free(series.points.items);
    } else {
        finding->shape = TG_ONE_OFF;
        finding->occasions = 1;
        finding->delay = finding->total;
    }
    free(delays);
}
