#include "analysis/verdict/comparison.h"

#include <math.h>

#include "analysis/verdict/statistics.h"

/* The noise is estimated from a low quantile of the changes between periods, so that delays in up to a third
 * of all cells are not mistaken for noise. A normal variable lies within DEVIATIONS_AT_QUANTILE standard
 * deviations of its mean with the probability NOISE_QUANTILE. */
#define NOISE_QUANTILE 0.3
#define DEVIATIONS_AT_QUANTILE 0.385

/* Consecutive periods are tested by a cumulative sum (CUSUM) of their excess, in standard deviations. Each
 * period adds at most MAX_SCORE, so that one stall does not pass alone, less DRIFT, so that noise does not
 * add up. */
#define MAX_SCORE 3.0
#define DRIFT 0.5

enum {
    MAX_LOOK_BACK = 16 /* in stretches, for one to compare with */
};

struct comparer {
    struct tg_comparison *comparison;
    const struct tg_peer_set *peers;
    double *medians; /* by period */
    double *works;   /* by period: that of the median peer */
    size_t *twins;   /* by period: an earlier one that should be like it, or 0 */
    struct tg_weighted_values samples;
};

struct tg_comparison tg_comparison_of(const struct tg_activity_table *table,
                                      const struct tg_parameters *parameters, uint32_t subject)
{
    struct tg_comparison comparison = {
        table,
        parameters,
        subject,
        TG_MAIN_PART,
        tg_allocate(table->cells.count, sizeof *comparison.cells),
        tg_allocate((size_t)table->trace->world_size, sizeof *comparison.ranks)};
    for (size_t cell = 0; cell < table->cells.count; cell++) {
        comparison.cells[cell].is_present =
            table->cells.items[cell].is_recorded && subject != TG_BEFORE_WINDOW;
        if (tg_is_sum(subject))
            comparison.cells[cell].time = table->cells.items[cell].work[tg_subject_class(subject)];
    }
    if (tg_is_sum(subject))
        return comparison;
    for (size_t i = table->times.first[subject]; i < table->times.first[subject + 1]; i++) {
        const struct tg_row *row = &table->times.each.items[i];
        comparison.cells[row->cell] = (struct tg_compared_cell){row->time, .is_present = true};
    }
    return comparison;
}

void tg_comparison_free(struct tg_comparison *comparison)
{
    free(comparison->cells);
    free(comparison->ranks);
}

struct tg_comparison tg_comparison_in(const struct tg_comparison *whole, enum tg_run_part part)
{
    const struct tg_activity_table *table = whole->table;
    struct tg_comparison own = {table,
                                whole->parameters,
                                whole->subject,
                                part,
                                tg_allocate(table->cells.count, sizeof *own.cells),
                                tg_allocate((size_t)table->trace->world_size, sizeof *own.ranks)};
    for (int rank = 0; part == TG_MAIN_PART && rank < table->trace->world_size; rank++)
        own.ranks[rank] = (struct tg_compared_rank){.level = whole->ranks[rank].level,
                                                    .in_most_periods = whole->ranks[rank].in_most_periods};
    for (size_t period = (size_t)table->rounds.parts[part].first; tg_is_in_part(&table->rounds, period, part);
         period++) {
        for (int rank = 0; rank < table->trace->world_size; rank++) {
            const struct tg_compared_cell *cell = tg_compared(whole, period, rank);
            *tg_compared(&own, period, rank) = *cell;
            own.ranks[rank].net += cell->is_present ? cell->excess : 0;
            own.ranks[rank].extra += cell->is_delayed ? cell->excess : 0;
        }
    }
    return own;
}

/* Returns the periods from which the usual behaviour is learnt: the steps, or the main loop. */
static struct tg_interval usual_periods(const struct tg_comparison *comparison)
{
    struct tg_interval periods = comparison->table->rounds.parts[TG_MAIN_PART];
    return (struct tg_interval){TG_MAX(periods.first, 1), periods.end};
}

/* A master gives a slow worker fewer tasks, so workers are compared by their time per task. Returns 1 for
 * other ranks. */
static double farm_tasks_in(const struct comparer *comparer, size_t period, int rank)
{
    const struct tg_activity_table *table = comparer->comparison->table;
    if (comparer->peers->role != TG_FARM_WORKERS || comparer->comparison->subject == TG_BEFORE_WINDOW)
        return 1;
    return TG_MAX(table->cells.items[tg_cell(&table->periods, period, rank)].farm_tasks, 1);
}

static double time_of(const struct comparer *comparer, size_t period, int rank)
{
    return (double)tg_compared(comparer->comparison, period, rank)->time /
           farm_tasks_in(comparer, period, rank);
}

