/* The job's time in a replay without some of the suspects. */
#ifndef TG_ANALYSIS_VERDICT_CURE_H
#define TG_ANALYSIS_VERDICT_CURE_H

#include "analysis/graph/replay.h"
#include "analysis/verdict/suspects.h"

/* `cured` has a bit for each suspect. */
int64_t tg_time_when_cured(const struct tg_replay *replay, const struct tg_usage *usage,
                           const struct tg_suspects *suspects, uint32_t cured);

#endif
