#include "runtime/nccl/events.h"

#include <unistd.h>

#include "core/clock.h"
#include "core/log.h"
#include "runtime/control/late_sources.h"
#include "runtime/devices.h"
#include "runtime/nccl/unreported.h"
#include "runtime/pending.h"
#include "runtime/thread.h"

#define WATCH_INTERVAL (20 * TG_MILLISECOND)
#define GPU_TIMEOUT (2 * TG_SECOND)
/* These lie above CUPTI's correlation ids and streams. */
#define FIRST_CORRELATION (INT64_C(1) << 32)
#define FIRST_STREAM 1000000

static pid_t
    process; /* A forked child has copies of the launches and the locks, and must leave them alone. */
/* A flush must not return while another thread still holds launches that it has taken. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

struct description {
    struct tg_label label;
    struct tg_new_arg args[4];
    char name[32];
};

static void add_arg(struct description *description, struct tg_new_arg arg)
{
    description->args[description->label.arg_count++] = arg;
}

static void describe(const struct tg_nccl_launch *launch, struct description *description)
{
    const struct tg_nccl_tasks *tasks = &launch->tasks;
    snprintf(description->name, sizeof description->name, TG_NCCL_EVENT_PREFIX "%s", tasks->function);
    description->label = (struct tg_label){description->name, description->args};
    if (tasks->algorithm[0])
        add_arg(description, (struct tg_new_arg){"algorithm", TG_ARG_TEXT, .text = tasks->algorithm});
    if (tasks->protocol[0])
        add_arg(description, (struct tg_new_arg){"protocol", TG_ARG_TEXT, .text = tasks->protocol});
    add_arg(description,
            (struct tg_new_arg){"channels", TG_ARG_INTEGER, __builtin_popcountll(launch->reports.channels)});
}

static bool is_wanted(const struct tg_nccl_launch *launch)
{
    return launch->window_step && launch->tasks.each.count > 0 && launch->session == tg_session &&
           tg_session->settings.sources & TG_SOURCE_NCCL_EVENTS;
}

/* Where CUPTI records the kernel with its operations, ours is only a range, so that nothing counts twice. */
static void record_kernel(const struct tg_nccl_launch *launch,
                          void (*put)(uint64_t window_step, const struct tg_new_event *event))
{
    struct description description;
    describe(launch, &description);
    if (launch->times.error != TG_NONE)
        add_arg(&description, (struct tg_new_arg){"clock error ns", TG_ARG_INTEGER, launch->times.error});
    struct tg_new_event event = {.kind = TG_GPU_RANGE,
                                 .flags = launch->outcome == TG_LAUNCH_UNFINISHED ? TG_EVENT_UNFINISHED : 0,
                                 .label = description.label,
                                 .start = launch->times.start,
                                 .end = launch->times.end,
                                 .device = launch->device,
                                 .track = FIRST_STREAM + launch->queue_number};
    if (!launch->cupti_has_it) {
        event.kind = TG_KERNEL;
        for (size_t i = 0; i < launch->tasks.each.count; i++)
            launch->tasks.each.items[i].operation.phase = event.flags ? TG_POSTS : TG_BLOCKING;
        event.operations = launch->tasks.each.items;
        event.operation_count = (uint32_t)launch->tasks.each.count;
        event.correlation = launch->thread ? FIRST_CORRELATION + (int64_t)launch->number : 0;
    }
    /* NCCL tells us of a launch just after it, when the kernel may be running already. */
    int64_t launched = TG_MAX(TG_MIN(launch->launched_at, event.start), launch->reports.not_before);
    if (event.correlation)
        put(launch->window_step, &(struct tg_new_event){.kind = TG_DRIVER_CALL,
                                                        .label = {"nccl launch"},
                                                        .start = launched,
                                                        .end = launched,
                                                        .correlation = event.correlation,
                                                        .track = launch->thread});
    put(launch->window_step, &event);
}

