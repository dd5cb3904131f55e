/* Finds when a slowdown that the latest blocks of a running job show has begun. */
#ifndef TG_ANALYSIS_MONITOR_ONSET_H
#define TG_ANALYSIS_MONITOR_ONSET_H

#include "analysis/monitor/course.h"

/* A period's excess is what it takes beyond this. */
struct tg_baseline {
    int rank;     /* It is TG_NONE for the whole job. */
    double level; /* The rank is already known to exceed its peers by this share of the time. */
    double pace;  /* This is the whole job's usual one. */
};

struct tg_onset {
    int64_t period, time;
};

/* Returns the one of these periods from which on the excess is nearer to its present value than to none. */
struct tg_onset tg_find_onset(const struct tg_course *course, struct tg_baseline baseline,
                              struct tg_interval periods);

#endif
