/* Finds the slices that stand for whole steps, whichever way the steps were marked. */
#ifndef TG_ANALYSIS_STEPS_H
#define TG_ANALYSIS_STEPS_H

#include "store/cursor.h"

#define TG_PROFILER_STEP "ProfilerStep"

struct tg_step_marking {
    const char *range; /* of --step-range; it does not end in a zero byte */
    size_t length;
};

struct tg_step_marking tg_step_marking(const struct tg_trace *trace);

/* A step of tracegather_step(), a range that --step-range named, or a ProfilerStep#N. */
bool tg_is_step(const struct tg_step_marking *marking, const struct tg_item *item);

/* Whether the name is ProfilerStep# and a number. */
bool tg_is_profiler_step(const char *name);

/* The slice that torch.profiler lays over all that it recorded. It is no work of the job. */
bool tg_is_whole_recording(const struct tg_item *item);

#endif
