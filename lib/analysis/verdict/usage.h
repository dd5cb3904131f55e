/* Each rank's time in each activity in each period, and how far that is above its peers'. */
#ifndef TG_ANALYSIS_VERDICT_USAGE_H
#define TG_ANALYSIS_VERDICT_USAGE_H

#include "analysis/verdict/periods.h"
#include "analysis/verdict/stages.h"

/* A subject is an activity, or one of these sums. */
#define TG_ALL_HOST_WORK (UINT32_MAX - 1)
#define TG_ALL_GPU_WORK (UINT32_MAX - 2)

static inline bool tg_is_sum(uint32_t subject)
{
    return subject == TG_ALL_HOST_WORK || subject == TG_ALL_GPU_WORK;
}

static inline enum tg_time_class tg_subject_class(uint32_t subject)
{
    return subject == TG_ALL_GPU_WORK    ? TG_GPU_WORK
           : subject == TG_ALL_HOST_WORK ? TG_HOST_WORK
                                         : tg_class_of(subject);
}

static inline bool tg_is_part_of(uint32_t activity, uint32_t subject)
{
    return tg_is_sum(subject)
               ? activity != TG_BEFORE_WINDOW && tg_class_of(activity) == tg_subject_class(subject)
               : activity == subject;
}

struct tg_use {
    int64_t time;
    uint32_t activity, period;
    int rank;
};

struct tg_usage {
    const struct tg_job_graph *graph;
    const struct tg_periods *periods;
    const struct tg_stages *stages;
    TG_ARRAY(struct tg_use) uses; /* by activity, then rank */
    size_t *first_use;            /* by activity, and one more */
};

void tg_usage_build(struct tg_usage *usage, const struct tg_job_graph *graph,
                    const struct tg_periods *periods, const struct tg_stages *stages);
void tg_usage_free(struct tg_usage *usage);

/* The most time that any rank has in the activity. */
int64_t tg_usage_most(const struct tg_usage *usage, uint32_t activity);

/* Tables by period and rank. */
struct tg_comparison {
    uint32_t subject;
    int64_t *times, *excess;
    bool *present;       /* recorded, and so is a peer */
    bool *most_are_slow; /* by stage */
};

struct tg_comparison tg_compare(const struct tg_usage *usage, uint32_t subject);
void tg_comparison_free(struct tg_comparison *comparison);

/* What a peer with nothing wrong has: for a value above it, the lower median of the others; or the lower
 * quartile. Sorts the values. */
int64_t tg_baseline(int64_t *values, size_t count, bool most_are_slow);

#endif
