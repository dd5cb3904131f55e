/* Says when a late rank simply had more tokens than its peers. Two things must hold. In the affected steps it
 * has more in some module. And step by step, most of its extra time lies in the model's work, and is no more
 * than those tokens could cost. Attention makes that the square of their ratio at worst. */
#ifndef TG_ANALYSIS_VERDICT_WHY_TOKENS_H
#define TG_ANALYSIS_VERDICT_WHY_TOKENS_H

#include "analysis/verdict/why/explain.h"

/* Sets the `tokens` of the findings that they explain, and makes their kind TG_KIND_MORE_WORK. Call it after
 * tg_explain_delays. Returns false if the trace is damaged. */
bool tg_explain_by_tokens(const struct tg_delay *delays, size_t count, struct tg_sections *sections,
                          const struct tg_activity_table *table, const struct tg_peers *peers);

#endif