static double work_of(const struct comparer *comparer, size_t period, int rank)
{
    const struct tg_activity_table *table = comparer->comparison->table;
    const int64_t *work = table->cells.items[tg_cell(&table->periods, period, rank)].work;
    return (double)(work[TG_HOST_WORK] + work[TG_GPU_WORK]) / farm_tasks_in(comparer, period, rank);
}

/* Returns the median over the peers that are present in the period, and leaves their values sorted in
 * `samples`. */
static double median_in(struct comparer *comparer, size_t period,
                        double (*value)(const struct comparer *comparer, size_t period, int rank))
{
    comparer->samples.count = 0;
    for (size_t i = 0; i < comparer->peers->ranks.count; i++) {
        int rank = comparer->peers->ranks.items[i];
        if (tg_compared(comparer->comparison, period, rank)->is_present)
            TG_APPEND(comparer->samples, (struct tg_weighted){value(comparer, period, rank), 1});
    }
    return tg_quantile(&comparer->samples, 0.5);
}

void tg_use_median_of_peers(struct tg_comparison *comparison, const struct tg_peer_set *peers)
{
    struct comparer comparer = {comparison, peers};
    for (size_t period = 0; period < tg_period_count(comparison); period++) {
        int64_t median = llround(median_in(&comparer, period, time_of));
        for (size_t i = 0; i < peers->ranks.count; i++)
            tg_compared(comparison, period, peers->ranks.items[i])->time = median;
    }
    free(comparer.samples.items);
}

static void weigh_periods(struct comparer *comparer)
{
    for (size_t period = 0; period < tg_period_count(comparer->comparison); period++) {
        comparer->medians[period] = median_in(comparer, period, time_of);
        double work = comparer->works[period] = fmax(median_in(comparer, period, work_of), 1);
        for (size_t i = 0; i < comparer->peers->ranks.count; i++) {
            int rank = comparer->peers->ranks.items[i];
            struct tg_compared_cell *cell = tg_compared(comparer->comparison, period, rank);
            cell->work = work;
            cell->is_present &= comparer->samples.count > 1 || comparer->peers->role == TG_MASTER;
        }
    }
}

/* Sets each rank's `level`. Most ranks may be slow, so the rank at the lower quartile over the whole run is
 * taken as the healthy one. */
static void find_levels(struct comparer *comparer)
{
    struct tg_comparison *comparison = comparer->comparison;
    const struct tg_ranks *ranks = &comparer->peers->ranks;
    struct tg_interval usual = usual_periods(comparison);
    struct tg_weighted_values levels = {0};
    for (size_t i = 0; i < ranks->count; i++) {
        comparer->samples.count = 0;
        for (size_t period = (size_t)usual.first; period < (size_t)usual.end; period++) {
            const struct tg_compared_cell *cell = tg_compared(comparison, period, ranks->items[i]);
            if (cell->is_present)
                TG_APPEND(
                    comparer->samples,
                    (struct tg_weighted){
                        (time_of(comparer, period, ranks->items[i]) - comparer->medians[period]) / cell->work,
                        cell->work});
        }
        comparison->ranks[ranks->items[i]].level = tg_quantile(&comparer->samples, 0.5);
        if (comparer->samples.count > 0)
            TG_APPEND(levels, (struct tg_weighted){comparison->ranks[ranks->items[i]].level, 1});
    }
    double healthy = tg_quantile(&levels, 0.25);
    for (size_t i = 0; i < ranks->count; i++)
        comparison->ranks[ranks->items[i]].level -= healthy;
    free(levels.items);
}

static double time_less_level(const struct comparer *comparer, size_t period, int rank)
{
    return time_of(comparer, period, rank) -
           comparer->comparison->ranks[rank].level * tg_compared(comparer->comparison, period, rank)->work;
}

/* Sets each rank's excess over a baseline, which is the median of what the ranks would take without their
 * usual excess. A master has no peers, so all of its work is excess, and the replay decides whether its
 * workers wait for it. */
static void find_excess(struct comparer *comparer, size_t period)
{
    double healthy = median_in(comparer, period, time_less_level),
           median = median_in(comparer, period, time_of);
    const struct tg_weighted_values *sorted = &comparer->samples;
    for (size_t i = 0; i < comparer->peers->ranks.count; i++) {
        int rank = comparer->peers->ranks.items[i];
        struct tg_compared_cell *cell = tg_compared(comparer->comparison, period, rank);
        if (!cell->is_present)
            continue;
        double time = time_of(comparer, period, rank), baseline = 0;
        if (sorted->count > 1)
            baseline = fmax(fmin(healthy, median), sorted->items[0].value);
        /* The fastest rank cannot be its own baseline, so it is compared with the next fastest. */
        if (sorted->count > 1 && time == baseline && time == sorted->items[0].value && time == median)
            baseline = sorted->items[1].value;
        cell->excess = llround((time - baseline) * farm_tasks_in(comparer, period, rank));
    }
}