static void record(const struct tg_nccl_launch *launch)
{
    static atomic_flag told = ATOMIC_FLAG_INIT;
    if (launch->outcome == TG_LAUNCH_ENDED || launch->outcome == TG_LAUNCH_UNFINISHED) {
        record_kernel(launch, tg_record_event);
        return;
    }
    tg_record_dropped(TG_DROP_TIMESTAMP, 1);
    if (launch->outcome == TG_LAUNCH_LAGGED && tg_session->launch.rank == 0 &&
        !atomic_flag_test_and_set(&told))
        tg_log("some nccl-events are dropped, since NCCL gives them the times of earlier kernels; it does so "
               "after an all-to-all, and where a communicator is used both in a CUDA graph and outside it");
}

/* A process that is killed records nothing more, so its stuck kernels lie in the pending file. */
static void add_if_stuck(const struct tg_nccl_launch *launch, void *would_lose)
{
    if (!is_wanted(launch))
        return;
    if (launch->outcome == TG_LAUNCH_UNFINISHED)
        record_kernel(launch, tg_pending_add);
    else
        *(bool *)would_lose = true;
}

static void note_if_wanted(const struct tg_nccl_launch *launch, void *found)
{
    *(bool *)found |= is_wanted(launch);
}

static void report_debt(void)
{
    static const struct tg_control *owed_to;
    bool owes = tg_gpu_window_step();
    if (!owes)
        tg_nccl_launches_visit(note_if_wanted, &owes);
    if (tg_session && tg_session->settings.sources & TG_SOURCE_NCCL_EVENTS)
        tg_gpu_source_report(tg_session, &owed_to, owes);
}

/* The launches leave the pending file before they are recorded, or a kill would double them. */
static void record_and_free(struct tg_nccl_launch *launches)
{
    bool would_lose = tg_nccl_accounts_are_open();
    tg_pending_begin(TG_PENDING_NCCL);
    tg_nccl_launches_visit(add_if_stuck, &would_lose);
    tg_pending_end();
    for (struct tg_nccl_launch *next; launches; launches = next) {
        next = launches->next;
        if (is_wanted(launches))
            record(launches);
        tg_nccl_launch_free(launches);
    }
    tg_pending_set_loss(TG_PENDING_NCCL, would_lose);
    report_debt();
}

static void take_and_record(enum tg_nccl_haste haste)
{
    pthread_mutex_lock(&lock);
    record_and_free(tg_nccl_launches_take(haste));
    pthread_mutex_unlock(&lock);
}

void tg_nccl_events_deliver(void)
{
    if (getpid() != process)
        return;
    tg_nccl_accounts_settle(false);
    take_and_record(TG_TAKE_ENDED);
}

void tg_nccl_events_close(struct tg_nccl_queue *queue)
{
    pthread_mutex_lock(&lock);
    record_and_free(tg_nccl_queue_close(queue));
    pthread_mutex_unlock(&lock);
}

/* A window may end in a callback of CUPTI, so a delivery must not do this. */
static void name_gpus(void)
{
    pthread_mutex_lock(&lock);
    tg_name_gpus();
    pthread_mutex_unlock(&lock);
}

static void *watch(void *unused)
{
    pthread_setname_np(pthread_self(), "nccl-events");
    for (;; tg_sleep(WATCH_INTERVAL)) {
        name_gpus();
        take_and_record(TG_TAKE_SETTLED);
    }
    return unused;
}

static void note_if_running(const struct tg_nccl_launch *launch, void *found)
{
    *(bool *)found |= launch->outcome != TG_LAUNCH_ENDED && is_wanted(launch);
}

void tg_nccl_events_await(void)
{
    if (getpid() != process)
        return;
    name_gpus();
    for (int64_t deadline = tg_now() + GPU_TIMEOUT; tg_now() < deadline; tg_sleep(TG_MILLISECOND)) {
        bool is_pending = false;
        tg_nccl_launches_visit(note_if_running, &is_pending);
        if (!is_pending)
            break;
    }
    tg_nccl_accounts_settle(true);
    take_and_record(TG_TAKE_ENDED);
}

/* A failing program does not wait for the GPU: it may leave a kernel that never ends. */
static void at_exit(int status, void *unused)
{
    (void)unused;
    if (getpid() != process)
        return;
    if (status == 0)
        tg_nccl_events_await();
    tg_nccl_accounts_settle(true);
    take_and_record(TG_TAKE_ALL);
}

bool tg_nccl_events_open(void)
{
    process = getpid();
    return on_exit(at_exit, NULL) == 0 && tg_start_tracer_thread(watch);
}
