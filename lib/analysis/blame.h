/* Charges each wait to the rank and activity where the time first went: the delay-cost method of Boehme and
 * others (ACM TOPC 3(2), 2016). A rank that was late because it had waited passes its share on. */
#ifndef TG_ANALYSIS_BLAME_H
#define TG_ANALYSIS_BLAME_H

#include "analysis/timeline.h"

struct tg_charge {
    int rank;
    uint32_t activity;
    double cost;       /* nanoseconds of waiting on other ranks */
    int64_t occasions; /* late arrivals that it was the main cause of */
    int64_t last_arrival;
};

struct tg_charges {
    struct tg_charge *items;
    size_t count, capacity;
};

void tg_charge_waits(const struct tg_trace *trace, const struct tg_matching *matching,
                     const struct tg_waits *waits, const struct tg_timelines *timelines,
                     struct tg_charges *charges);

#endif
