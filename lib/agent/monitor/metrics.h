/* Keeps the file of --metrics, in the text format that Prometheus reads. docs/monitor.md lists the metrics.
 */
#ifndef TG_AGENT_MONITOR_METRICS_H
#define TG_AGENT_MONITOR_METRICS_H

#include "agent/monitor/alerts.h"

struct tg_metrics_facts {
    const struct tg_watch *watch;
    const struct tg_alerts *alerts;
    const struct tg_rank_note *notes; /* Each rank has one, which is zeroed until it has arrived. */
    int64_t windows;
    bool is_running, is_hung;
};

/* Replaces the file. Returns false, with the cause in errno, if it cannot. */
bool tg_write_metrics(const char *path, struct tg_metrics_facts facts);

#endif
