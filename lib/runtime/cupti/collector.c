#include "runtime/cupti/collector.h"

#include <semaphore.h>

#include "core/log.h"
#include "runtime/control/late_sources.h"
#include "runtime/control/windows.h"
#include "runtime/cupti/buffers.h"
#include "runtime/cupti/calls.h"
#include "runtime/cupti/records.h"
#include "runtime/devices.h"
#include "runtime/nccl/kernels.h"
#include "runtime/pending.h"
#include "runtime/thread.h"

#define WATCH_INTERVAL (50 * TG_MILLISECOND)
#define FLUSH_INTERVAL (500 * TG_MILLISECOND)
#define SHORTEST_POLL TG_MILLISECOND
#define LONG_WINDOW (600 * TG_SECOND)

/* calls.h has the kinds of CUDA calls. */
static const struct {
    CUpti_ActivityKind kind;
    bool essential;
} kinds[] = {
    /* Two kinds must stay out: KERNEL makes kernels run one at a time, and GRAPH_TRACE hides the kernels
     * of a graph. */
    {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, true},
    {CUPTI_ACTIVITY_KIND_MEMCPY, true},
    {CUPTI_ACTIVITY_KIND_MEMSET, true},
    {CUPTI_ACTIVITY_KIND_MEMCPY2, false},
    {CUPTI_ACTIVITY_KIND_SYNCHRONIZATION, false},
    {CUPTI_ACTIVITY_KIND_CUDA_EVENT, false},
    {CUPTI_ACTIVITY_KIND_OVERHEAD, false},
};

enum state {
    PAUSED,
    COLLECTING,
    CLOSED,
};

/* This lock serialises switching and flushing. The buffer callbacks must not take it, since they run
 * inside a flush. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic enum state state;
static _Atomic int64_t started_at, start_count;
/* The work launched before `awaited_until` is wanted soon, and that before `recorded_until` is recorded. */
static _Atomic int64_t awaited_until, recorded_until;
static _Atomic bool driver_is_ready, has_failed, is_pausing, last_window_closed;
static _Atomic bool kinds_are_left_on; /* Another profiler took over while our kinds were enabled. */
static sem_t doorbell;
static void (*on_finish)(void);
static bool clock_is_checkable;
static _Thread_local bool clock_was_read;

static uint64_t read_clock(void)
{
    clock_was_read = true;
    tg_stamp_catch_up();
    return (uint64_t)tg_now();
}

static bool cupti_reads_our_clock(void)
{
    clock_was_read = false;
    return tg_cuda.cuptiGetTimestamp && tg_cuda.cuptiGetTimestamp(&(uint64_t){0}) == CUPTI_SUCCESS &&
           clock_was_read;
}

static void wake_watcher(void)
{
    sem_post(&doorbell);
}

static void disable_kinds(void)
{
    for (size_t i = 0; i < TG_COUNT(kinds); i++)
        tg_cuda.cuptiActivityDisable(kinds[i].kind);
}

/* The calls come first, so that no work is reported without its launch. */
static bool enable_kinds(void)
{
    bool enabled = tg_calls_start();
    for (size_t i = 0; enabled && i < TG_COUNT(kinds); i++) {
        CUptiResult result = tg_cuda.cuptiActivityEnable(kinds[i].kind);
        enabled = !kinds[i].essential || tg_cupti_succeeded(result, "enable activity tracing");
    }
    if (!enabled) {
        disable_kinds();
        tg_calls_stop();
    }
    return enabled;
}

static bool holds_wanted_records(void)
{
    return tg_buffers_hold_news() && (tg_gpu_window_step() || recorded_until < awaited_until);
}

/* The caller holds the lock. */
static void report_debt(void)
{
    static const struct tg_control *owed_to;
    if (tg_session->settings.sources & TG_SOURCE_CUDA)
        tg_gpu_source_report(tg_session, &owed_to,
                             state == COLLECTING || (state == PAUSED && recorded_until < awaited_until));
}

static void become_closed(void)
{
    state = CLOSED;
    report_debt();
    tg_late_source_ended(tg_session);
    tg_pending_set_loss(TG_PENDING_CUPTI, false);
}

/* Takes the lock, and returns whether CUPTI is still ours. A profiler that starts later cannot subscribe,
 * but it can replace the clock and the buffers. A replaced clock is how we notice. */
