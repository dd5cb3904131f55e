/* Decides the kind of verdict. A blind spot is time that the trace cannot explain, such as waits within the
 * clocks' error. Where blind spots could hide a straggler, the verdict is "unknown" with a reason, never
 * "none". */
#ifndef TG_ANALYSIS_VERDICT_BLIND_SPOTS_H
#define TG_ANALYSIS_VERDICT_BLIND_SPOTS_H

#include "analysis/verdict/verdict.h"

/* Sets the verdict's kind, and its reason or caveat. The findings must be filled in already; they are removed
 * if a blind spot may have caused them. */
void tg_decide_verdict_kind(struct tg_verdict *verdict, const struct tg_activity_table *table,
                            const struct tg_peers *peers, const struct tg_selection *selection,
                            const struct tg_parameters *parameters);

#endif
