/* Finds what slows all ranks alike, and so is no straggler: slow input, serialisation, transfers, kernel
 * launches and jitter. It also computes the efficiencies, and divides the ranks' waiting among its
 * reasons. */
#ifndef TG_ANALYSIS_VERDICT_BOTTLENECKS_H
#define TG_ANALYSIS_VERDICT_BOTTLENECKS_H

#include "analysis/verdict/findings.h"

/* Fills in the verdict's `efficiency`, `bottlenecks` and `waiting`. Its findings must be filled in
 * already. */
void tg_find_bottlenecks(struct tg_verdict *verdict, struct tg_ideal_lengths ideal,
                         const struct tg_activity_table *table, const struct tg_peers *peers,
                         const struct tg_parameters *parameters);

#endif
