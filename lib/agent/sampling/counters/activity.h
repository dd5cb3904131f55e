/* What the sampler has seen of the rank since the last reading. It tells the readers of counters where to
 * look. The sampler owns the arrays. */
#ifndef TG_AGENT_SAMPLING_COUNTERS_ACTIVITY_H
#define TG_AGENT_SAMPLING_COUNTERS_ACTIVITY_H

#include <stdint.h>
#include <sys/types.h>

struct tg_rank_activity {
    const pid_t *processes;
    size_t process_count;
    int64_t running, runnable; /* These are the sums over all threads. */
    int threads, busy_threads; /* A busy thread was running or runnable for a tenth of the time or more. */
    const pid_t *busy;         /* These are the ids of the busy threads. */
};

#endif
