/* Charges each wait to the rank and activity where the time first went: the delay-cost method of Boehme and
 * others (ACM TOPC 3(2), 2016). A rank that was late because it had waited passes its share on. */
#ifndef TG_ANALYSIS_VERDICT_BLAME_H
#define TG_ANALYSIS_VERDICT_BLAME_H

#include "analysis/verdict/periods.h"

/* A rank counts each instant of waiting once, however many of its locations wait then. */
struct tg_counted_wait {
    const struct tg_location *location;
    const struct tg_wait *wait;
    int64_t counted; /* 0 for a wait that another section owns */
};

struct tg_charge {
    int rank;
    uint32_t activity, period;
    int64_t cost; /* nanoseconds of waiting on other ranks */
};

/* The waiting that is charged to nobody. */
enum tg_unexplained {
    TG_BY_THE_TRACER,
    TG_WITHIN_CLOCK_ERROR,
    TG_BY_UNMATCHED, /* the late rank was in communication whose other side is unknown */
    TG_BY_UNKNOWN,
    TG_UNEXPLAINED_COUNT,
};

struct tg_blame {
    TG_ARRAY(struct tg_counted_wait) waits;
    TG_ARRAY(struct tg_charge) charges;
    int64_t unexplained[TG_UNEXPLAINED_COUNT];
    float *lateness; /* by segment: the share of it that kept some rank waiting */
};

/* Sections are blamed from the last to the first. `inheritance` carries the costs that a section passes on to
 * the waits of earlier ones; it may be NULL. */
void tg_blame_waits(struct tg_blame *blame, const struct tg_job_graph *graph,
                    const struct tg_periods *periods, struct tg_map *propagated_costs);
void tg_blame_free(struct tg_blame *blame);

static inline const struct tg_endpoint *tg_awaited_endpoint(const struct tg_job_graph *graph,
                                                            const struct tg_wait *wait)
{
    return &graph->matching->endpoints.items[wait->released_by % graph->matching->endpoints.count];
}

#endif
