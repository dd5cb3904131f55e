/* Finds the clock offsets that a set of synchronisation constraints allows.
 *
 * An offset is how far a clock is ahead. The solver takes it as constant over all the constraints that it is
 * given; driver.h deals with drift. Every array here has one item for each clock, and is the caller's. */
#ifndef TG_ANALYSIS_CLOCKS_SOLVER_H
#define TG_ANALYSIS_CLOCKS_SOLVER_H

#include "analysis/clocks/constraints.h"

/* An end that nothing bounds is INT64_MIN or INT64_MAX. */
struct tg_offset_range {
    int64_t lowest, highest;
};

/* Returns the slack that the constraints would need to allow these offsets. */
int64_t tg_solver_violation(const struct tg_constraints *constraints, const int64_t *offsets);

/* Returns about the least slack under which any offsets are allowed, and starts its search from these. The
 * result is 0 unless clocks drift or times are wrong. */
int64_t tg_solver_min_slack(const struct tg_constraints *constraints, const int64_t *offsets);

/* Finds the range of each clock's offset from the reference clock, through any chain of constraints. */
void tg_solver_bound(const struct tg_constraints *constraints, uint32_t reference,
                     struct tg_offset_range *ranges);

/* Moves the offsets to nearby ones that the constraints allow. Offsets that are allowed already stay. The
 * reference clock's stays too, if all start within their ranges. */
void tg_solver_fit(const struct tg_constraints *constraints, int64_t *offsets);

#endif
