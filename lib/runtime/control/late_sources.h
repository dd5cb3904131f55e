/* A source such as CUPTI has a window's last events only some time after the window has closed. The program
 * does not wait for them. The agent does, for a limited time, so that a window is whole when it is committed.
 * Events that come later still are added to their window afterwards. */
#ifndef TG_RUNTIME_CONTROL_LATE_SOURCES_H
#define TG_RUNTIME_CONTROL_LATE_SOURCES_H

#include "core/clock.h"
#include "runtime/control/control.h"

#define TG_DELIVERY_TIMEOUT (2 * TG_SECOND)

/* The source says that it has recorded all events that began before this time. From its first call on, the
 * agent waits for it. Returns whether that was not enough for the windows that have closed. */
bool tg_late_source_reached(struct tg_control *control, int64_t time);

void tg_late_source_ended(struct tg_control *control);

/* Returns how many of the `closed` windows need no more waiting. That is at least `known`. */
int64_t tg_windows_delivered(const struct tg_control *control, int64_t known, int64_t closed);

/* A monitored rank closes no window. So each source that traces a GPU also says whether it runs or still
 * holds events. `owed_to` is the source's own variable, which starts as NULL and is guarded by its lock. */
void tg_gpu_source_report(struct tg_control *control, const struct tg_control **owed_to, bool owes);

/* Whether a monitored rank's GPU sources are off, and all their events are in the spool. That may never come,
 * as when a kernel hangs or the next request follows at once, so wait for TG_DELIVERY_TIMEOUT at most. */
bool tg_gpu_events_are_delivered(const struct tg_control *control);

#endif
