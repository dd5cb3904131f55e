/* Reads how long the node's InfiniBand and RoCE ports wait to send, and their errors. A zeroed struct has no
 * port. */
#ifndef TG_AGENT_SAMPLING_COUNTERS_INFINIBAND_H
#define TG_AGENT_SAMPLING_COUNTERS_INFINIBAND_H

#include "agent/sampling/counters/rows.h"

#define TG_INFINIBAND_FOLDER "/sys/class/infiniband"

struct tg_infiniband {
    TG_ARRAY(struct tg_port_counter) counters;
    int active_ports;
};

/* Finds the counters of the ports that are active. Reading them may block, since the driver asks the
 * adapter's firmware. */
void tg_infiniband_open(struct tg_infiniband *infiniband);
void tg_read_infiniband(struct tg_infiniband *infiniband, struct tg_rows_out out);
void tg_infiniband_close(struct tg_infiniband *infiniband);

#endif