static bool enter(void)
{
    pthread_mutex_lock(&lock);
    if (state != CLOSED && has_failed) {
        tg_cupti_abandon();
        tg_record_dropped(TG_DROP_CUPTI, holds_wanted_records() ? 1 : 0);
        become_closed();
    } else if (state != CLOSED && clock_is_checkable && !cupti_reads_our_clock()) {
        tg_log("another profiler has taken over CUPTI, so GPU work is no longer traced");
        tg_cupti_settle(0, TG_FLUSH_FORCED);
        tg_record_dropped(TG_DROP_CUPTI, holds_wanted_records() ? 1 : 0);
        /* PyTorch's profiler never disables these kinds, so their records would pile up for ever. */
        tg_cuda.cuptiActivityDisable(CUPTI_ACTIVITY_KIND_MEMCPY2);
        tg_cuda.cuptiActivityDisable(CUPTI_ACTIVITY_KIND_MEMORY2);
        kinds_are_left_on = started_at != 0;
        become_closed();
    }
    return state != CLOSED;
}

static void leave(void)
{
    report_debt();
    pthread_mutex_unlock(&lock);
}

static void name_gpus(void)
{
    if (driver_is_ready)
        tg_name_gpus();
}

bool tg_collector_is_collecting(void)
{
    return state == COLLECTING;
}

static void flush(enum tg_flush how)
{
    if (enter())
        recorded_until = tg_buffers_flush(how);
    leave();
}

/* Polls grow rarer as the wait goes on. */
static int64_t poll_interval(int64_t waiting_since)
{
    int64_t share = (tg_now() - waiting_since) / 4;
    return TG_MIN(TG_MAX(share, SHORTEST_POLL), WATCH_INTERVAL);
}

static void await_work_before(int64_t time, int64_t timeout)
{
    flush(TG_FLUSH_AWAITED);
    while (state != CLOSED && recorded_until < time && tg_now() < time + timeout) {
        tg_sleep(poll_interval(time));
        flush(TG_FLUSH_AWAITED);
    }
}

void tg_collector_await(int64_t timeout)
{
    await_work_before(tg_now(), timeout);
}

/* The time counts from the delivery, so that a kernel that never ends is not awaited twice. */
static void await_delivery(void)
{
    name_gpus();
    if (recorded_until < awaited_until)
        await_work_before(awaited_until, TG_DELIVERY_TIMEOUT);
}

void tg_collector_close(bool awaits_gpu)
{
    name_gpus();
    /* The work of a window that has closed has had some of its time already. */
    await_work_before(state == COLLECTING ? tg_now() : awaited_until, awaits_gpu ? TG_DELIVERY_TIMEOUT : 0);
    if (enter()) {
        tg_buffers_flush(TG_FLUSH_FORCED);
        become_closed();
    }
    kinds_are_left_on = false;
    leave();
}

void tg_collector_fail(void)
{
    has_failed = true;
    wake_watcher();
}

void tg_collector_driver_is_ready(void)
{
    driver_is_ready = true;
    wake_watcher();
}

/* A window that follows another at once must not wait for the lock while the watcher flushes. Either this
 * sees the pause coming, or the pause sees this start. */
static void start(void)
{
    start_count++;
    if (!is_pausing && state == COLLECTING)
        return;
    if (enter() && state == PAUSED) {
        if (!(tg_session->settings.sources & TG_SOURCE_CUDA) || enable_kinds())
            state = COLLECTING;
        else
            become_closed();
        started_at = tg_now();
    }
    leave();
}

static void deliver(enum tg_afterwards afterwards)
{
    if (afterwards == TG_FINISH)
        last_window_closed = true;
    if (state == COLLECTING) {
        awaited_until = tg_now();
        wake_watcher();
    }
}

/* CUPTI may lose the work that is under way when its kind is switched off, so the window's work must be
 * recorded first, unless it seems never to end. The pause is left out if a window has opened since
 * `starts_before`. */
static void pause_collecting(int64_t starts_before, bool is_recorded)
{
    is_pausing = true;
    bool pauses = enter() && start_count == starts_before && !tg_gpu_window_step();
    if (pauses) {
        disable_kinds();
        tg_calls_pause();
        state = PAUSED;
        recorded_until = tg_buffers_flush(is_recorded ? TG_FLUSH_FORCED : TG_FLUSH_AWAITED);
    }
    is_pausing = false;
    leave();
    if (pauses && is_recorded && last_window_closed)
        on_finish();
}

/* After another profiler has taken over, it may be using the kinds that we enabled, or it may let their
 * records pile up unread. CUPTI cannot say which, so that profiler gets time to finish before they are
 * disabled. */