static double excess_of(const struct comparer *comparer, size_t period, int rank)
{
    return (double)tg_compared(comparer->comparison, period, rank)->excess /
           farm_tasks_in(comparer, period, rank);
}

static bool works_are_comparable(const struct comparer *comparer, size_t a, size_t b)
{
    return fmin(comparer->works[a], comparer->works[b]) >=
           comparer->comparison->parameters->comparable * fmax(comparer->works[a], comparer->works[b]);
}

/* Stretches are different parts of the program, and the change from one part to another is no noise. So a
 * stretch's twin is at the same place in the iteration before, or else is the last with comparable work. */
static size_t twin_of(const struct comparer *comparer, const struct tg_round *round, size_t period)
{
    const struct tg_rounds *rounds = &comparer->comparison->table->rounds;
    size_t length = round->end - round->first, first = rounds->each.items[0].first;
    if (rounds->loop && round > rounds->each.items && round[-1].end - round[-1].first == length)
        return period - length;
    for (size_t back = 1; back <= TG_MIN(period - first, (size_t)MAX_LOOK_BACK); back++)
        if (works_are_comparable(comparer, period, period - back))
            return period - back;
    return 0;
}

/* Fills in the twins, and returns whether enough of the work has one for the noise to be measured. */
static bool find_twins(struct comparer *comparer)
{
    const struct tg_rounds *rounds = &comparer->comparison->table->rounds;
    double all = 0, lone = 0;
    for (size_t i = 0; i < rounds->each.count; i++) {
        for (size_t period = rounds->each.items[i].first; period < rounds->each.items[i].end; period++) {
            comparer->twins[period] = twin_of(comparer, &rounds->each.items[i], period);
            all += comparer->works[period];
            lone += comparer->twins[period] == 0 ? comparer->works[period] : 0;
        }
    }
    return lone <= comparer->comparison->parameters->most * all;
}

/* Estimates the standard deviation of a value's change from period to period, as a share of the work. */
static double deviation_of_changes(struct comparer *comparer,
                                   double (*value)(const struct comparer *comparer, size_t period, int rank))
{
    const struct tg_comparison *comparison = comparer->comparison;
    struct tg_interval usual = usual_periods(comparison);
    comparer->samples.count = 0;
    for (size_t i = 0; i < comparer->peers->ranks.count; i++) {
        int rank = comparer->peers->ranks.items[i];
        for (size_t period = (size_t)usual.first, last = 0; period < (size_t)usual.end; period++) {
            if (!tg_compared(comparison, period, rank)->is_present)
                continue;
            size_t twin = comparison->table->periods.are_steps ? last : comparer->twins[period];
            double work = comparer->works[period], twins_work = comparer->works[twin];
            if (twin > 0 && tg_compared(comparison, twin, rank)->is_present)
                TG_APPEND(comparer->samples, (struct tg_weighted){fabs(value(comparer, period, rank) -
                                                                       value(comparer, twin, rank)) /
                                                                      fmax(work, twins_work),
                                                                  fmin(work, twins_work)});
            last = period;
        }
    }
    return tg_quantile(&comparer->samples, NOISE_QUANTILE) / DEVIATIONS_AT_QUANTILE;
}

/* Time in a data loader that prefetches is a wait for its processes, which began at different times on
 * different ranks. So ranks can differ by a part of that wait without any being slower, and find_noise allows
 * for that. */
static double prefetching_of(const struct comparer *comparer, size_t period, int rank)
{
    const struct tg_activity_table *table = comparer->comparison->table;
    return (double)tg_row_value(&table->times, table->prefetching, tg_cell(&table->periods, period, rank));
}

/* Two estimates of the noise are made, and the smaller is taken, because each can be too high. The ranks'
 * times also change when the work of all changes, and their excess also changes when a rank is delayed. */
