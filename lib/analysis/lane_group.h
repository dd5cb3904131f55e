/* For time_pairing.c: finds the ranks that take part in the operations of one lane. */
#ifndef TG_ANALYSIS_LANE_GROUP_H
#define TG_ANALYSIS_LANE_GROUP_H

#include "analysis/time_pairing.h"

/* One side, from its post to its completion. */
struct tg_visit {
    int64_t start, end;
    const struct tg_timed_endpoint *timed;
    const struct tg_endpoint *endpoint;
};

/* Sides of one rank and one kind, by their ends. */
struct tg_visits {
    struct tg_visit *items;
    size_t count, capacity;
};

/* Another rank, as a lane sees it. */
struct tg_partner {
    const struct tg_visits *visits;
    int64_t shift;  /* by which its GPU's times are ahead of the lane's */
    int64_t slack;  /* by which the clocks may still disagree */
    size_t met;     /* how often it met the lane; 0 if it missed too much to be a member */
    size_t at_odds; /* how often it did its operation at another time, and did not merely lose an event */
    double scatter; /* of its ends around the lane's */
    const struct tg_visit *first_missed; /* of the lane's operations, or NULL */
};

struct tg_partners {
    struct tg_partner *items;
    size_t count, capacity;
};

/* The partner's unpaired side that runs together with this one and ends nearest to it, or NULL. */
const struct tg_visit *tg_counterpart(const struct tg_partner *partner, const struct tg_visit *visit);

/* Takes all ranks that have the lane's kind of operation, and leaves the other members of its group. `world`
 * is the number of selected ranks. */
void tg_keep_lane_group(struct tg_partners *partners, const struct tg_visits *lane, size_t world);

#endif
