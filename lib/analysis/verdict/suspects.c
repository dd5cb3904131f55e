#include "analysis/verdict/suspects.h"

#include <math.h>

#include "core/clock.h"

/* Shares are of a typical period. */
#define WORTH_A_LOOK 0.01
#define STEADY_SHARE 0.03
#define RECURRING_SHARE 0.08
#define MOVING_SHARE 0.15
#define ONE_OFF_SHARE 0.25
#define ONLY_PERIOD_SHARE 0.1
#define STAGE_SHARE 0.05

/* An operating system can hold up a healthy thread for this long. */
#define MOVING_FLOOR (2 * TG_MILLISECOND)
#define RECURRING_FLOOR (5 * TG_MILLISECOND)
#define ONE_OFF_FLOOR (10 * TG_MILLISECOND)

/* Of a normal distribution, the deviation over the median absolute one. */
#define MAD_TO_DEVIATION 1.4826

/* One subject's case. */
struct inquiry {
    struct tg_suspects *suspects;
    const struct tg_periods *periods;
    const struct tg_stages *stages;
    struct tg_comparison table;
    int64_t *values;  /* room for any row, column or stage */
    int64_t *typical; /* by rank: its median excess */
    bool *accused;    /* by rank */

    /* For the stage in hand. */
    double noise;    /* from period to period */
    double spread;   /* of `typical`, from rank to rank */
    int64_t bias;    /* the `typical` of a rank with nothing wrong */
    int64_t outlier; /* an excess that only a few cells have */
};

static double share(const struct inquiry *inquiry, double fraction)
{
    return fraction * (double)inquiry->periods->typical_length;
}

static double on_host(const struct inquiry *inquiry, int64_t floor)
{
    return tg_subject_class(inquiry->table.subject) == TG_GPU_WORK ? 0 : (double)floor;
}

/* Copies the rank's column, without the set-up, into `values`. */
static size_t column(const struct inquiry *inquiry, const int64_t *table, int rank)
{
    size_t count = 0;
    for (size_t period = 1; period < inquiry->periods->count; period++)
        if (inquiry->table.present[tg_cell(inquiry->periods, period, rank)])
            inquiry->values[count++] = table[tg_cell(inquiry->periods, period, rank)];
    return count;
}

/* From what is left of each cell without its rank's median and its period's mean. */
static void measure_noise(struct inquiry *inquiry, const struct tg_stage *stage)
{
    size_t count = 0, size = stage->ranks.count;
    for (size_t period = 1; period < inquiry->periods->count; period++) {
        size_t first = count;
        double sum = 0;
        for (size_t i = 0; i < size; i++) {
            size_t cell = tg_cell(inquiry->periods, period, stage->ranks.items[i]);
            if (inquiry->table.present[cell])
                sum += (double)(inquiry->values[count++] =
                                    inquiry->table.excess[cell] - inquiry->typical[stage->ranks.items[i]]);
        }
        /* With many ranks the baseline is steady already, and a mean would spread one rank's delay over all.
         */
        int64_t centre = size <= 3 && count > first ? llround(sum / (double)(count - first)) : 0;
        for (size_t i = first; i < count; i++)
            inquiry->values[i] = llabs(inquiry->values[i] - centre);
    }
    inquiry->noise = MAD_TO_DEVIATION * (double)tg_median(inquiry->values, count) * (size <= 4 ? 1.4 : 1);
    inquiry->outlier = count >= 8 ? inquiry->values[count - 1 - TG_MAX(count / 20, 3)] : 0;
}

static void survey(struct inquiry *inquiry, const struct tg_stage *stage)
{
    size_t size = stage->ranks.count;
    for (size_t i = 0; i < size; i++)
        inquiry->typical[stage->ranks.items[i]] =
            tg_low_median(inquiry->values, column(inquiry, inquiry->table.excess, stage->ranks.items[i]));
    for (size_t i = 0; i < size; i++)
        inquiry->values[i] = inquiry->typical[stage->ranks.items[i]];
    bool most_are_slow = inquiry->table.most_are_slow[stage - inquiry->stages->items];
    inquiry->bias = tg_baseline(inquiry->values, size, most_are_slow);
    for (size_t i = 0; i < size; i++)
        inquiry->values[i] = llabs(inquiry->values[i] - inquiry->bias);
    inquiry->spread = MAD_TO_DEVIATION * (double)(most_are_slow ? tg_baseline(inquiry->values, size, true)
                                                                : tg_low_median(inquiry->values, size));
    measure_noise(inquiry, stage);
}

