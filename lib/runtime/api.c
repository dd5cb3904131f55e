#include "tracegather.h"

#include "core/clock.h"
#include "runtime/control/helpers.h"
#include "runtime/control/windows.h"
#include "runtime/record.h"

/* Its address keeps our stack of ranges apart from those of NVTX. */
static const char api_domain;

static struct tg_label label_of(const char *name)
{
    return (struct tg_label){.name = name ? name : ""};
}

void tracegather_step(void)
{
    if (tg_session_start())
        tg_record_step();
}

void tracegather_start(void)
{
    if (tg_session_start())
        tg_windows_start_capture(tg_session);
}

void tracegather_stop(void)
{
    if (tg_session_start())
        tg_windows_stop_capture(tg_session);
}

enum tracegather_status tracegather_flush(void)
{
    struct tg_control *control = tg_session_start();
    if (!control || control->waiting)
        return TRACEGATHER_FAILED;
    int64_t start = tg_now();
    tg_windows_deliver(control);
    int64_t flush = ++control->link.flush_requested;
    tg_control_wake_agent(control);

    /* A rank that has failed still waits: the others' commit needs its turns in the gather. */
    struct tg_agent_watch watch = {0};
    while (control->link.flush_committed < flush) {
        void (*drive)(void) = tg_session_drive_gather;
        if (drive)
            drive();
        else if (!tg_agent_is_working(control, &watch))
            tg_agent_report_loss(control);
        bool waiting_is_useless = watch.gone || !tg_gather_will_commit(control, drive != NULL);
        if (waiting_is_useless &&
            (control->link.flush_packed >= flush || control->failed || control->link.agent_lost))
            break;
        tg_sleep(200 * TG_MICROSECOND);
    }
    tg_record_overhead("tracegather_flush", start);
    if (control->failed || control->link.agent_lost)
        return TRACEGATHER_FAILED;
    return control->link.flush_committed >= flush ? TRACEGATHER_OK : TRACEGATHER_DEFERRED;
}

void tracegather_push(const char *name)
{
    if (tg_session_start())
        tg_range_push_name(&api_domain, label_of(name).name, true);
}

void tracegather_pop(void)
{
    if (tg_session_start())
        tg_range_pop(&api_domain);
}

uint64_t tracegather_range_start(const char *name)
{
    struct tg_label label = label_of(name);
    return tg_session_start() ? tg_span_start(&label, true) : 0;
}

void tracegather_range_end(uint64_t range)
{
    if (tg_session_start())
        tg_span_end(range);
}

void tracegather_mark(const char *name)
{
    struct tg_label label = label_of(name);
    if (tg_session_start())
        tg_record_instant(TG_MARK, &label);
}

void tracegather_counter(const char *name, double value)
{
    struct tg_new_arg arg = {.key = "value", .type = TG_ARG_REAL, .value = tg_real_to_bits(value)};
    struct tg_label label = {label_of(name).name, &arg, 1};
    if (tg_session_start())
        tg_record_instant(TG_COUNTER, &label);
}
