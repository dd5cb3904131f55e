/* The trace's alerts, with the few fields that the text and the page show. */
#ifndef TG_REPORT_ALERT_LIST_H
#define TG_REPORT_ALERT_LIST_H

#include "store/trace.h"

struct tg_listed_alert {
    char *kind, *message;
    int64_t step; /* It is TG_NONE if the alert has none. */
    int64_t time; /* It is on the trace's clock, and not before the origin. */
};

struct tg_alert_list {
    struct tg_listed_alert *items;
    size_t count, capacity;
};

/* An alert that cannot be read is left out. The result needs tg_alert_list_free. */
struct tg_alert_list tg_list_alerts(const struct tg_trace *trace);
void tg_alert_list_free(struct tg_alert_list *alerts);

/* Returns a line such as "slowdown at step 312: Rank 1 ...", for the caller to escape and to free. */
char *tg_say_alert(const struct tg_trace *trace, const struct tg_listed_alert *alert);

#endif
