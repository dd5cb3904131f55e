/* Where the trace cannot show who holds the job up, the verdict says so, and gives no all-clear. */
#ifndef TG_ANALYSIS_VERDICT_BLIND_SPOTS_H
#define TG_ANALYSIS_VERDICT_BLIND_SPOTS_H

#include "analysis/verdict/verdict.h"

/* The verdict has its findings. This gives it its kind, and its reason or caveat. */
void tg_decide_verdict_kind(struct tg_verdict *verdict, const struct tg_activity_table *table,
                            const struct tg_selection *selection, const struct tg_parameters *parameters);

#endif
