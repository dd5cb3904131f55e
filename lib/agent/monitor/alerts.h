/* Puts an alert into words and JSON, and gives it to standard error, the trace, the spool folder's file for
 * Python, and --on-alert. docs/monitor.md documents each key. */
#ifndef TG_AGENT_MONITOR_ALERTS_H
#define TG_AGENT_MONITOR_ALERTS_H

#include "agent/monitor/hooks.h"
#include "agent/monitor/judge.h"
#include "analysis/monitor/watch.h"
#include "store/writer.h"

/* X(enumerator, name in JSON and in the metrics) */
#define TG_ALERT_KINDS(X) \
    X(TG_SLOWDOWN_ALERT, "slowdown") \
    X(TG_STALL_ALERT, "stall") \
    X(TG_HANG_ALERT, "hang") \
    X(TG_RECOVERY_ALERT, "recovery")

enum tg_alert_kind {
    TG_ALERT_KINDS(TG_ENUMERATOR) TG_ALERT_KIND_COUNT
};

const char *tg_alert_kind_name(enum tg_alert_kind kind);

struct tg_alerts {
    const struct tg_control *control;
    const struct tg_course *course;
    struct tg_writer *writer;
    struct tg_hooks hooks;
    int32_t counts[TG_ALERT_KIND_COUNT];
};

/* Raises the alert for a sign. `window` is TG_NONE if none was kept. */
void tg_alert_of_sign(struct tg_alerts *alerts, const struct tg_sign *sign, const struct tg_answer *answer,
                      int64_t window);

/* Only says on standard error that a stall's window has been kept. */
void tg_mention_stall(const struct tg_alerts *alerts, const struct tg_sign *sign, int64_t window);

struct tg_hang_seen {
    int64_t since; /* It is on rank 0's clock. */
    int64_t step;
    struct tg_ranks culprits;
};

void tg_alert_of_hang(struct tg_alerts *alerts, const struct tg_hang_seen *hang,
                      const struct tg_answer *answer);
void tg_alert_of_end_of_hang(struct tg_alerts *alerts, const struct tg_hang_seen *hang);

#endif
