/* Makes the suspects distinct, so that each delay is replayed and reported once. */
#ifndef TG_ANALYSIS_VERDICT_LINEUP_H
#define TG_ANALYSIS_VERDICT_LINEUP_H

#include "analysis/verdict/suspects.h"

enum {
    TG_MOST_SUSPECTS = 16
};

/* Leaves the largest, and those first. */
void tg_line_up(struct tg_suspects *suspects, const struct tg_trace *trace);

#endif
