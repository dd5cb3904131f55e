#include "runtime/nccl/launches.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "core/clock.h"
#include "runtime/cupti/cupti.h"
#include "runtime/nccl/unreported.h"

enum {
    MAX_LAUNCHES = 1 << 13,   /* Each takes 1.3 kB, */
    MAX_OPERATIONS = 1 << 16, /* and each of these 64 bytes. */
    DEVICES = 64,
    /* A handle is | the launch's number | what it names (2 bits) | an index (16 bits) |. */
    INDEX_BITS = 16,
    NAMES_LAUNCH = 0,
    NAMES_OPERATION = 1,
    NAMES_CHANNEL = 2,
};

/* NCCL does not say how many channels a message has. So a kernel counts as ended when none of those that have
 * started is open, and no other starts for this long. */
#define QUIET_TIME (5 * TG_MILLISECOND)
#define HOLDING_TIME (100 * TG_MILLISECOND)
#define STUCK_TIME (100 * TG_MILLISECOND)

struct tg_nccl_queue {
    struct tg_nccl_queue *next;
    struct tg_nccl_launch *first, *last;
    struct tg_nccl_numbering numbering;
    struct tg_nccl_order order;
    struct tg_gpu_clock own_clock; /* An unknown GPU shares its clock with no other queue. */
    int32_t device, number;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct tg_nccl_queue *queues;
static struct tg_map by_number;
static size_t held_operations;

static uint64_t handle_of(const struct tg_nccl_launch *launch, uint64_t names, uint64_t index)
{
    return launch ? (launch->number << 2 | names) << INDEX_BITS | index : 0;
}

static uint16_t index_in(uint64_t handle)
{
    return (uint16_t)handle;
}

static struct tg_nccl_launch *launch_of(uint64_t handle, uint64_t names)
{
    const uint64_t *entry =
        (handle >> INDEX_BITS & 3) == names ? tg_map_find(&by_number, handle >> (INDEX_BITS + 2)) : NULL;
    return entry ? tg_map_pointer(*entry) : NULL;
}

struct tg_nccl_queue *tg_nccl_queue_open(uint64_t id, int comm_rank, int device)
{
    static struct tg_gpu_clock clocks[DEVICES];
    static int32_t opened;
    struct tg_nccl_queue *queue = malloc(sizeof *queue);
    if (!queue)
        return NULL;
    pthread_mutex_lock(&lock);
    *queue = (struct tg_nccl_queue){
        .next = queues, .numbering = {id, comm_rank}, .device = device, .number = opened++};
    queue->order.clock = device < DEVICES ? &clocks[device] : &queue->own_clock;
    queues = queue;
    pthread_mutex_unlock(&lock);
    tg_nccl_account_open(id);
    return queue;
}

uint64_t tg_nccl_launch_begins(struct tg_nccl_queue *queue, struct tg_nccl_origin origin)
{
    static uint64_t counted;
    static _Thread_local int64_t thread;
    thread = thread ? thread : syscall(SYS_gettid);
    struct tg_nccl_launch *launch = malloc(sizeof *launch);
    if (!launch)
        return 0;
    *launch = (struct tg_nccl_launch){.window_step = tg_gpu_window_step(),
                                      .session = tg_session,
                                      .launched_at = tg_now(),
                                      .thread = origin.is_call ? thread : 0,
                                      .device = queue->device,
                                      .queue = queue,
                                      .queue_number = queue->number,
                                      .cupti_has_it = tg_cupti_traces_kernels && tg_cupti_traces_kernels(),
                                      .reports.not_before = origin.entered};
    pthread_mutex_lock(&lock);
    launch->number = ++counted;
    uint64_t *entry = by_number.count < MAX_LAUNCHES ? tg_map_try_add(&by_number, launch->number) : NULL;
    uint64_t handle = handle_of(launch, NAMES_LAUNCH, 0);
    if (entry) {
        *entry = (uintptr_t)launch;
        *(queue->first ? &queue->last->next : &queue->first) = launch;
        queue->last = launch;
    } else {
        free(launch);
    }
    pthread_mutex_unlock(&lock);
    return handle;
}

uint64_t tg_nccl_launch_add(struct tg_nccl_queue *queue, uint64_t parent, const struct tg_nccl_event *event,
                            bool in_call)
{
    tg_nccl_account_launch(queue->numbering.id, event->type == TG_NCCL_MESSAGE, in_call);
    pthread_mutex_lock(&lock);
    struct tg_nccl_launch *launch = launch_of(parent, NAMES_LAUNCH);
    struct tg_nccl_tasks *tasks = launch && held_operations < MAX_OPERATIONS ? &launch->tasks : NULL;
    bool is_kept = tg_nccl_tasks_add(tasks, &queue->numbering, event) && tasks;
    if (is_kept)
        held_operations++;
    else if (tg_gpu_window_step() && tg_session->settings.sources & TG_SOURCE_NCCL_EVENTS)
        tg_record_dropped(parent ? TG_DROP_MEMORY : TG_DROP_TIMESTAMP, 1);
    queue->order.may_lag |= launch && (!launch->thread || launch->tasks.with_itself > 0);
    uint64_t handle = is_kept ? handle_of(launch, NAMES_OPERATION, tasks->each.count - 1) : 0;
    pthread_mutex_unlock(&lock);
    return handle;
}

void tg_nccl_launch_stops(uint64_t handle)
{
    if (!handle || (handle >> INDEX_BITS & 3) != NAMES_LAUNCH)
        return;
    pthread_mutex_lock(&lock);
    struct tg_nccl_launch *launch = launch_of(handle, NAMES_LAUNCH);
    if (launch) {
        tg_nccl_tasks_finish(&launch->tasks, &launch->queue->numbering, launch->thread != 0);
        launch->is_stopped = true;
    }
    pthread_mutex_unlock(&lock);
}

uint64_t tg_nccl_channel_starts(uint64_t operation, unsigned channel, int64_t gpu_time)
{
    pthread_mutex_lock(&lock);
    struct tg_nccl_launch *launch = launch_of(operation, NAMES_OPERATION);
    if (launch) {
        tg_nccl_timing_note(&launch->queue->order, &launch->reports, channel % TG_NCCL_CHANNELS, true,
                            gpu_time);
        launch->open++;
        launch->running_since = launch->running_since ? launch->running_since : launch->reports.heard_at;
        launch->reported += tg_nccl_tasks_report(&launch->tasks, index_in(operation));
    }
    uint64_t handle = handle_of(launch, NAMES_CHANNEL, channel % TG_NCCL_CHANNELS);
    pthread_mutex_unlock(&lock);
    return handle;
}

void tg_nccl_channel_ends(uint64_t channel, int64_t gpu_time)
{
    pthread_mutex_lock(&lock);
    struct tg_nccl_launch *launch = launch_of(channel, NAMES_CHANNEL);
    if (launch && launch->open > 0) {
        tg_nccl_timing_note(&launch->queue->order, &launch->reports, index_in(channel), false, gpu_time);
        launch->open--;
    }
    pthread_mutex_unlock(&lock);
}

/* NCCL reports no message to oneself. Any other report that is missing is given up if a later kernel was
 * running before `overtaken_by`. */
static bool has_ended(const struct tg_nccl_launch *launch, int64_t overtaken_by)
{
    if (!launch->is_stopped || launch->open > 0)
        return false;
    if (launch->reported + launch->tasks.with_itself >= launch->tasks.each.count)
        return true;
    const struct tg_nccl_launch *later = launch->next;
    while (later && !later->running_since)
        later = later->next;
    return later && later->running_since <= overtaken_by;
}

/* Checks the launches that have ended. Returns how many at the queue's front are checked. */
static size_t check(struct tg_nccl_queue *queue, enum tg_nccl_haste haste, int64_t now)
{
    struct tg_nccl_launch *recent[TG_NCCL_RING] = {0};
    size_t count = 0;
    for (struct tg_nccl_launch *launch = queue->first; launch; launch = launch->next) {
        if (!launch->is_checked) {
            if (!has_ended(launch, haste == TG_TAKE_ALL ? now : now - TG_SECOND) ||
                (haste == TG_TAKE_SETTLED && now - launch->reports.heard_at < QUIET_TIME))
                break;
            /* Such a kernel leaves no time by which the lag that it causes would show. */
            if (launch->tasks.with_itself > 0 && !launch->reports.channels)
                queue->order.lagging = UINT64_MAX;
            if (tg_nccl_timing_check(&queue->order, &launch->reports))
                for (size_t i = 0; i < TG_MIN(count, TG_NCCL_RING); i++)
                    tg_nccl_timing_compare(&recent[i]->reports, &launch->reports);
            launch->is_checked = true;
        }
        recent[count++ % TG_NCCL_RING] = launch;
    }
    return count;
}

static void conclude(struct tg_nccl_queue *queue, struct tg_nccl_launch *launch, int64_t now)
{
    bool is_timed = (launch->is_checked || (launch->is_stopped && launch->open > 0)) &&
                    tg_nccl_timing_result(&queue->order, &launch->reports, &launch->times);
    launch->outcome =
        !is_timed ? (launch->reports.channels & queue->order.lagging ? TG_LAUNCH_LAGGED : TG_LAUNCH_UNTIMED)
        : launch->is_checked ? TG_LAUNCH_ENDED
                             : TG_LAUNCH_UNFINISHED;
    if (launch->outcome == TG_LAUNCH_UNFINISHED)
        launch->times.end = queue->order.last_end = TG_MAX(now, launch->times.start);
}

/* Moves launches from the queue to the end of a list, and returns the list's new end. */
static struct tg_nccl_launch **take(struct tg_nccl_queue *queue, enum tg_nccl_haste haste,
                                    struct tg_nccl_launch **end)
{
    int64_t now = tg_now();
    for (size_t checked = check(queue, haste, now); queue->first; checked -= checked > 0) {
        struct tg_nccl_launch *launch = queue->first;
        bool is_held = haste == TG_TAKE_SETTLED && checked <= TG_NCCL_RING &&
                       now - launch->reports.heard_at < HOLDING_TIME;
        if (haste != TG_TAKE_ALL && (checked == 0 || is_held))
            break;
        conclude(queue, launch, now);
        tg_map_remove(&by_number, launch->number);
        held_operations -= launch->tasks.each.count;
        queue->first = launch->next;
        launch->next = NULL;
        *end = launch;
        end = &launch->next;
    }
    return end;
}

struct tg_nccl_launch *tg_nccl_launches_take(enum tg_nccl_haste haste)
{
    struct tg_nccl_launch *taken = NULL, **end = &taken;
    pthread_mutex_lock(&lock);
    for (struct tg_nccl_queue *queue = queues; queue; queue = queue->next)
        end = take(queue, haste, end);
    pthread_mutex_unlock(&lock);
    return taken;
}

struct tg_nccl_launch *tg_nccl_queue_close(struct tg_nccl_queue *queue)
{
    struct tg_nccl_launch *taken = NULL;
    pthread_mutex_lock(&lock);
    take(queue, TG_TAKE_ALL, &taken);
    struct tg_nccl_queue **link = &queues;
    while (*link != queue)
        link = &(*link)->next;
    *link = queue->next;
    pthread_mutex_unlock(&lock);
    tg_nccl_account_close(queue->numbering.id);
    tg_map_free(&queue->numbering.messages);
    free(queue);
    return taken;
}

void tg_nccl_launch_free(struct tg_nccl_launch *launch)
{
    tg_nccl_tasks_free(&launch->tasks);
    free(launch);
}

void tg_nccl_launches_visit(void (*visit)(const struct tg_nccl_launch *launch, void *context), void *context)
{
    pthread_mutex_lock(&lock);
    int64_t now = tg_now();
    for (const struct tg_nccl_queue *queue = queues; queue; queue = queue->next) {
        struct tg_nccl_order order = queue->order; /* It is a copy, since a stuck kernel may still end. */
        bool is_behind = false;
        for (struct tg_nccl_launch *launch = queue->first; launch; launch = launch->next) {
            bool is_stuck = !is_behind && launch->is_stopped && launch->open > 0 &&
                            now - launch->running_since >= STUCK_TIME &&
                            tg_nccl_timing_result(&order, &launch->reports, &launch->times);
            is_behind = is_behind || !has_ended(launch, now - TG_SECOND);
            launch->outcome = is_stuck    ? TG_LAUNCH_UNFINISHED
                              : is_behind ? TG_LAUNCH_UNDER_WAY
                                          : TG_LAUNCH_ENDED;
            visit(launch, context);
        }
    }
    pthread_mutex_unlock(&lock);
}
