#include "analysis/monitor/onset.h"

#include <math.h>

#include "analysis/verdict/statistics.h"

/* Returns the time by which the rank, or else the job, was slow in this period. */
static double excess_in(const struct tg_course *course, const struct tg_course_period *period,
                        struct tg_baseline baseline)
{
    if (baseline.rank == TG_NONE)
        return period->length - baseline.pace * (double)period->progress;
    const struct tg_course_cell *cell = tg_cells_of_period(course, period->number) + baseline.rank;
    return cell->work - (cell->work > period->low_work ? period->low_work : period->high_work) -
           baseline.level * period->length;
}

/* The excess in a typical one of the shown blocks. */
struct present_excess {
    double share; /* of the block's time */
    double peak;  /* the largest of a period */
};

static struct present_excess find_present_excess(const struct tg_course *course, struct tg_baseline baseline)
{
    struct tg_weighted shares[TG_SHOWN_BLOCKS], peaks[TG_SHOWN_BLOCKS];
    for (int back = 1; back <= TG_SHOWN_BLOCKS; back++) {
        struct tg_interval periods = tg_course_block(course, course->block_count - back)->periods;
        double sum = 0, peak = 0, length = 0;
        for (int64_t number = periods.first; number < periods.end; number++) {
            const struct tg_course_period *period = tg_course_period(course, number);
            if (!period || period->is_left_out)
                continue;
            double excess = excess_in(course, period, baseline);
            sum += excess;
            peak = fmax(peak, excess);
            length += period->length;
        }
        shares[back - 1] = (struct tg_weighted){sum / fmax(length, 1), 1};
        peaks[back - 1] = (struct tg_weighted){peak, 1};
    }
    return (struct present_excess){tg_quantile(&(struct tg_weighted_values){shares, TG_SHOWN_BLOCKS}, 0.5),
                                   tg_quantile(&(struct tg_weighted_values){peaks, TG_SHOWN_BLOCKS}, 0.5)};
}

/* No period counts for more than the slowdown's own do, so that an earlier stall cannot draw the start to
 * itself. */
struct tg_onset tg_find_onset(const struct tg_course *course, struct tg_baseline baseline,
                              struct tg_interval periods)
{
    const struct tg_course_block *shown = tg_course_block(course, course->block_count - TG_SHOWN_BLOCKS);
    struct tg_onset onset = {shown->periods.first, shown->start};
    struct present_excess present = find_present_excess(course, baseline);
    double sum = 0, best = 0;
    for (int64_t number = periods.end - 1; number >= periods.first; number--) {
        const struct tg_course_period *period = tg_course_period(course, number);
        if (!period || period->is_left_out)
            continue;
        double score = excess_in(course, period, baseline) - present.share * period->length / 2;
        sum += fmax(fmin(score, present.peak), -present.peak);
        if (sum > best) {
            best = sum;
            onset = (struct tg_onset){number, period->start};
        }
    }
    return onset;
}
