/* Weighted quantiles. The verdict uses them in place of means, because a few wild values do not move them. */
#ifndef TG_ANALYSIS_VERDICT_STATISTICS_H
#define TG_ANALYSIS_VERDICT_STATISTICS_H

#include "core/array.h"

struct tg_weighted {
    double value, weight;
};

struct tg_weighted_values {
    struct tg_weighted *items;
    size_t count, capacity;
};

/* Returns the lowest value at or below which this share of the weight lies, or 0 if there are none. It
 * sorts the values. */
double tg_quantile(struct tg_weighted_values *values, double share);

#endif
