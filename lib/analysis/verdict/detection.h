#ifndef TG_ANALYSIS_VERDICT_DETECTION_H
#define TG_ANALYSIS_VERDICT_DETECTION_H

#include "analysis/verdict/candidates.h"

void tg_find_candidates(struct tg_candidates *candidates, const struct tg_activity_table *table,
                        const struct tg_peers *peers, const struct tg_parameters *parameters);

#endif