static void relieve(struct tg_suspect *suspect, const struct inquiry *inquiry, int rank, size_t period,
                    int64_t time)
{
    TG_APPEND(suspect->reliefs,
              (struct tg_relief){rank, (uint32_t)period, time,
                                 inquiry->table.times[tg_cell(inquiry->periods, period, rank)]});
}

/* The rank, in each period in which its excess is above this. */
static struct tg_suspect suspect_above(const struct inquiry *inquiry, int rank, enum tg_rhythm rhythm,
                                       double threshold)
{
    struct tg_suspect suspect = {inquiry->table.subject, TG_SCOPE_RANKS, rhythm};
    TG_APPEND(suspect.ranks, rank);
    for (size_t period = rhythm == TG_ONE_OFF ? 0 : 1; period < inquiry->periods->count; period++) {
        int64_t excess = inquiry->table.excess[tg_cell(inquiry->periods, period, rank)];
        if ((double)excess > threshold) {
            inquiry->values[TG_APPEND(suspect.periods, (uint32_t)period)] = excess;
            suspect.total += excess;
            relieve(&suspect, inquiry, rank, period, excess);
        }
    }
    suspect.delay = tg_median(inquiry->values, suspect.periods.count);
    return suspect;
}

static bool keep_if(bool wanted, struct inquiry *inquiry, struct tg_suspect suspect)
{
    for (size_t i = 0; wanted && i < suspect.ranks.count; i++)
        inquiry->accused[suspect.ranks.items[i]] = true;
    if (wanted)
        TG_APPEND(*inquiry->suspects, suspect);
    else
        tg_suspect_free(&suspect);
    return wanted;
}

static bool try_steady(struct inquiry *inquiry, int rank)
{
    double size = (double)(inquiry->typical[rank] - inquiry->bias), sum = 0;
    size_t count = column(inquiry, inquiry->table.excess, rank);
    if (count < 2 || size <= 0 || size < share(inquiry, STEADY_SHARE) || size < 3.5 * inquiry->spread)
        return false;
    /* Clipped, so that one stall does not pass for a lasting delay. */
    for (size_t i = 0; i < count; i++)
        sum += fmin(fmax((double)(inquiry->values[i] - inquiry->bias), size - 2 * inquiry->noise),
                    size + 2 * inquiry->noise);
    struct tg_suspect suspect = suspect_above(inquiry, rank, TG_STEADY, size / 3);
    return keep_if(sum >= 4.5 * inquiry->noise * sqrt((double)count) &&
                       10 * suspect.periods.count >= 7 * count,
                   inquiry, suspect);
}

static bool try_recurring(struct inquiry *inquiry, int rank)
{
    double threshold =
        fmax(fmax(share(inquiry, RECURRING_SHARE), 5 * inquiry->noise), on_host(inquiry, RECURRING_FLOOR));
    const struct tg_stage *stage = &inquiry->stages->items[inquiry->stages->of_rank[rank]];
    struct tg_suspect suspect = suspect_above(inquiry, rank, TG_RECURRING, threshold);
    size_t own = suspect.periods.count;
    bool often = own >= 5 || (own >= 3 && 4 * own >= column(inquiry, inquiry->table.excess, rank));
    for (size_t i = 0; often && i < stage->ranks.count; i++) {
        inquiry->values[i] = 0;
        for (size_t period = 1; period < inquiry->periods->count; period++)
            inquiry->values[i] +=
                (double)inquiry->table.excess[tg_cell(inquiry->periods, period, stage->ranks.items[i])] >
                threshold / 2;
    }
    /* Far more often than the median peer. */
    return keep_if(often && (int64_t)own >= 3 * tg_baseline(inquiry->values, stage->ranks.count, false),
                   inquiry, suspect);
}

static bool try_one_off(struct inquiry *inquiry, int rank)
{
    /* Ranks start their profilers at different times, so a late start says something only if it is all there
     * is. */
    bool is_start = inquiry->table.subject == TG_BEFORE_WINDOW;
    if (inquiry->table.subject == TG_ALL_HOST_WORK || (is_start && inquiry->periods->count > 2))
        return false;
    /* In a single period, the other ranks are all that shows the noise. */
    double least = share(inquiry, ONE_OFF_SHARE);
    if (inquiry->periods->count == 2 && !is_start)
        least = fmin(least, fmax(share(inquiry, ONLY_PERIOD_SHARE), 8 * inquiry->spread));
    double threshold =
        fmax(fmax(least, 8 * inquiry->noise),
             fmax(2.5 * (double)inquiry->outlier, is_start ? 0 : on_host(inquiry, ONE_OFF_FLOOR)));
    struct tg_suspect suspect = suspect_above(inquiry, rank, TG_ONE_OFF, threshold);
    return keep_if(suspect.periods.count > 0, inquiry, suspect);
}

