/* Reads the alerts that --capture monitor has raised (docs/monitor.md). */
#ifndef TG_STORE_ALERTS_H
#define TG_STORE_ALERTS_H

#include "store/trace.h"

/* Each item is one line of JSON, without its line break. */
struct tg_stored_alerts {
    char **items;
    size_t count, capacity;
};

/* Returns the alerts in the order in which they were raised. A damaged trace may hold any text, so whoever
 * passes one on as JSON must check it. The result needs tg_stored_alerts_free. */
struct tg_stored_alerts tg_read_alerts(const struct tg_trace *trace);
void tg_stored_alerts_free(struct tg_stored_alerts *alerts);

#endif
