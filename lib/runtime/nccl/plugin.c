#include "runtime/nccl/plugin.h"

#include <string.h>

#include "core/clock.h"
#include "core/log.h"
#include "runtime/control/injection.h"
#include "runtime/control/windows.h"
#include "runtime/devices.h"
#include "runtime/nccl/communicators.h"
#include "runtime/nccl/events.h"
#include "runtime/nccl/launches.h"
#include "runtime/session.h"

enum {
    LAUNCH_EVENTS = TG_NCCL_GROUP | TG_NCCL_COLLECTIVE | TG_NCCL_MESSAGE
};

/* Launch events are cheap, and stay on so that operations are numbered from the process's start. The GPU's
 * times keep NCCL's proxy thread spinning, so they should be off outside windows. But the GPU and that thread
 * each count the operations, and up to NCCL 2.30 a graph or a message to oneself makes the counts differ. If
 * the times are then switched on, the thread waits for one that never comes, and ncclCommDestroy hangs. A
 * switch amid a group does the same. So the mask changes only while the history is plain: each call that
 * NVTX has shown has been launched once, by its caller. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic enum {
    UNLOADED,
    WITHOUT_EVENTS,
    WITH_EVENTS
} state;
static int *mask; /* NCCL has one for the process, and reads it at each call. */
static _Atomic bool is_timing = true, is_irregular;
static _Atomic uint64_t called, launched;

static _Thread_local struct tg_nccl_origin origin;

static bool is_wanted(void)
{
    return tg_session && tg_session->settings.sources & TG_SOURCE_NCCL_EVENTS && tg_keeps_events(tg_session);
}

static bool is_first_loss(void)
{
    static atomic_flag told = ATOMIC_FLAG_INIT;
    return is_wanted() && tg_session->launch.rank == 0 && !atomic_flag_test_and_set(&told);
}

/* Returns false if the times cannot be switched safely. */
static bool switch_times(bool on)
{
    pthread_mutex_lock(&lock);
    bool possible = on == is_timing || (called > 0 && called == launched && !is_irregular);
    if (possible) {
        is_timing = on;
        __atomic_store_n(mask, LAUNCH_EVENTS | (on ? TG_NCCL_CHANNEL : 0), __ATOMIC_RELAXED);
    }
    pthread_mutex_unlock(&lock);
    return possible;
}

static void start(void)
{
    if (is_wanted() && !switch_times(true) && is_first_loss())
        tg_log("a window has no nccl-events: NCCL could hang if they were switched on again now, after a "
               "CUDA graph or an all-to-all, or amid a group");
}

static void deliver(enum tg_afterwards afterwards)
{
    tg_nccl_events_deliver();
    if (afterwards != TG_GO_ON)
        switch_times(false);
}

static void explain_absence(void)
{
    struct tg_path other;
    if (state == WITHOUT_EVENTS)
        tg_log("there are no nccl-events, since NCCL had started before they were chosen; "
               "put them in TRACEGATHER_SOURCES");
    else if (tg_find_other_nccl_profiler(&other))
        tg_log("there are no nccl-events, since NCCL's profiler plugin is %s; to replace that, set "
               "NCCL_PROFILER_PLUGIN=libtracegather.so.0",
               other.text);
    else
        tg_log("there are no nccl-events, since NCCL has not loaded our plugin; it needs NCCL 2.27 or later");
}

void tg_nccl_plugin_enter(const char *function, bool has_payload)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (state == UNLOADED)
        pthread_once(&once, tg_reconsider_nccl_plugin);
    bool is_operation = has_payload && strncmp(function, "ncclComm", strlen("ncclComm")) != 0;
    if (state != WITH_EVENTS) {
        if (is_operation && is_first_loss())
            explain_absence();
        return;
    }
    /* A graph's replay runs in the range hostStreamPlanCallback, on a thread of the driver. */
    origin = (struct tg_nccl_origin){tg_now(), strncmp(function, "nccl", strlen("nccl")) == 0};
    if (is_operation) {
        /* Nothing else switches the times off before a monitored rank's first request, or follows its agent.
         */
        if (tg_session && tg_is_monitored(tg_session))
            switch_times(tg_session->windows.warming_up);
        pthread_mutex_lock(&lock);
        called++;
        pthread_mutex_unlock(&lock);
    }
}

void tg_nccl_plugin_leave(void)
{
    origin = (struct tg_nccl_origin){0};
}

/* A Python profile may begin after NCCL has, so until then the variable decides. */
static bool will_be_wanted(void)
{
    const char *sources = tg_session->setup.is_waiting ? getenv("TRACEGATHER_SOURCES") : NULL;
    return is_wanted() || (sources && strstr(sources, "nccl-events"));
}

static int init(void **context, int *nccls_mask, const char *name, uint64_t id, int nodes, int size,
                int comm_rank, void *logger)
{
    static const struct tg_collector collector = {start, deliver, tg_nccl_events_await};
    (void)name, (void)nodes, (void)logger;
    bool is_traced = tg_session_start();
    if (is_traced)
        tg_nccl_add_member(id, size, comm_rank);
    pthread_mutex_lock(&lock);
    bool is_first = state == UNLOADED;
    mask = nccls_mask;
    if (is_first)
        state = is_traced && will_be_wanted() && tg_nccl_events_open() ? WITH_EVENTS : WITHOUT_EVENTS;
    *mask = state == WITH_EVENTS ? LAUNCH_EVENTS | (is_timing ? TG_NCCL_CHANNEL : 0) : 0;
    pthread_mutex_unlock(&lock);
    /* NCCL makes a communicator on a thread whose context is on the communicator's GPU. */
    *context = state == WITH_EVENTS ? tg_nccl_queue_open(id, comm_rank, tg_current_gpu()) : NULL;
    if (is_first && state == WITH_EVENTS)
        tg_windows_add_source(tg_session, &collector);
    return 0;
}

/* A handle is a number and no pointer, so a report that comes after we have given a launch up is harmless. */
static int start_event(void *queue, void **handle, const struct tg_nccl_event *event)
{
    uint64_t started = 0, parent = (uintptr_t)event->parent;
    if (event->type == TG_NCCL_CHANNEL) {
        started = tg_nccl_channel_starts(parent, event->channel.id, (int64_t)event->channel.gpu_time);
    } else if (queue && event->type == TG_NCCL_GROUP && is_timing) {
        started = tg_nccl_launch_begins(queue, origin);
    } else if (queue && (event->type == TG_NCCL_COLLECTIVE || event->type == TG_NCCL_MESSAGE)) {
        if (!origin.is_call || (event->type == TG_NCCL_MESSAGE && event->message.peer == event->comm_rank))
            is_irregular = true;
        launched++;
        started = tg_nccl_launch_add(queue, parent, event, origin.is_call);
    }
    *handle = tg_map_pointer(started);
    return 0;
}

static int stop_event(void *handle)
{
    tg_nccl_launch_stops((uintptr_t)handle);
    return 0;
}

static int record_event_state(void *handle, int reached, const uint64_t *gpu_time)
{
    if (reached == TG_NCCL_CHANNEL_ENDED && gpu_time)
        tg_nccl_channel_ends((uintptr_t)handle, (int64_t)*gpu_time);
    return 0;
}

static int finalize(void *queue)
{
    if (queue)
        tg_nccl_events_close(queue);
    return 0;
}

TG_EXPORT const struct tg_nccl_profiler ncclProfiler_v4 = {
    "tracegather", init, start_event, stop_event, record_event_state, finalize};
