/* The public C API. tracegather.h says what each function does. */
#include "tracegather.h"

#include "core/clock.h"
#include "runtime/control/helpers.h"
#include "runtime/control/windows.h"
#include "runtime/entry.h"
#include "runtime/ranges.h"
#include "runtime/record.h"
#include "runtime/session.h"
#include "runtime/torch/steps.h"

/* The address of this variable names our stack of ranges, apart from those of NVTX's domains. */
static const char api_domain;

static struct tg_label label_of(const char *name)
{
    return (struct tg_label){.name = name ? name : ""};
}

static void begin_step(uint64_t unused)
{
    (void)unused;
    if (!tg_session_start())
        return;
    tg_torch_yield_steps();
    tg_record_step();
}

static void switch_capture(uint64_t on)
{
    if (tg_session_start())
        (on ? tg_windows_start_capture : tg_windows_stop_capture)(tg_session);
}

void tracegather_step(void)
{
    if (!tg_enter_now_or_soon(begin_step, 0))
        tg_count_turned_away();
}

void tracegather_start(void)
{
    tg_enter_now_or_soon(switch_capture, true);
}

void tracegather_stop(void)
{
    tg_enter_now_or_soon(switch_capture, false);
}

static bool has_stopped_packing(const struct tg_control *control)
{
    return control->shared.failed || control->shared.agent_lost;
}

enum tracegather_status tracegather_flush(void)
{
    struct tg_control *control = tg_session_start();
    if (!control || control->setup.is_waiting)
        return TRACEGATHER_FAILED;
    int64_t start = tg_now();
    tg_windows_deliver(control);
    /* If the other ranks never came to the last flush, they are not worth another wait. */
    bool is_futile = control->program.flush_abandoned > control->gather.flush_committed;
    int64_t flush = ++control->program.flush_requested;
    tg_control_wake_agent(control);

    /* Even a rank that has failed waits here, because the others cannot commit unless it advances the
     * gather. */
    struct tg_helper_watch watch = {0};
    struct tg_stall stall = {0};
    while (control->gather.flush_committed < flush) {
        uint64_t progress = tg_outbox_committed(control) + control->gather.bytes_moved;
        bool is_overdue = is_futile || tg_stalled_for(&stall, progress) > control->settings.timeout;
        void (*drive)(void) = tg_session_drive_gather;
        if (drive)
            drive();
        else if (!tg_agent_is_working(control, &watch))
            tg_agent_report_loss(control);
        bool will_commit = !watch.gone && (!is_overdue || control->launch.world_size == 1) &&
                           tg_gather_will_commit(control, drive != NULL);
        bool will_pack = control->agent.flush_packed < flush && !has_stopped_packing(control);
        if (!will_commit && !will_pack)
            break;
        tg_sleep(200 * TG_MICROSECOND);
    }
    if (control->gather.flush_committed < flush)
        control->program.flush_abandoned = flush;
    tg_record_overhead("tracegather_flush", start);
    if (has_stopped_packing(control))
        return TRACEGATHER_FAILED;
    return control->gather.flush_committed >= flush ? TRACEGATHER_OK : TRACEGATHER_DEFERRED;
}

void tracegather_push(const char *name)
{
    if (!tg_enter_to_record())
        return;
    if (tg_session_start())
        tg_range_push_name(&api_domain, label_of(name).name, true);
    tg_leave();
}

void tracegather_pop(void)
{
    if (!tg_enter())
        return;
    if (tg_session_start())
        tg_range_pop(&api_domain);
    tg_leave();
}

uint64_t tracegather_range_start(const char *name)
{
    struct tg_label label = label_of(name);
    if (!tg_enter_to_record())
        return 0;
    uint64_t range = tg_session_start() ? tg_span_start(&label, true) : 0;
    tg_leave();
    return range;
}

static void end_span(uint64_t range)
{
    if (tg_session_start())
        tg_span_end(range);
}

void tracegather_range_end(uint64_t range)
{
    if (range)
        tg_enter_now_or_soon(end_span, range);
}

static void record_instant(enum tg_event_kind kind, struct tg_label label)
{
    if (!tg_enter_to_record())
        return;
    if (tg_session_start())
        tg_record_instant(kind, &label);
    tg_leave();
}

void tracegather_mark(const char *name)
{
    record_instant(TG_MARK, label_of(name));
}

void tracegather_counter(const char *name, double value)
{
    struct tg_new_arg arg = {.key = "value", .type = TG_ARG_REAL, .value = tg_real_to_bits(value)};
    record_instant(TG_COUNTER, (struct tg_label){label_of(name).name, &arg, 1});
}
