/* Bounds, by a job's own communication, the clocks that its end left unmeasured. */
#ifndef TG_AGENT_RECOVERY_CLOCKS_H
#define TG_AGENT_RECOVERY_CLOCKS_H

#include "agent/recovery/merge.h"

/* Appends samples that are later than each rank's last, where they narrow its bound. */
bool tg_bound_clocks(const struct tg_trace *trace, struct tg_clock_notes *samples);

#endif
