/* Finds the slices that stand for whole steps, whichever way the steps were marked. */
#ifndef TG_ANALYSIS_STEPS_H
#define TG_ANALYSIS_STEPS_H

#include "store/cursor.h"

#define TG_PROFILER_STEP "ProfilerStep"

struct tg_step_marking {
    const char *range; /* The name that --step-range gave. `length` is 0 if there is none. */
    size_t length;
};

struct tg_step_marking tg_step_marking(const struct tg_trace *trace);

/* Says whether this is a step of tracegather_step(), a range that --step-range named, or a ProfilerStep#N. */
bool tg_is_step(const struct tg_step_marking *marking, const struct tg_item *item);

/* Says whether the name is ProfilerStep# and a number. */
bool tg_is_profiler_step(const char *name);

/* Says whether this is the slice that torch.profiler lays over all that it recorded. That is no work of the
 * job. */
bool tg_is_whole_recording(const struct tg_item *item);

#endif
