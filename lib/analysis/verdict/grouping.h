/* Decides which ranks' delays in one subject belong together. */
#ifndef TG_ANALYSIS_VERDICT_GROUPING_H
#define TG_ANALYSIS_VERDICT_GROUPING_H

#include "analysis/verdict/candidates.h"

/* Appends the candidates of one group, whose peer sets have been compared. They have no cures yet. */
void tg_group_delays(struct tg_candidates *candidates, const struct tg_comparison *comparison,
                     const struct tg_peers *peers, size_t group);

#endif
