/* The monitor is the part of rank 0's agent that serves --capture monitor. It follows up one sign at a time.
 *
 *     packets --> the watch --sign--> an order to all ranks --window--> the judge --> the watch --> alerts.h
 *                 (analysis/monitor)  (orders.h, keeper.h)              (judge.h)     is it news?
 *
 * A silence of rank 0 goes straight to the judge, since no summaries come while a job hangs. */
#ifndef TG_AGENT_MONITOR_MONITOR_H
#define TG_AGENT_MONITOR_MONITOR_H

#include "agent/monitor/keeper.h"
#include "store/writer.h"

struct tg_monitor;

/* The keeper is rank 0's own. It and the writer must outlive the monitor. */
struct tg_monitor *tg_monitor_open(struct tg_control *control, const struct tg_keeper *keeper,
                                   struct tg_writer *writer);

/* Does what is due, after a commit. `clocks_are_due` says that the trace will soon have better clocks. */
void tg_monitor_serve(struct tg_monitor *monitor, bool clocks_are_due);

/* Whether it waits for a window or a judge, of which no doorbell tells. */
bool tg_monitor_is_busy(const struct tg_monitor *monitor);

/* Finishes the sign that is being followed up, within a few seconds, and frees the monitor. */
void tg_monitor_close(struct tg_monitor *monitor);

#endif
