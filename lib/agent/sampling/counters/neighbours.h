/* Finds who has used the cores for which the rank waits. A scan has two stages:
 *
 *     1. Read the CPU clock of every process. That opens no file, and takes about a microsecond for each.
 *     2. For those that have run since the last scan, read on which cores their threads ran last.
 *
 * A rank that does not wait costs only one first stage, at its start. A zeroed struct has not scanned yet. */
#ifndef TG_AGENT_SAMPLING_COUNTERS_NEIGHBOURS_H
#define TG_AGENT_SAMPLING_COUNTERS_NEIGHBOURS_H

#include <sched.h>

#include "agent/sampling/counters/activity.h"
#include "agent/sampling/counters/rows.h"

struct tg_neighbours {
    struct tg_map process_times, thread_times; /* They map an id to its CPU time at the last scan. */
    struct tg_pace pace;
    int64_t runnable;  /* The rank has waited this long since the last scan. */
    int64_t waited_at; /* It last waited at this time. */
};

/* `runnable` is 0 unless the rank has waited notably in the time of `out`. */
void tg_read_neighbours(struct tg_neighbours *neighbours, const struct tg_rank_activity *activity,
                        const cpu_set_t *allowed, int64_t runnable, struct tg_rows_out out);
void tg_neighbours_close(struct tg_neighbours *neighbours);

#endif