static void find_noise(struct comparer *comparer)
{
    struct tg_comparison *comparison = comparer->comparison;
    struct tg_interval usual = usual_periods(comparison);
    double share = comparison->parameters->prior_noise;
    if (comparison->table->periods.are_steps || find_twins(comparer))
        share = fmax(fmin(deviation_of_changes(comparer, time_of), deviation_of_changes(comparer, excess_of)),
                     share / (double)TG_MAX(usual.end - usual.first, 1));
    uint32_t loader = comparison->table->prefetching;
    bool prefetches = loader != TG_NOWHERE && tg_belongs_to(loader, comparison->subject);
    for (size_t period = 0; period < tg_period_count(comparison); period++) {
        double least =
            prefetches
                ? fmax(comparison->parameters->comparable * median_in(comparer, period, prefetching_of), 1)
                : 1;
        for (size_t i = 0; i < comparer->peers->ranks.count; i++) {
            int rank = comparer->peers->ranks.items[i];
            struct tg_compared_cell *cell = tg_compared(comparison, period, rank);
            cell->noise = fmax(share * cell->work * farm_tasks_in(comparer, period, rank), least);
        }
    }
}

/* Returns each period's weight in the cumulative score. The short stretches of an iteration would otherwise
 * outvote its long one. The caller frees the result. */
static double *weigh_scores(const struct comparer *comparer)
{
    const struct tg_rounds *rounds = &comparer->comparison->table->rounds;
    double *weights = tg_allocate(tg_period_count(comparer->comparison), sizeof *weights);
    for (size_t i = 0; i < rounds->each.count; i++) {
        struct tg_round round = rounds->each.items[i];
        double most = 1;
        for (size_t period = round.first; period < round.end; period++)
            most = fmax(most, comparer->works[period]);
        for (size_t period = round.first; period < round.end; period++)
            weights[period] = comparer->works[period] / most;
    }
    return weights;
}

/* Returns the consecutive periods with the highest cumulative score, or none if that is below `run_score`. */
static struct tg_interval find_run(const struct tg_comparison *comparison, const double *weights, int rank)
{
    struct tg_interval best = {0}, usual = usual_periods(comparison);
    double best_score = comparison->parameters->run_score, score = 0;
    for (int64_t period = usual.first, first = period; period < usual.end; period++) {
        const struct tg_compared_cell *cell = tg_compared(comparison, (size_t)period, rank);
        if (!cell->is_present)
            continue;
        if (score <= 0) {
            score = 0;
            first = period;
        }
        score +=
            weights[period] * (fmax(fmin((double)cell->excess / cell->noise, MAX_SCORE), -MAX_SCORE) - DRIFT);
        if (score >= best_score) {
            best_score = score;
            best = (struct tg_interval){first, period + 1};
        }
    }
    return best;
}

static void test_rank(struct tg_comparison *comparison, const double *weights, int rank)
{
    const struct tg_parameters *parameters = comparison->parameters;
    struct tg_compared_rank *own = &comparison->ranks[rank];
    struct tg_interval run = find_run(comparison, weights, rank), usual = usual_periods(comparison);
    double all = 0, delayed = 0;
    for (int64_t period = 0; (size_t)period < tg_period_count(comparison); period++) {
        struct tg_compared_cell *cell = tg_compared(comparison, (size_t)period, rank);
        if (!cell->is_present)
            continue;
        double deviations = period >= run.first && period < run.end ? 1 : parameters->stands_out;
        cell->is_delayed =
            (double)cell->excess >= fmax(deviations * cell->noise, parameters->min_delay * cell->work);
        own->net += cell->excess;
        own->extra += cell->is_delayed ? cell->excess : 0;
        if (period < usual.first || period >= usual.end)
            continue;
        /* A stretch can be as short as two collectives in a row, so stretches are weighted by their work. */
        double weight = comparison->table->periods.are_steps ? 1 : cell->work;
        all += weight;
        delayed += cell->is_delayed ? weight : 0;
    }
    own->in_most_periods = delayed > 0 && delayed >= parameters->most * all;
}

void tg_compare_peers(struct tg_comparison *comparison, const struct tg_peer_set *peers)
{
    size_t count = tg_period_count(comparison);
    struct comparer comparer = {comparison, peers, tg_allocate(count, sizeof(double)),
                                tg_allocate(count, sizeof(double)), tg_allocate(count, sizeof(size_t))};
    weigh_periods(&comparer);
    find_levels(&comparer);
    for (size_t period = 0; period < tg_period_count(comparison); period++)
        find_excess(&comparer, period);
    find_noise(&comparer);
    double *weights = weigh_scores(&comparer);
    for (size_t i = 0; i < peers->ranks.count; i++)
        test_rank(comparison, weights, peers->ranks.items[i]);
    free(weights);
    free(comparer.medians);
    free(comparer.works);
    free(comparer.twins);
    free(comparer.samples.items);
}
