/* Traces a slow transfer to a link: one pair of ranks, on different nodes, whose messages are slow. */
#ifndef TG_ANALYSIS_VERDICT_LINKS_H
#define TG_ANALYSIS_VERDICT_LINKS_H

#include "analysis/verdict/candidates.h"

/* Sets each candidate's `link`, and merges two candidates that are the ends of the same link. A slow transfer
 * with no link is discarded, unless it is sustained and far above the noise. */
void tg_find_links(struct tg_candidates *candidates, const struct tg_activity_table *table,
                   const struct tg_parameters *parameters);

#endif
