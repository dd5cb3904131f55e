/* Reads the GPUs and InfiniBand on a thread of its own, since a driver may take long to answer, or never
 * answer. The sampler asks for readings and collects them at its next call, so it never waits. There is no
 * thread until there is a device. */
#ifndef TG_AGENT_SAMPLING_COUNTERS_DEVICES_H
#define TG_AGENT_SAMPLING_COUNTERS_DEVICES_H

#include "agent/sampling/counters/rows.h"

struct tg_devices;

/* All ranks of a node read the same ports, so each does it less often the more there are. */
struct tg_devices *tg_devices_open(int ranks_on_node);
void tg_read_devices(struct tg_devices *devices, struct tg_rows_out out);
void tg_devices_close(struct tg_devices *devices);

#endif
