/* What a job's own communication says about its clocks: nobody leaves a meeting before everyone has entered
 * it. An offset is how far a clock is ahead, and is taken as constant over the meetings given. */
#ifndef TG_ANALYSIS_CLOCKS_SOLVER_H
#define TG_ANALYSIS_CLOCKS_SOLVER_H

#include "core/array.h"

#define TG_AWAITED_BY_NOBODY INT64_MIN /* as `entered` */
#define TG_AWAITS_NOBODY INT64_MAX     /* as `left` */

/* On the side's own clock, and within a quarter of the range of int64_t. */
struct tg_attendance {
    int64_t entered, left;
    uint32_t clock;
};

/* A zeroed struct with a number of clocks has no meetings. */
struct tg_meetings {
    size_t clock_count;
    int64_t slack; /* by how much one may seem to leave too soon */
    TG_ARRAY(struct tg_attendance) endpoints;
    TG_ARRAY(size_t) ends; /* of each meeting's sides */
};

/* INT64_MIN and INT64_MAX where there is no bound. */
struct tg_offset_range {
    int64_t lowest, highest;
};

/* Makes a meeting of the sides appended since the last. */
void tg_meetings_close(struct tg_meetings *meetings);
void tg_meetings_free(struct tg_meetings *meetings);

/* The slack that these offsets need. */
int64_t tg_meetings_violation(const struct tg_meetings *meetings, const int64_t *offsets);

/* About the least slack that any offsets need, searched for from these. It is 0 unless clocks drift or the
 * times err. */
int64_t tg_meetings_least_slack(const struct tg_meetings *meetings, const int64_t *offsets);

/* Every offset from the reference's that the meetings allow, through any chain of them. */
void tg_meetings_bound(const struct tg_meetings *meetings, uint32_t reference,
                       struct tg_offset_range *ranges);

/* Moves offsets to nearby ones that the meetings allow. Allowed ones stay, and so does the reference's if all
 * start within their bounds from it. */
void tg_meetings_fit(const struct tg_meetings *meetings, int64_t *offsets);

#endif
