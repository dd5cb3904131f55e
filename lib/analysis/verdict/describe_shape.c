/* Tells how a delay is spread over the run, and how large it is. */
#include <math.h>

#include "analysis/verdict/describe.h"
#include "analysis/verdict/statistics.h"

enum {
    MIN_PERIODS_BEFORE_ONSET = 2,
};

/* The delay in each period that the candidate's first rank recorded, apart from period 0. */
struct series {
    TG_ARRAY(struct point {
        uint32_t period;
        int64_t delay;
    })
    points;
    double substantial; /* a period with a smaller delay does not count as affected */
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
        double length = tg_mean_length(table, series->points.items[i].period);
        all += (double)series->points.items[i].delay;
        all_length += length;
        now += i >= first ? (double)series->points.items[i].delay : 0;
        now_length += i >= first ? length : 0;
    }
    finding->delay_now = median_delay(series, first, series->points.count);
    finding->now_factor = now / fmax(now_length, 1) / (fmax(all, 1) / fmax(all_length, 1));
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
    } else if (count > 1 && (candidate->in_most_periods || finding->periods.count == count)) {
        finding->shape = TG_STEADY;
    } else {
        finding->shape = finding->periods.count >= TG_MIN_RECURRENCES ? TG_RECURRING : TG_ONE_OFF;
    }
    if (begins && (finding->shape == TG_RAMP || finding->shape == TG_ONSET))
        finding->since = series->points.items[onset].period;
}

/* A job's first step is slow for reasons of its own, so it can be the worst period only if few are
 * affected. */
static void find_worst(struct tg_finding *finding, const int64_t *delays)
{
    for (size_t i = 0; i < finding->periods.count; i++) {
        uint32_t period = finding->periods.items[i];
        if (delays[period] >= finding->worst_delay &&
            (period > 1 || finding->periods.count < TG_MIN_RECURRENCES)) {
            finding->worst_delay = delays[period];
            finding->worst_period = period;
        }
    }
}

/* With steps, the delay is the median of the affected ones. Rounds differ in length, and one may hold several
 * repetitions of the program's loop, so there it is the mean per repetition. */
static void measure_delay(struct tg_finding *finding, const int64_t *delays, const struct series *series,
                          const struct tg_periods *periods)
{
    TG_ARRAY(int64_t) affected = {0};
    int64_t total = 0;
    for (size_t i = 0; i < finding->periods.count; i++) {
        uint32_t period = finding->periods.items[i];
        if (periods->are_steps) {
            TG_APPEND(affected, delays[period]);
        } else if ((double)delays[period] >= series->substantial || finding->shape == TG_STEADY) {
            total += delays[period];
            finding->occasions +=
                finding->shape == TG_ONE_OFF ? 1 : TG_MAX(periods->rounds.each.items[period - 1].repeats, 1);
        }
    }
    if (periods->are_steps)
        finding->delay = tg_median(affected.items, affected.count);
    else
        finding->delay = finding->shape == TG_ONE_OFF ? total : total / TG_MAX(finding->occasions, 1);
    free(affected.items);
}

/* Returns a typical round's length without the delay. Far shorter rounds, such as those of a program's
 * set-up, say nothing about the shape. */
static double usual_length(const struct tg_activity_table *table, const int64_t *delays)
{
    struct tg_samples lengths = {0};
    for (size_t period = 1; period < table->periods.numbers.count; period++) {
        double length = fmax(tg_mean_length(table, period) - (double)delays[period], 0);
        TG_APPEND(lengths, (struct tg_sample){length, length});
    }
    double usual = tg_quantile(&lengths, 0.5);
    free(lengths.items);
    return usual;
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
    double shortest = periods->are_steps ? 0 : parameters->comparable * usual_length(table, delays);
    struct series series = {0};
    struct tg_samples sizes = {0};
    for (uint32_t period = 0; period < periods->numbers.count; period++) {
        size_t cell = tg_cell(periods, period, candidate->ranks.items[0]);
        if (delays[period] > 0) {
            TG_APPEND(finding->periods, period);
            TG_APPEND(sizes, (struct tg_sample){(double)delays[period],
                                                candidate->in_most_periods ? 1 : (double)delays[period]});
        }
        bool could_show = candidate->subject != TG_BEFORE_WINDOW && tg_mean_length(table, period) >= shortest;
        if (period > 0 && table->cells.items[cell].is_recorded && (could_show || delays[period] > 0))
            TG_APPEND(series.points, (struct point){period, delays[period]});
    }
    series.substantial = parameters->comparable * tg_quantile(&sizes, 0.5);
    finding->total = candidate->worst_total;
    choose_shape(finding, candidate, &series, table, parameters);
    find_worst(finding, delays);
    measure_delay(finding, delays, &series, periods);
    free(series.points.items);
    free(sizes.items);
    free(delays);
}
