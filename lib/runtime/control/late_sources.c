#include "runtime/control/late_sources.h"

/* Returns the first of these windows that ended after this time, or `closed` if none did. */
static int64_t first_after(const struct tg_control *control, int64_t first, int64_t closed, int64_t time)
{
    first = TG_MAX(first, closed - TG_HISTORY / 2);
    while (first < closed && control->windows.closed[first % TG_HISTORY].end <= time)
        first++;
    return first;
}

bool tg_late_source_reached(struct tg_control *control, int64_t time)
{
    int64_t closed = control->windows.closed_count, before = control->windows.undelivered_plus_one - 1;
    int64_t undelivered = before < 0 ? closed : first_after(control, before, closed, time);
    control->windows.undelivered_plus_one = (int32_t)undelivered + 1;
    if (before >= 0 && undelivered > before)
        tg_control_wake_agent(control);
    return undelivered < closed;
}

void tg_late_source_ended(struct tg_control *control)
{
    control->windows.undelivered_plus_one = 0;
}

int64_t tg_windows_delivered(const struct tg_control *control, int64_t known, int64_t closed)
{
    int64_t undelivered = (int64_t)control->windows.undelivered_plus_one - 1;
    if (undelivered < 0 || undelivered >= closed)
        return closed;
    return first_after(control, TG_MAX(undelivered, known), closed, tg_now() - TG_DELIVERY_TIMEOUT);
}

void tg_gpu_source_report(struct tg_control *control, const struct tg_control **owed_to, bool owes)
{
    /* A process may have moved to another control block since its last report. */
    bool owed = *owed_to == control;
    *owed_to = owes ? control : NULL;
    if (!control->program.uses_gpu)
        control->program.uses_gpu = true;
    if (owes && !owed)
        control->windows.owing_sources++;
    else if (!owes && owed && --control->windows.owing_sources == 0 && tg_is_monitored(control))
        tg_control_wake_agent(control);
}

bool tg_gpu_events_are_delivered(const struct tg_control *control)
{
    return !control->windows.warming_up && control->windows.owing_sources == 0;
}
