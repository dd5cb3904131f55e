/* Replays a what-if on a table of summaries. The ranks of a component meet at the end of each period in which
 * they communicate, so such a period lasts as long as its busiest rank needs, and then the transfer. */
#ifndef TG_ANALYSIS_VERDICT_SUMMED_REPLAY_H
#define TG_ANALYSIS_VERDICT_SUMMED_REPLAY_H

#include "analysis/verdict/what_if.h"

/* This is tg_replay_what_ifs for such a table. */
void tg_replay_on_table(struct tg_what_ifs *what_ifs, const struct tg_activity_table *table,
                        const struct tg_peers *peers);

#endif
