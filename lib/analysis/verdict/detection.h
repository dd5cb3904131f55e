/* Finds the candidates, as a pure function of the table. For each subject it compares the ranks with their
 * peers (comparison.h), groups the delays (grouping.h) and plans their what-if changes (changes.h). It then
 * discards duplicates. */
#ifndef TG_ANALYSIS_VERDICT_DETECTION_H
#define TG_ANALYSIS_VERDICT_DETECTION_H

#include "analysis/verdict/candidates.h"

/* Takes an empty list. The caller frees each candidate, and the list's items. */
void tg_find_candidates(struct tg_candidates *candidates, const struct tg_activity_table *table,
                        const struct tg_peers *peers, const struct tg_parameters *parameters);

#endif