/* In this share of the periods, and this many, some rank is slow here, but not the same one. */
static bool try_moving(struct inquiry *inquiry, double threshold, double often, size_t fewest)
{
    const struct tg_periods *periods = inquiry->periods;
    struct tg_suspect suspect = {inquiry->table.subject, TG_SCOPE_MOVING, TG_STEADY};
    size_t *times_slowest = tg_allocate((size_t)periods->world_size, sizeof *times_slowest), most_times = 0,
           present = 0;
    for (size_t period = 1; period < periods->count; period++) {
        const int64_t *excess = &inquiry->table.excess[tg_cell(periods, period, 0)];
        int slowest = TG_NONE;
        for (int rank = 0; rank < periods->world_size; rank++)
            if (inquiry->table.present[tg_cell(periods, period, rank)] && !inquiry->accused[rank] &&
                (slowest == TG_NONE || excess[rank] > excess[slowest]))
                slowest = rank;
        present += slowest != TG_NONE;
        if (slowest == TG_NONE || (double)excess[slowest] <= threshold)
            continue;
        inquiry->values[TG_APPEND(suspect.periods, (uint32_t)period)] = excess[slowest];
        suspect.total += excess[slowest];
        times_slowest[slowest]++;
        for (int rank = 0; rank < periods->world_size; rank++)
            if (excess[rank] > 0 && !inquiry->accused[rank])
                relieve(&suspect, inquiry, rank, period, excess[rank]);
    }
    for (int rank = 0; rank < periods->world_size; rank++) {
        most_times = TG_MAX(most_times, times_slowest[rank]);
        if (times_slowest[rank] > 0)
            TG_APPEND(suspect.ranks, rank);
    }
    free(times_slowest);
    size_t affected = suspect.periods.count;
    suspect.delay = tg_median(inquiry->values, affected);
    bool is_spread = 3 * most_times <= 2 * affected && (suspect.ranks.count > 2 || periods->world_size <= 3);
    return keep_if(affected >= fewest && (double)affected >= often * (double)present && is_spread, inquiry,
                   suspect);
}

/* False too for jitter, from which a rank's own delays can still stand out. */
static bool try_either_moving(struct inquiry *inquiry, double noise)
{
    double plain = share(inquiry, MOVING_SHARE),
           faint = fmin(plain, fmax(share(inquiry, RECURRING_SHARE), 5 * noise));
    if (!try_moving(inquiry, fmax(faint, on_host(inquiry, MOVING_FLOOR)), 0.7, 3) &&
        !try_moving(inquiry, fmax(fmax(plain, 8 * noise), on_host(inquiry, ONE_OFF_FLOOR)), 0.25, 5))
        return false;
    struct tg_suspect *suspect = &TG_LAST(*inquiry->suspects);
    suspect->is_jitter =
        tg_subject_class(suspect->subject) == TG_HOST_WORK && (double)suspect->delay < 5 * noise;
    for (size_t i = 0; suspect->is_jitter && i < suspect->reliefs.count; i++)
        suspect->reliefs.items[i].time = TG_MIN(suspect->reliefs.items[i].time, llround(5 * noise));
    for (size_t i = 0; suspect->is_jitter && i < suspect->ranks.count; i++)
        inquiry->accused[suspect->ranks.items[i]] = false;
    return !suspect->is_jitter;
}

/* The cure shares the work out evenly, so the other stages get slower. */
static void relieve_stage(struct tg_suspect *suspect, const struct inquiry *inquiry, const int64_t *loads,
                          size_t heavy)
{
    double mean = 0;
    for (size_t stage = 0; stage < inquiry->stages->count; stage++)
        mean += (double)loads[stage] / (double)inquiry->stages->count;
    int64_t moved = loads[heavy] - llround(mean);
    for (int rank = 0; rank < inquiry->periods->world_size; rank++) {
        int stage = inquiry->stages->of_rank[rank];
        for (size_t period = 1; stage != TG_NONE && loads[stage] > 0 && period < inquiry->periods->count;
             period++) {
            double fraction = (double)moved / (double)loads[stage] /
                              ((size_t)stage == heavy ? 1 : 1 - (double)inquiry->stages->count);
            relieve(
                suspect, inquiry, rank, period,
                llround(fraction * (double)inquiry->table.times[tg_cell(inquiry->periods, period, rank)]));
        }
    }
}

