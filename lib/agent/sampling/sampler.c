#include "agent/sampling/sampler.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/sampling/counters.h"
#include "agent/sampling/processes.h"
#include "core/clock.h"
#include "core/log.h"
#include "runtime/control/helper_entry.h"

#define SLOW_INTERVAL (100 * TG_MILLISECOND)
#define COUNTER_INTERVAL (250 * TG_MILLISECOND)
#define QUIET_COUNTER_INTERVAL (1500 * TG_MILLISECOND)
#define IDLE_BEFORE_SLEEP TG_SECOND
#define LOCK_TIMEOUT (2 * TG_SECOND)
#define SHORTEST_SLICE (100 * TG_MICROSECOND)

enum {
    BUSY_PART = 10, /* See tg_rank_activity. */
};

static struct sampler {
    struct tg_control *control;
    int doorbell;
    bool is_started;
    _Atomic bool is_stopped;
    int64_t delivered_at;

    pthread_mutex_t lock; /* It guards the rest, except `polled`. */
    bool is_awake, has_told;
    struct tg_sampling sampling;
    struct tg_sampled_processes processes;
    struct tg_counters *counters;
    int64_t look_at, followed_at, counted_at;
    uint64_t random;
    TG_ARRAY(struct pollfd) polled;
} sampler = {.lock = PTHREAD_MUTEX_INITIALIZER};

#define FOR_EACH_THREAD(process, thread) \
    for (struct tg_sampled_process * (process) = sampler.processes.each.items; \
         (process) && (process) < sampler.processes.each.items + sampler.processes.each.count; (process)++) \
        for (struct tg_sampled_thread * (thread) = (process)->threads.items; \
             (thread) && (thread) < (process)->threads.items + (process)->threads.count; (thread)++)

static const char *describe_refusal(int cause)
{
    return cause == ENOMEM ? "too little memory may be locked for perf events"
                           : "the system refuses perf events";
}

static void note_refusal(int64_t now)
{
    struct tg_batch *batch = &sampler.sampling.harvest.readings;
    struct tg_reading reading = {sampler.counted_at, now - sampler.counted_at, .unit = TG_NONE};
    reading.name = tg_names_add(&batch->strings, TG_READING_NO_STACKS);
    reading.detail = tg_names_add(&batch->strings, describe_refusal(sampler.sampling.perf_refusal));
    TG_APPEND(batch->readings, reading);
}

/* Only the first rank that records speaks, since the nodes of a job are mostly alike. */
static bool speaks_for_job(const struct tg_control *control)
{
    int first = 0;
    while (first < control->launch.rank && !tg_list_contains(control->settings.ranks, first))
        first++;
    return first == control->launch.rank;
}

static void tell_of_refusal(void)
{
    int cause = sampler.sampling.perf_refusal;
    if (speaks_for_job(sampler.control))
        tg_log("%s (%s), so running C, C++ and Fortran code gets no stacks; 'tracegather doctor' says how to "
               "allow them",
               describe_refusal(cause), strerror(cause));
    sampler.has_told = true;
}

static void read_counters(int64_t now, bool keeps)
{
    TG_ARRAY(pid_t) processes = {0};
    TG_ARRAY(pid_t) busy = {0};
    struct tg_rank_activity activity = {0};
    for (size_t i = 0; i < sampler.processes.each.count; i++) {
        TG_APPEND(processes, sampler.processes.each.items[i].id);
        activity.threads += (int)sampler.processes.each.items[i].thread_count;
    }
    FOR_EACH_THREAD (process, thread) {
        activity.running += thread->running;
        activity.runnable += thread->runnable;
        if (BUSY_PART * (thread->running + thread->runnable) >= TG_MAX(now - sampler.counted_at, 1))
            TG_APPEND(busy, thread->identity.id);
        thread->running = thread->runnable = 0;
    }
    activity.processes = processes.items;
    activity.process_count = processes.count;
    activity.busy = busy.items;
    activity.busy_threads = (int)busy.count;
    keeps = keeps && processes.count > 0 && tg_was_recording(sampler.control, sampler.counted_at, now);
    if (sampler.sampling.keeps_times && processes.count > 0) {
        sampler.counters = sampler.counters ? sampler.counters : tg_counters_open(sampler.control);
        tg_counters_read(sampler.counters, &activity, now, keeps ? &sampler.sampling.harvest.readings : NULL);
    }
    if (keeps && sampler.sampling.perf_refusal)
        note_refusal(now);
    sampler.counted_at = now;
    free(processes.items);
    free(busy.items);
}

