/* Compares ranks period by period. A period is a step or, in a trace without steps, a tenth of its time. */
#ifndef TG_ANALYSIS_PERIODS_H
#define TG_ANALYSIS_PERIODS_H

#include "analysis/timeline.h"

struct tg_periods {
    const struct tg_matching *matching;
    const struct tg_timelines *timelines;
    int world_size;
    bool are_steps;
    TG_ARRAY(int64_t) keys; /* each one's step, which is TG_NONE before the first; or its start */
    int64_t *recorded;      /* tables are by period, then rank: here, the job's own time */
    int64_t typical_length;
    int64_t wall_time; /* the mean over ranks of all recorded time */
    int rank_count;    /* with any */
};

void tg_periods_build(struct tg_periods *periods, int world_size, const struct tg_matching *matching,
                      const struct tg_timelines *timelines);
void tg_periods_free(struct tg_periods *periods);

/* As an activity: all but waiting and the tracer's work. */
#define TG_ANY_WORK (UINT32_MAX - 1)

/* Allocates a table of each rank's time in the activity, less the median of the other ranks'. */
int64_t *tg_periods_excess(const struct tg_periods *periods, uint32_t activity);

static inline size_t tg_period_cell(const struct tg_periods *periods, size_t period, int rank)
{
    return period * (size_t)periods->world_size + (size_t)rank;
}

/* The time before the first step. */
static inline bool tg_period_is_setup(const struct tg_periods *periods, size_t period)
{
    return periods->are_steps && periods->keys.items[period] == TG_NONE;
}

/* The upper of the middle two. Sorts the values; 0 if there are none. */
int64_t tg_median(int64_t *values, size_t count);

#endif
