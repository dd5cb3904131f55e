/* Plans what-if changes: the time that an imagined fix would remove from each cell, or add to it. Each
 * candidate gets two. In `removed` its extra time vanishes, and in `balanced` the peers share it evenly.
 * what_if.h replays the job with them. */
#ifndef TG_ANALYSIS_VERDICT_CHANGES_H
#define TG_ANALYSIS_VERDICT_CHANGES_H

#include "analysis/verdict/candidates.h"

/* Fills in the candidate's `removed`, `balanced` and `is_rebalanced`. `comparison` is that of its subject,
 * and `late_starts` that of TG_BEFORE_WINDOW. */
void tg_plan_changes(struct tg_candidate *candidate, const struct tg_comparison *comparison,
                     const struct tg_comparison *late_starts, const struct tg_peers *peers);

/* Returns the change that gives all peers the same work in every period. The caller frees its items. */
struct tg_change tg_balance_all_work(const struct tg_activity_table *table, const struct tg_peers *peers);

#endif
