/* Bounds the clocks that a job left unmeasured, because it died or had no MPI, by its own communication.
 *
 * This module finds the ranks that share a clock, matches the trace's operations, and turns the estimates of
 * analysis/clocks/driver.h into clock samples. The caller stores the samples. */
#ifndef TG_AGENT_RECOVERY_CLOCKS_H
#define TG_AGENT_RECOVERY_CLOCKS_H

#include "agent/recovery/merge.h"
#include "core/text.h"

/* Appends samples that are later than each rank's last one, where they narrow its bound. Returns false if the
 * trace cannot be read. */
bool tg_bound_clocks(const struct tg_trace *trace, struct tg_clock_notes *samples);

/* Does the same from the communication in these windows alone. */
bool tg_bound_clocks_in(const struct tg_trace *trace, struct tg_interval windows,
                        struct tg_clock_notes *samples);

#endif
