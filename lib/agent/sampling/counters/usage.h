/* Reads what the rank's processes use of the kernel: system time, page faults and bytes of I/O. A zeroed
 * struct follows no process yet. */
#ifndef TG_AGENT_SAMPLING_COUNTERS_USAGE_H
#define TG_AGENT_SAMPLING_COUNTERS_USAGE_H

#include <sys/types.h>

#include "agent/sampling/counters/rows.h"

struct tg_usage {
    TG_ARRAY(struct tg_process_usage) processes;
};

/* A process counts from the first call that names it, until the last. */
void tg_read_usage(struct tg_usage *usage, const pid_t *processes, size_t count, struct tg_rows_out out);
void tg_usage_close(struct tg_usage *usage);

#endif
