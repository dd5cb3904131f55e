/* Explains findings by the summaries' thread times. Those cover a whole step, waits included, and a thread
 * that waits may spin or sleep. So both are tried, and a mechanism is named only if both give it. */
#ifndef TG_ANALYSIS_VERDICT_SUMMED_MECHANISM_H
#define TG_ANALYSIS_VERDICT_SUMMED_MECHANISM_H

#include "analysis/verdict/why/explain.h"

/* Fills in the finding's `why`. Returns false if the trace is damaged. */
bool tg_explain_by_sums(struct tg_delay delay, const struct tg_selection *selection,
                        const struct tg_activity_table *table, const struct tg_peers *peers);

#endif
