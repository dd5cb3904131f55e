/* Charges each wait to the rank and activity where the time first went: the delay-cost method of Boehme and
 * others (ACM TOPC 3(2), 2016). A rank that was late because it had waited passes its share on. */
#ifndef TG_ANALYSIS_VERDICT_BLAME_H
#define TG_ANALYSIS_VERDICT_BLAME_H

#include "analysis/verdict/periods.h"

/* A rank counts each instant of waiting once, however many of its actors wait then. */
struct tg_counted_wait {
    const struct tg_actor *actor;
    const struct tg_join *join;
    int64_t counted;
};

struct tg_charge {
    int rank;
    uint32_t activity;
    double cost;       /* nanoseconds of waiting on other ranks */
    int64_t occasions; /* late arrivals that it was the main cause of */
    int64_t last_arrival;
};

struct tg_blame {
    TG_ARRAY(struct tg_counted_wait) waits;
    TG_ARRAY(struct tg_charge) charges;
    double *by_cell;
    double unexplained;
    double within_clock_error; /* a part of that */
};

void tg_blame_waits(struct tg_blame *blame, const struct tg_job_graph *graph,
                    const struct tg_periods *periods);
void tg_blame_free(struct tg_blame *blame);

static inline const struct tg_side *tg_awaited_side(const struct tg_job_graph *graph,
                                                    const struct tg_join *join)
{
    return &graph->matching->sides.items[join->released_by];
}

#endif
