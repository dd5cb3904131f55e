#include "report/heat.h"

#include <math.h>

double tg_heat(const struct tg_stragglers *result, int rank, size_t first_period, size_t count)
{
    double most = 0;
    for (size_t period = first_period;
         period < TG_MIN(first_period + count, result->table.periods.numbers.count); period++)
        most =
            fmax(most, (double)result->table.cells.items[tg_cell(&result->table.periods, period, rank)].cost);
    return most / (double)(TG_MAX(result->ranks.count, 2) - 1);
}

double tg_darkest_heat(const struct tg_stragglers *result)
{
    double most = 1, period = (double)result->typical_length;
    for (size_t i = 0; i < result->ranks.count; i++)
        most = fmax(most, tg_heat(result, result->ranks.items[i], 1, result->table.periods.numbers.count));
    return fmax(fmin(most, period / 2), fmax(period / (result->verdict.findings.count > 0 ? 20 : 4), 1));
}

int64_t tg_period_number(const struct tg_periods *periods, size_t period)
{
    return period > 0 && period < periods->numbers.count ? periods->numbers.items[period] : TG_NONE;
}
