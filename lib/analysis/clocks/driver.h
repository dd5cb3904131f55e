/* Estimates clock offsets, each with a bound on its error, from a job's own communication. Both `import` and
 * the recovery of a trace whose clocks were not measured use it, each with its own parameters.
 *
 * Clocks drift, so the driver divides the run into equal intervals, and solves each one's constraints alone:
 *
 *   first                                           last
 *   |  interval 0  |  interval 1  |  interval 2  |
 *     collect constraints -> allow for drift -> range of each offset -> an offset in it, and its error
 *
 * The caller matches the operations, says which ranks share a clock, and stores the estimates. All offsets
 * are from clock 0. */
#ifndef TG_ANALYSIS_CLOCKS_DRIVER_H
#define TG_ANALYSIS_CLOCKS_DRIVER_H

#include "analysis/clocks/constraints.h"

/* Errors are capped here, so that they can be added to times. */
#define TG_MAX_CLOCK_ERROR (INT64_MAX / 8)

enum tg_drift_model {
    /* Every time is loosened by the most that its clock can drift until the time of the estimate. The bound
     * then assumes nothing but the maximum drift. */
    TG_DRIFT_EVERYWHERE,
    /* An offset is constant within an interval. If constant offsets fit the whole run, all intervals get
     * those, which keeps the durations of events exact. */
    TG_DRIFT_BETWEEN_INTERVALS,
};

struct tg_clock_parameters {
    int64_t min_interval; /* in nanoseconds */
    int64_t max_intervals;
    int64_t max_drift_ppm;
    enum tg_drift_model drift_model;
    bool uses_likely_waits;      /* Operations count whose waits are likely but not guaranteed. */
    bool absorbs_contradictions; /* Contradictory constraints widen the slack, in place of giving no bound. */
};

/* For a trace of our own, whose times are exact and whose header states the maximum drift. */
struct tg_clock_parameters tg_recorded_clock_parameters(int64_t max_drift_ppm);

/* For other profilers' files, whose times can be wrong, and whose operations may be paired by time. */
extern const struct tg_clock_parameters tg_imported_clock_parameters;

/* What the caller believes of an offset before the constraints are solved. */
struct tg_offset_guess {
    int64_t offset;
    int64_t scatter;    /* The ends of matched operations lie this far apart under that offset. */
    size_t collectives; /* The clock took part in this many in which all members wait for each other. */
};

struct tg_clock_problem {
    size_t clock_count;
    int64_t first, last; /* These are the times of the first and the last operation, roughly on clock 0. */

    /* Adds the constraints whose times lie in [begin, end) to an empty set, in the order of time. It also
     * sets their slack, to the error of the times. */
    void (*collect)(const void *context, int64_t begin, int64_t end, struct tg_constraints *constraints);
    const void *context;

    /* There is one guess for each clock. With NULL, the last collectives are taken to end at once. */
    const struct tg_offset_guess *guesses;
};

struct tg_offset_estimate {
    int64_t time; /* on the clock itself */
    int64_t offset;
    int64_t error; /* It is TG_NONE unless constraints bound the offset from both sides. */
};

/* The result, which tg_clock_fit_free frees. */
struct tg_clock_fit {
    size_t interval_count;
    int64_t max_drift_ppm;
    struct tg_interval_solution *intervals;
    struct tg_interval_solution *whole; /* of the whole run; NULL with TG_DRIFT_EVERYWHERE */
};

/* Whether an operation is to be collected. `all_overlap` says that all its ranks are known to have been in it
 * at one instant, which shows that an uneven exchange did make them wait. */
bool tg_constrains_clocks(const struct tg_clock_parameters *parameters,
                          const struct tg_participation *participation, bool all_overlap);

struct tg_clock_fit tg_fit_clocks(const struct tg_clock_problem *problem,
                                  const struct tg_clock_parameters *parameters);
void tg_clock_fit_free(struct tg_clock_fit *fit);

/* Returns a clock's estimate in one interval. With TG_DRIFT_BETWEEN_INTERVALS the other intervals bound it
 * too, as far as the drift over `recorded_for` nanoseconds allows. */
struct tg_offset_estimate tg_interval_estimate(const struct tg_clock_fit *fit, size_t interval,
                                               uint32_t clock, int64_t recorded_for);

/* Returns a clock's estimate if its offset were constant. It needs TG_DRIFT_BETWEEN_INTERVALS. */
struct tg_offset_estimate tg_constant_estimate(const struct tg_clock_fit *fit, uint32_t clock);

/* Returns about how far the constraints contradict each other under the best constant offsets. */
int64_t tg_clock_contradiction(const struct tg_clock_problem *problem);

/* Returns how far a clock drifts in this time at this rate, rounded down. */
static inline int64_t tg_drift(int64_t duration, int64_t ppm)
{
    return duration / 1000000 * ppm + duration % 1000000 * ppm / 1000000;
}

#endif
