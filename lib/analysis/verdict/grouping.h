/* Decides which ranks' delays in one subject belong together, and makes a candidate of each such set. Ranks
 * with the same delay at the same times are one candidate. So is a load that is graded over the ranks, a
 * delay that moves between them, and the jitter that remains. */
#ifndef TG_ANALYSIS_VERDICT_GROUPING_H
#define TG_ANALYSIS_VERDICT_GROUPING_H

#include "analysis/verdict/candidates.h"

/* Appends the candidates of one component, whose peer sets must have been compared. Their what-if
 * changes are not planned yet. */
void tg_group_delays(struct tg_candidates *candidates, const struct tg_comparison *comparison,
                     const struct tg_peers *peers, size_t component);

#endif
