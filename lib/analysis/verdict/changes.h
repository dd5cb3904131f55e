/* Works out what each of a candidate's two cures takes from, or adds to, each cell. */
#ifndef TG_ANALYSIS_VERDICT_CHANGES_H
#define TG_ANALYSIS_VERDICT_CHANGES_H

#include "analysis/verdict/candidates.h"

/* `starts` is the comparison of TG_BEFORE_WINDOW. */
void tg_plan_changes(struct tg_candidate *candidate, const struct tg_comparison *comparison,
                     const struct tg_comparison *late_starts, const struct tg_peers *peers);

/* The cure that gives all peers the same work in every period. The caller frees its items. */
struct tg_change tg_balance_all_work(const struct tg_activity_table *table, const struct tg_peers *peers);

#endif