static void try_stages(struct inquiry *inquiry)
{
    const struct tg_stages *stages = inquiry->stages;
    int64_t *loads = tg_allocate(stages->count, sizeof *loads),
            *of_ranks = tg_allocate((size_t)inquiry->periods->world_size, sizeof *of_ranks);
    size_t heavy = 0;
    for (size_t stage = 0; stage < stages->count; stage++) {
        for (size_t i = 0; i < stages->items[stage].ranks.count; i++)
            of_ranks[i] = tg_median(
                inquiry->values, column(inquiry, inquiry->table.times, stages->items[stage].ranks.items[i]));
        loads[stage] = tg_low_median(of_ranks, stages->items[stage].ranks.count);
        heavy = loads[stage] > loads[heavy] ? stage : heavy;
    }
    for (size_t stage = 0; stage < stages->count; stage++)
        of_ranks[stage] = loads[stage];
    struct tg_suspect suspect = {inquiry->table.subject, TG_SCOPE_STAGE, TG_STEADY,
                                 .delay = loads[heavy] - tg_baseline(of_ranks, stages->count, false)};
    for (size_t i = 0; i < stages->items[heavy].ranks.count; i++)
        TG_APPEND(suspect.ranks, stages->items[heavy].ranks.items[i]);
    for (uint32_t period = 1; period < inquiry->periods->count; period++)
        if (inquiry->table.present[tg_cell(inquiry->periods, period, *stages->items[heavy].ranks.items)])
            TG_APPEND(suspect.periods, period);
    suspect.total = suspect.delay * (int64_t)suspect.periods.count;
    relieve_stage(&suspect, inquiry, loads, heavy);
    keep_if(suspect.delay > 0 && (double)suspect.delay >= share(inquiry, STAGE_SHARE), inquiry, suspect);
    free(loads);
    free(of_ranks);
}

static void inquire(struct tg_suspects *suspects, const struct tg_usage *usage, uint32_t subject)
{
    size_t world_size = (size_t)usage->periods->world_size;
    struct inquiry inquiry = {suspects,
                              usage->periods,
                              usage->stages,
                              tg_compare(usage, subject),
                              tg_allocate(tg_cell_count(usage->periods), sizeof(int64_t)),
                              tg_allocate(world_size, sizeof(int64_t)),
                              tg_allocate(world_size, sizeof(bool))};
    double noise = 0;
    for (const struct tg_stage *stage = usage->stages->items;
         stage < usage->stages->items + usage->stages->count; stage++) {
        survey(&inquiry, stage);
        noise = fmax(noise, inquiry.noise);
        for (size_t i = 0; i < stage->ranks.count; i++)
            try_steady(&inquiry, stage->ranks.items[i]);
    }
    /* Transfers are erratic even on a healthy network, so only a steady excess counts. */
    bool is_transfer = tg_subject_class(subject) == TG_TRANSFER;
    bool moves = !is_transfer && subject != TG_BEFORE_WINDOW && try_either_moving(&inquiry, noise);
    for (const struct tg_stage *stage = usage->stages->items;
         !moves && !is_transfer && stage < usage->stages->items + usage->stages->count; stage++) {
        survey(&inquiry, stage);
        for (size_t i = 0; i < stage->ranks.count; i++)
            if (!inquiry.accused[stage->ranks.items[i]] && !try_recurring(&inquiry, stage->ranks.items[i]))
                try_one_off(&inquiry, stage->ranks.items[i]);
    }
    if (tg_is_sum(subject) && usage->stages->count > 1)
        try_stages(&inquiry);
    tg_comparison_free(&inquiry.table);
    free(inquiry.values);
    free(inquiry.typical);
    free(inquiry.accused);
}

void tg_find_suspects(struct tg_suspects *suspects, const struct tg_usage *usage)
{
    const struct tg_periods *periods = usage->periods;
    double least = (double)periods->typical_length * WORTH_A_LOOK * (double)(periods->count - 1);
    for (uint32_t activity = 0; activity < tg_activity_count(usage->graph); activity++)
        if (tg_class_of(activity) <= TG_TRANSFER && !tg_map_find(&usage->graph->uneven, activity) &&
            (double)tg_usage_most(usage, activity) > (activity == TG_BEFORE_WINDOW ? 0 : least))
            inquire(suspects, usage, activity);
    inquire(suspects, usage, TG_ALL_HOST_WORK);
    inquire(suspects, usage, TG_ALL_GPU_WORK);
}

void tg_suspect_free(struct tg_suspect *suspect)
{
    free(suspect->ranks.items);
    free(suspect->periods.items);
    free(suspect->reliefs.items);
}