static void follow_processes(int64_t now)
{
    bool had_none = sampler.processes.each.count == 0;
    tg_follow_processes(&sampler.processes, &sampler.sampling);
    sampler.followed_at = now;
    if (had_none && sampler.processes.each.count > 0)
        read_counters(now, false);
}

/* Looks come at random times, so that they do not fall in step with the program's loop. */
static int64_t time_to_next_look(int64_t now)
{
    int64_t interval =
        TG_MAX(SLOW_INTERVAL * TG_MIN(sampler.sampling.period, 10 * TG_MILLISECOND) / (10 * TG_MILLISECOND),
               sampler.sampling.period);
    FOR_EACH_THREAD (process, thread) {
        if (tg_needs_frequent_looks(thread, now))
            interval = sampler.sampling.period;
    }
    sampler.random = tg_hash_mix(sampler.random, 1);
    return interval * 3 / 4 + (int64_t)(sampler.random % (uint64_t)(interval / 2));
}

/* A monitored rank's counters are read with its summaries. That is too seldom only to find who takes its
 * core.
 */
static bool counters_are_due(int64_t now)
{
    bool is_quiet = tg_is_monitored(sampler.control);
    FOR_EACH_THREAD (process, thread) {
        is_quiet &= now >= thread->crowded_until;
    }
    return now - sampler.counted_at >= (is_quiet ? QUIET_COUNTER_INTERVAL : COUNTER_INTERVAL);
}

static void look(int64_t now)
{
    int64_t follow_interval = tg_is_monitored(sampler.control) ? COUNTER_INTERVAL : SLOW_INTERVAL / 2;
    if (now - sampler.followed_at >= follow_interval || sampler.processes.each.count == 0)
        follow_processes(now);
    FOR_EACH_THREAD (process, thread) {
        tg_look_at_thread(thread, process->code, &sampler.sampling);
    }
    if (sampler.sampling.perf_refusal && !sampler.has_told)
        tell_of_refusal();
    if (counters_are_due(now))
        read_counters(now, true);
    sampler.look_at = now + time_to_next_look(now);
}

static void drain(void)
{
    FOR_EACH_THREAD (process, thread) {
        tg_drain_thread(thread, process->code, &sampler.sampling);
    }
}

/* A profile may change the settings whenever no window is open. */
static void apply_settings(void)
{
    const struct tg_settings *settings = &sampler.control->settings;
    int64_t period = TG_SECOND / TG_MAX(settings->sample_rate, 1);
    bool takes_stacks = settings->sources & TG_SOURCE_STACKS;
    if (period != sampler.sampling.period || takes_stacks != sampler.sampling.takes_stacks)
        tg_close_processes(&sampler.processes, &sampler.sampling);
    sampler.sampling.period = period;
    sampler.sampling.takes_stacks = takes_stacks;
    sampler.sampling.keeps_times = settings->sources & TG_SOURCE_OS;
}

static bool is_wanted(int64_t now)
{
    const struct tg_control *control = sampler.control;
    return !sampler.is_stopped && control->settings.sources & (TG_SOURCE_OS | TG_SOURCE_STACKS) &&
           tg_keeps_events(control) && tg_was_recording(control, now - IDLE_BEFORE_SLEEP, now);
}

/* Python's frames must be read as soon as perf has taken the native ones, so its samples wake the sampler. */
static void list_polled(void)
{
    sampler.polled.count = 0;
    TG_APPEND(sampler.polled, (struct pollfd){sampler.doorbell, POLLIN});
    FOR_EACH_THREAD (process, thread) {
        if (thread->runs_python && thread->perf.ring && !thread->has_ended)
            TG_APPEND(sampler.polled, (struct pollfd){thread->perf.file, POLLIN});
    }
}

static void serve(bool is_urgent)
{
    int64_t now = tg_now();
    if (!is_wanted(now)) {
        tg_close_processes(&sampler.processes, &sampler.sampling);
        sampler.is_awake = false;
        return;
    }
    apply_settings();
    drain();
    if (is_urgent || !sampler.is_awake)
        sampler.look_at = sampler.followed_at = 0;
    sampler.is_awake = true;
    if (now >= sampler.look_at)
        look(now);
    list_polled();
}

