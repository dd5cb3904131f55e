/* Reads the system's counters for a rank: those of its processes, its cgroup, its cores, its GPUs and its
 * node's network. The sampler's thread owns the struct. */
#ifndef TG_AGENT_SAMPLING_COUNTERS_H
#define TG_AGENT_SAMPLING_COUNTERS_H

#include "agent/sampling/counters/activity.h"
#include "core/batch.h"
#include "runtime/control/control.h"

struct tg_counters;

struct tg_counters *tg_counters_open(const struct tg_control *control);
void tg_counters_close(struct tg_counters *counters);

/* Adds readings to the batch for the time since the last call. With no batch, it only begins an interval. */
void tg_counters_read(struct tg_counters *counters, const struct tg_rank_activity *activity, int64_t now,
                      struct tg_batch *batch);

#endif
