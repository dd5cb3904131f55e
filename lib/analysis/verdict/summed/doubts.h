/* Says where step summaries are blind, for ../blind_spots.h. Each result is allocated, or NULL. */
#ifndef TG_ANALYSIS_VERDICT_SUMMED_DOUBTS_H
#define TG_ANALYSIS_VERDICT_SUMMED_DOUBTS_H

#include "analysis/verdict/verdict.h"

/* Returns why the summaries allow no verdict, whatever was found. */
char *tg_what_summaries_lack(const struct tg_verdict *verdict, const struct tg_activity_table *table,
                             const struct tg_peers *peers, const struct tg_parameters *parameters);

/* Returns a warning if there are signs of a delay that the summaries hide. */
char *tg_what_summaries_hide(const struct tg_verdict *verdict, const struct tg_activity_table *table,
                             const struct tg_peers *peers, const struct tg_parameters *parameters);

#endif
