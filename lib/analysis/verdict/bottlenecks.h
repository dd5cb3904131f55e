/* What slows all ranks alike: the POP efficiencies, the bottlenecks, and where the waiting goes. */
#ifndef TG_ANALYSIS_VERDICT_BOTTLENECKS_H
#define TG_ANALYSIS_VERDICT_BOTTLENECKS_H

#include "analysis/verdict/findings.h"

/* The verdict has its findings. */
void tg_find_bottlenecks(struct tg_verdict *verdict, struct tg_ideal_lengths ideal,
                         const struct tg_activity_table *table, const struct tg_peers *peers,
                         const struct tg_parameters *parameters);

#endif
