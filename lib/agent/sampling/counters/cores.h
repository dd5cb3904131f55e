/* Reads which cores the rank's busy threads may use, and how much of those a hypervisor steals. A zeroed
 * struct has read nothing yet. */
#ifndef TG_AGENT_SAMPLING_COUNTERS_CORES_H
#define TG_AGENT_SAMPLING_COUNTERS_CORES_H

#include <sched.h>

#include "agent/sampling/counters/activity.h"
#include "agent/sampling/counters/rows.h"

struct tg_cores {
    cpu_set_t allowed;
    char list[256];
    struct tg_pace steal_pace;
    TG_ARRAY(int64_t) stolen; /* It has the ticks of each core since the node's start. */
};

void tg_read_cores(struct tg_cores *cores, const struct tg_rank_activity *activity, struct tg_rows_out out);
void tg_cores_close(struct tg_cores *cores);

#endif
