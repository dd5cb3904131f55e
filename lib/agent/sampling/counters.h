/* Reads the system's counters for a rank: those of its processes, its cgroup, its cores, its GPUs and its
 * node's network. The sampler's thread owns the struct. */
#ifndef TG_AGENT_SAMPLING_COUNTERS_H
#define TG_AGENT_SAMPLING_COUNTERS_H

#include "core/batch.h"
#include "runtime/control/control.h"

struct tg_counters;

/* What the sampler has seen of the rank since the last reading. */
struct tg_rank_activity {
    const pid_t *processes;
    size_t process_count;
    int64_t running, runnable; /* These are the sums over all threads. */
    int threads, busy_threads; /* A busy thread was running or runnable for a tenth of the time or more. */
    const pid_t *busy;         /* These are the ids of the busy threads. */
};

struct tg_counters *tg_counters_open(const struct tg_control *control);
void tg_counters_close(struct tg_counters *counters);

/* Adds readings to the batch for the time since the last call. With no batch, it only begins an interval. */
void tg_counters_read(struct tg_counters *counters, const struct tg_rank_activity *activity, int64_t now,
                      struct tg_batch *batch);

#endif
