/* Reads for how long a CPU limit has stopped the rank. The limit may be on its own cgroup or on an ancestor,
 * in version 1 or 2. A cgroup without a limit costs nothing. A zeroed struct knows no limit yet. */
#ifndef TG_AGENT_SAMPLING_COUNTERS_CGROUP_H
#define TG_AGENT_SAMPLING_COUNTERS_CGROUP_H

#include <sys/types.h>

#include "agent/sampling/counters/rows.h"

struct tg_cgroup {
    TG_ARRAY(struct tg_cpu_limit) limits;
    struct tg_pace search;
};

/* While the rank `waits` for a core, this also looks now and then for a limit that is new. */
void tg_read_cgroup(struct tg_cgroup *cgroup, pid_t process, bool waits, struct tg_rows_out out);
void tg_cgroup_close(struct tg_cgroup *cgroup);

#endif
