/* The rank-by-step heat map: how long each rank held up each other one, on average, in each period. */
#ifndef TG_REPORT_HEAT_H
#define TG_REPORT_HEAT_H

#include "analysis/verdict/stragglers.h"

/* Of the periods after period 0, those that a column covers when there are at most `most` columns. */
static inline size_t tg_periods_per_column(const struct tg_stragglers *result, size_t max_columns)
{
    return TG_MAX((result->table.periods.labels.count - 1 + max_columns - 1) / max_columns, 1);
}

/* The most in `count` periods from this one. */
double tg_heat(const struct tg_stragglers *result, int rank, size_t first_period, size_t count);

/* The heat that gets the darkest shade. It has a floor, so that a healthy job looks pale. */
double tg_darkest_heat(const struct tg_stragglers *result);

/* The step's number, or the round's. It is TG_NONE for the time before the first. */
int64_t tg_period_label(const struct tg_periods *periods, size_t period);

#endif
