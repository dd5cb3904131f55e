/* Models how far a rank's clock is ahead of its reference rank's. The offset is piecewise linear between
 * samples, and comes with a bound on its error. docs/clocks.md gives the assumptions. */
#ifndef TG_STORE_CLOCK_MODEL_H
#define TG_STORE_CLOCK_MODEL_H

#include <stddef.h>

#include "core/notes.h"

struct tg_clock_model {
    const struct tg_clock_note *samples; /* There is at least one, and they are sorted by time. */
    size_t count;
    double max_drift, max_wander; /* Both are fractions, not parts per million. */
};

struct tg_clock_estimate {
    int64_t offset, error;
};

/* `time` is on the rank's own clock. */
struct tg_clock_estimate tg_clock_estimate(const struct tg_clock_model *model, int64_t time);

/* Returns the largest error between the two times or at any sample. */
int64_t tg_clock_widest_error(const struct tg_clock_model *model, int64_t begin, int64_t end);

#endif
