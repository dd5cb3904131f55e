/* Weighted quantiles, which a few wild values do not move. */
#ifndef TG_ANALYSIS_VERDICT_STATISTICS_H
#define TG_ANALYSIS_VERDICT_STATISTICS_H

#include "core/array.h"

struct tg_sample {
    double value, weight;
};

struct tg_samples {
    struct tg_sample *items;
    size_t count, capacity;
};

/* The lowest value at or below which this share of the weight lies, or 0 if there is none. It sorts the
 * samples. */
double tg_quantile(struct tg_samples *samples, double share);

#endif
