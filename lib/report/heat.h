/* The values of the heat map, which has a row for each rank and a column for one or more periods. A rank's
 * heat in a period is the waiting that it caused, divided by the number of other ranks. The text and the page
 * share these functions. */
#ifndef TG_REPORT_HEAT_H
#define TG_REPORT_HEAT_H

#include "analysis/verdict/stragglers.h"

/* Returns how many periods each column must cover. Period 0 is not shown. */
static inline size_t tg_periods_per_column(const struct tg_stragglers *result, size_t max_columns)
{
    return TG_MAX((result->table.periods.numbers.count - 1 + max_columns - 1) / max_columns, 1);
}

/* Returns the rank's highest heat in `count` periods from `first_period` on, in nanoseconds. */
double tg_heat(const struct tg_stragglers *result, int rank, size_t first_period, size_t count);

/* Returns the heat that gets the darkest shade. It has a floor, so that a healthy job looks pale. */
double tg_darkest_heat(const struct tg_stragglers *result);

/* Returns the number of the period's step or round, or TG_NONE for the time before the first step. */
int64_t tg_period_number(const struct tg_periods *periods, size_t period);

#endif
