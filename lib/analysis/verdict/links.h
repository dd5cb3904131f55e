/* Finds the pair of ranks whose messages are behind a slow transfer. */
#ifndef TG_ANALYSIS_VERDICT_LINKS_H
#define TG_ANALYSIS_VERDICT_LINKS_H

#include "analysis/verdict/candidates.h"

/* Gives candidates their `link`, and makes one of those that are the two ends of the same. It discards
 * slow transfers that have no link, unless they last and are far above the noise. */
void tg_find_links(struct tg_candidates *candidates, const struct tg_activity_table *table,
                   const struct tg_parameters *parameters);

#endif
