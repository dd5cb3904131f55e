/* Notices a pipeline that has only one batch in flight, as an inference server's has under a light load:
 *
 *     stage 0   [work] send ............ [work] send
 *     stage 1               recv [work]              recv [work]
 *
 * The server's scheduler starts the next batch when the last stage is done, and that wait is not recorded. It
 * looks like work on the hosts of the earlier stages. */
#ifndef TG_ANALYSIS_VERDICT_IDLE_STAGES_H
#define TG_ANALYSIS_VERDICT_IDLE_STAGES_H

#include "analysis/verdict/verdict.h"

/* Returns an allocated reason for no verdict if a finding may be such a wait, or else NULL. */
char *tg_describe_idle_stages(const struct tg_verdict *verdict, const struct tg_activity_table *table);

#endif