static void release_kinds_later(void)
{
    tg_sleep(2 * tg_session->settings.timeout);
    pthread_mutex_lock(&lock);
    if (kinds_are_left_on) {
        disable_kinds();
        tg_calls_stop();
    }
    leave();
}

static void warn_of_long_window(void)
{
    static bool has_warned;
    const char *fault = tg_cupti_fault(tg_cuda.cupti_version, TG_LONG_TRACING);
    if (!has_warned && fault && state == COLLECTING && tg_session->settings.sources & TG_SOURCE_CUDA &&
        tg_now() - started_at > LONG_WINDOW) {
        tg_log("%s", fault);
        has_warned = true;
    }
}

/* Tells the agent what it must wait for, and what a kill would lose. Returns whether it waits. */
static bool publish_progress(void)
{
    pthread_mutex_lock(&lock);
    bool is_awaited = state != CLOSED && tg_late_source_reached(tg_session, recorded_until);
    if (state != CLOSED)
        tg_pending_set_loss(TG_PENDING_CUPTI, holds_wanted_records());
    leave();
    return is_awaited;
}

static void sleep_or_wake(int64_t duration)
{
    struct timespec until = tg_timespec(tg_now() + tg_clock_to_wall() + duration);
    sem_timedwait(&doorbell, &until);
}

/* Whether the work of the last window has taken so long that it may never end, as a persistent kernel's does.
 */
static bool has_given_up(void)
{
    return recorded_until < awaited_until && tg_now() - awaited_until > tg_session->settings.timeout;
}

/* Returns whether somebody still waits for events. */
static bool fetch_what_is_due(void)
{
    static int64_t flushed_at;
    int64_t now = tg_now();
    bool may_have_records = state == COLLECTING || tg_buffers_hold_news() || recorded_until < awaited_until ||
                            tg_session->settings.sources & TG_SOURCE_MEMORY;
    bool is_awaited = (publish_progress() || recorded_until < awaited_until) && !has_given_up();
    if (is_awaited || has_failed ||
        (may_have_records && (tg_nccl_has_backlog() || now - flushed_at >= FLUSH_INTERVAL))) {
        flush(is_awaited ? TG_FLUSH_AWAITED : TG_FLUSH_ROUTINE);
        flushed_at = now;
    }
    return publish_progress() || recorded_until < awaited_until;
}

static void *watch(void *unused)
{
    bool was_wanted = false;
    while (state != CLOSED) {
        /* The windows are asked first, so that the flush is later than the end of each that has closed. */
        int64_t starts_before = start_count;
        bool wanted, is_known = tg_windows_ask_if_wanted(tg_session, &wanted);
        if (is_known && wanted && state == PAUSED)
            start();
        /* If another process has ended a monitored rank's request, no closed window says what to wait for. */
        if (is_known && was_wanted && !wanted && tg_is_monitored(tg_session))
            deliver(TG_PAUSE);
        was_wanted = is_known ? wanted : was_wanted;
        name_gpus();
        warn_of_long_window();
        bool is_awaited = fetch_what_is_due();
        if (is_known && !wanted && state == COLLECTING && tg_open_captures == 0 &&
            (!is_awaited || has_given_up()))
            pause_collecting(starts_before, !is_awaited);
        sleep_or_wake(poll_interval(is_awaited || !is_known ? awaited_until : 0));
    }
    if (kinds_are_left_on)
        release_kinds_later();
    return unused;
}

bool tg_collector_open(void (*finished)(void))
{
    static const struct tg_collector collector = {start, deliver, await_delivery};
    sem_init(&doorbell, 0, 0);
    /* The clock is set once, before any kind is enabled. Setting it again would put later records on
     * another clock. */
    if (!tg_cupti_succeeded(tg_cuda.cuptiSetThreadIdType(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM),
                            "use thread ids") ||
        !tg_cupti_succeeded(tg_cuda.cuptiActivityRegisterTimestampCallback(read_clock), "use our clock") ||
        !tg_calls_open() || !tg_buffers_open(wake_watcher))
        return false;
    /* Allocations are traced outside windows too: a total needs all of them, and they are rare. */
    if (tg_session->settings.sources & TG_SOURCE_MEMORY &&
        tg_cuda.cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMORY2) != CUPTI_SUCCESS)
        tg_log("this CUPTI cannot follow allocations, so GPU memory is not traced");
    on_finish = finished;
    clock_is_checkable = cupti_reads_our_clock();
    tg_record_thread_name(TG_CUPTI_TRACK, "CUPTI");
    tg_windows_add_source(tg_session, &collector);
    publish_progress();
    tg_start_tracer_thread(watch);
    return true;
}
