#include "report/heat.h"

#include <math.h>

double tg_heat(const struct tg_stragglers *result, int rank, size_t first_period, size_t count)
{
    double most = 0;
    for (size_t period = first_period; period < TG_MIN(first_period + count, result->periods.count); period++)
        most = fmax(most, result->caused_by_cell[tg_cell(&result->periods, period, rank)]);
    return most / (double)(TG_MAX(result->ranks.count, 2) - 1);
}

double tg_full_heat(const struct tg_stragglers *result)
{
    double most = 1, period = (double)result->periods.typical_length;
    for (size_t i = 0; i < result->ranks.count; i++)
        most = fmax(most, tg_heat(result, result->ranks.items[i].rank, 1, result->periods.count));
    return fmax(fmin(most, period / 2), fmax(period / (result->findings.count > 0 ? 20 : 4), 1));
}

int64_t tg_period_label(const struct tg_periods *periods, size_t period)
{
    return periods->are_steps ? periods->steps[period] : (int64_t)period - 1;
}
