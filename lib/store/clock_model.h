/* A rank's clock against its reference's, piecewise linear between samples, with a bound on the error.
 * docs/clocks.md gives the assumptions. */
#ifndef TG_STORE_CLOCK_MODEL_H
#define TG_STORE_CLOCK_MODEL_H

#include <stddef.h>

#include "core/notes.h"

struct tg_clock_model {
    const struct tg_clock_note *samples; /* at least one, by rising time */
    size_t count;
    double max_drift, max_wander; /* as fractions */
};

struct tg_clock_estimate {
    int64_t offset, error;
};

/* At a time on the rank's own clock. */
struct tg_clock_estimate tg_clock_estimate(const struct tg_clock_model *model, int64_t time);

/* The largest error between two times, and at every sample. */
int64_t tg_clock_widest_error(const struct tg_clock_model *model, int64_t begin, int64_t end);

#endif