/* Returns whether a process has appeared, or a polled thread has ended. */
static bool await_work(int64_t until)
{
    struct timespec limit = tg_timespec(TG_MAX(until - tg_now(), 0));
    if (ppoll(sampler.polled.items, sampler.polled.count, &limit, NULL) <= 0)
        return false;
    eventfd_t count;
    bool is_urgent = sampler.polled.items->revents && eventfd_read(sampler.doorbell, &count) == 0;
    for (size_t i = 1; i < sampler.polled.count; i++)
        is_urgent |= (sampler.polled.items[i].revents & POLLHUP) != 0;
    return is_urgent;
}

/* The rest of the agent waits for its turn on a busy core. A look that did so would mostly come just as the
 * rank falls asleep, so this thread asks for short slices, with which it may preempt. Its niceness is
 * the agent's. */
static void ask_to_run_promptly(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t niceness;
        uint32_t priority;
        uint64_t slice, deadline, period;
    } attributes = {sizeof attributes, SCHED_OTHER, .niceness = tg_helper_niceness(),
                    .slice = SHORTEST_SLICE};
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static void *run(void *unused)
{
    ask_to_run_promptly();
    for (bool is_urgent = false;;) {
        /* This is read first, or a window that opens meanwhile would pass for one without sampling. */
        bool had_window = sampler.control->windows.window_step != 0;
        pthread_mutex_lock(&sampler.lock);
        serve(is_urgent);
        bool is_awake = sampler.is_awake, is_stopped = sampler.is_stopped;
        int64_t look_at = sampler.look_at;
        pthread_mutex_unlock(&sampler.lock);
        if (is_stopped)
            return unused;
        is_urgent = is_awake && await_work(look_at);
        if (!is_awake && had_window)
            tg_sleep(IDLE_BEFORE_SLEEP);
        else if (!is_awake)
            tg_control_await_window(sampler.control, IDLE_BEFORE_SLEEP);
    }
}

void tg_sampler_start(struct tg_control *control)
{
    bool is_wanted = control->settings.sources & (TG_SOURCE_OS | TG_SOURCE_STACKS);
    if (tg_max_sampled_threads() == 0) {
        if (is_wanted && speaks_for_job(control))
            tg_log("ulimit -n leaves no descriptors for sampling, so the trace has no stacks and no OS "
                   "evidence; raise it to 1024");
        return;
    }
    sampler.control = sampler.processes.view.control = control;
    sampler.sampling.control = control;
    sampler.random = (uint64_t)tg_now();
    sampler.doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    pthread_t thread = 0;
    int cause = sampler.doorbell < 0 ? errno : pthread_create(&thread, NULL, run, NULL);
    sampler.is_started = cause == 0;
    if (sampler.is_started)
        pthread_detach(thread);
    else if (is_wanted)
        tg_log("cannot start a thread: %s; this rank is not sampled", strerror(cause));
}

void tg_sampler_notify(void)
{
    if (sampler.is_started)
        eventfd_write(sampler.doorbell, 1);
}

struct tg_harvest tg_sampler_take(void)
{
    /* The sampler can be stuck on a page of the program that a file server owes, and events must not wait
     * too. */
    struct timespec until = tg_timespec(tg_now() + tg_clock_to_wall() + LOCK_TIMEOUT);
    if (!sampler.is_started || pthread_mutex_timedlock(&sampler.lock, &until) != 0)
        return (struct tg_harvest){0};
    drain();
    FOR_EACH_THREAD (process, thread) {
        tg_settle_thread(thread, &sampler.sampling);
    }
    int64_t now = tg_now();
    if (sampler.is_awake)
        read_counters(now, true);
    struct tg_harvest harvest = sampler.sampling.harvest;
    sampler.sampling.harvest = (struct tg_harvest){0};
    pthread_mutex_unlock(&sampler.lock);
    return harvest;
}

void tg_sampler_deliver(struct tg_packer *packer)
{
    if (!sampler.is_started)
        return;
    struct tg_harvest harvest = tg_sampler_take();
    int64_t now = tg_now();
    /* What straddles the end of a window comes after its delivery, and is not worth a packet of its own. */
    if (tg_was_recording(sampler.control, sampler.delivered_at, now))
        tg_harvest_pack(&harvest, packer);
    sampler.delivered_at = now;
    tg_harvest_free(&harvest);
}

void tg_sampler_stop(void)
{
    if (!sampler.is_started)
        return;
    sampler.is_stopped = true;
    tg_sampler_notify();
    sampler.is_started = false;
}
