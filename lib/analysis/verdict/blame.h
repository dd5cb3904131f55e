/* Charges each wait to the rank and the activity that caused it, by the delay-cost method of Boehme and
 * others (ACM TOPC 3(2), 2016).
 *
 *     late rank   | [ load ............ ][ wait ][ compute ]|
 *     waiter      | [ load ][ compute ][ wait ............. ]|
 *                 ^ the two last synchronised here
 *
 * The waiter's wait is divided among the activities in which the late rank spent more time since then, and
 * the late rank's own waits. The share that falls on such a wait is propagated to whoever caused that one.
 *
 * A tg_blame describes one section (sections.h), and points into that section's graph. */
#ifndef TG_ANALYSIS_VERDICT_BLAME_H
#define TG_ANALYSIS_VERDICT_BLAME_H

#include "analysis/verdict/periods.h"

/* A wait for another rank. Several locations of a rank can wait at once, and `counted` leaves out the
 * overlap, so that the rank counts each instant once. */
struct tg_counted_wait {
    const struct tg_location *location;
    const struct tg_wait *wait;
    int64_t counted; /* 0 for a wait that another section owns */
};

/* The waiting that one rank caused with one activity in one period. */
struct tg_charge {
    int rank;
    uint32_t activity, period;
    int64_t cost; /* the nanoseconds that other ranks waited */
};

/* The reasons why waiting is charged to nobody. */
enum tg_unexplained {
    TG_BY_THE_TRACER,
    TG_WITHIN_CLOCK_ERROR,
    TG_BY_UNMATCHED, /* the late rank was in an operation that is unmatched */
    TG_BY_UNKNOWN,
    TG_UNEXPLAINED_COUNT,
};

struct tg_blame {
    TG_ARRAY(struct tg_counted_wait) waits;
    TG_ARRAY(struct tg_charge) charges;
    int64_t unexplained[TG_UNEXPLAINED_COUNT];
    float *lateness; /* by segment: the share of it that kept some rank waiting */
};

/* Sections must be passed from the last to the first, because costs propagate back in time.
 * `propagated_costs` carries them from one section to the waits of earlier ones; it may be NULL. */
void tg_blame_waits(struct tg_blame *blame, const struct tg_job_graph *graph,
                    const struct tg_periods *periods, struct tg_map *propagated_costs);
void tg_blame_free(struct tg_blame *blame);

/* Returns the rank whose arrival ended the wait, which must be one for another rank. */
int tg_awaited_rank(const struct tg_job_graph *graph, const struct tg_wait *wait);

#endif
