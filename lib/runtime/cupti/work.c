#include "runtime/cupti/work.h"

#include <assert.h>

#include "core/clock.h"
#include "runtime/control/monitored_gpu.h"
#include "runtime/control/windows.h"
#include "runtime/cupti/graphs.h"
#include "runtime/nccl/kernels.h"
#include "runtime/pending.h"

enum {
    REMEMBERED_CALLS = 1 << 18, /* A launch is forgotten this many CUDA calls later. */
    MAX_WAITING = 1 << 16,
    REMEMBERED_CONTEXTS = 256,
    REMEMBERED_STREAMS = 1024,
};

/* The GPU's times are interpolated onto the host's, and can be a little early or late. */
#define CLOCK_SLACK TG_SECOND

/* As a static array, this would take 6 MB of `ulimit -d` from programs without a GPU too. */
static struct tg_cuda_call *calls;
static TG_ARRAY(struct tg_gpu_work) waiting; /* This work waits for the record of its launch. */
static int32_t
    device_plus_one[REMEMBERED_CONTEXTS]; /* It maps a context to its GPU, and has 0 for unknown. */

static uint64_t last_ends[REMEMBERED_STREAMS];

enum outcome {
    FINISHED,
    UNFINISHED,
    PENDING,
};

struct details {
    struct tg_new_arg args[8];
    uint8_t count;
    char grid[40], block[40];
};

bool tg_cupti_times_are_possible(uint64_t start, uint64_t end)
{
    return start >= (uint64_t)tg_session->setup.started && start <= end &&
           end <= (uint64_t)(tg_now() + CLOCK_SLACK);
}

bool tg_cupti_check_times(uint64_t start, uint64_t end)
{
    bool possible = tg_cupti_times_are_possible(start, end);
    if (!possible)
        tg_record_dropped(TG_DROP_TIMESTAMP, 1);
    return possible;
}

static void add_arg(struct details *details, struct tg_new_arg arg)
{
    assert(details->count < TG_COUNT(details->args));
    details->args[details->count++] = arg;
}

static void add_number(struct details *details, const char *key, int64_t value)
{
    add_arg(details, (struct tg_new_arg){key, TG_ARG_INTEGER, value});
}

static void add_shape(struct details *details, const char *key, const int32_t shape[3], char text[40])
{
    snprintf(text, sizeof details->grid, "[%d,%d,%d]", shape[0], shape[1], shape[2]);
    add_arg(details, (struct tg_new_arg){key, TG_ARG_JSON, .text = text});
}

static void describe_wait(const struct tg_gpu_work *work, struct details *details)
{
    bool is_known = work->wait.record != 0;
    add_number(details, TG_KEY_WAIT_STREAM, is_known ? (int64_t)work->wait.stream : TG_NONE);
    add_number(details, TG_KEY_WAIT_RECORD, is_known ? (int64_t)work->wait.record : TG_NONE);
    add_number(details, TG_KEY_WAIT_EVENT, work->wait.event);
    if (is_known && work->wait.context != work->context)
        add_number(details, TG_KEY_WAIT_DEVICE,
                   device_plus_one[work->wait.context % REMEMBERED_CONTEXTS] - 1);
}

/* The arguments have the names that PyTorch's traces use. */
static void describe(const struct tg_gpu_work *work, struct details *details)
{
    add_number(details, "context", work->context);
    if (work->graph)
        add_number(details, "graph id", work->graph);
    if (work->kind == TG_KERNEL) {
        add_shape(details, "grid", work->kernel.grid, details->grid);
        add_shape(details, "block", work->kernel.block, details->block);
        add_number(details, "registers per thread", work->kernel.registers);
        add_number(details, "shared memory", work->kernel.shared_memory);
    } else if (work->kind != TG_GPU_SYNC) {
        add_number(details, "bytes", (int64_t)work->copy.bytes);
        if (work->copy.between_devices) {
            add_number(details, "fromDevice", work->copy.from);
            add_number(details, "toDevice", work->copy.to);
        }
    } else if (work->wait.is_for_event) {
        describe_wait(work, details);
    }
}

static const struct tg_cuda_call *call_numbered(uint32_t correlation)
{
    if (!calls)
        return NULL;
    const struct tg_cuda_call *call = &calls[correlation % REMEMBERED_CALLS];
    return correlation && call->correlation == correlation ? call : NULL;
}

const struct tg_cuda_call *tg_work_launch(const struct tg_gpu_work *work)
{
    const struct tg_cuda_call *call = call_numbered(work->correlation);
    return !call && work->kind == TG_MEMCPY ? call_numbered(work->copy.runtime_correlation) : call;
}

static struct tg_kernel_launch as_launch(const struct tg_cuda_call *call)
{
    return (struct tg_kernel_launch){call->start, call->thread, call->correlation};
}

static enum tg_nccl_answer find_operations(const struct tg_gpu_work *work, const struct tg_cuda_call *launch,
                                           bool overdue, struct tg_nccl_operations *found)
{
    if (work->graph)
        return tg_graphs_find_operations(work->correlation, work->node, found) ? TG_NCCL_FOUND
                                                                               : TG_NCCL_NOT_FOUND;
    return launch && launch->launches_kernel ? tg_nccl_find(as_launch(launch), overdue, found)
                                             : TG_NCCL_NOT_FOUND;
}

/* Returns false if the work is an NCCL kernel whose operations cannot be known until more launches are
 * seen. */
static bool record(const struct tg_gpu_work *work, uint64_t window_step, bool overdue, enum outcome outcome)
{
    const struct tg_cuda_call *launch = tg_work_launch(work);
    struct details details = {.count = 0};
    struct tg_spooled_operation named;
    struct tg_nccl_operations found = {0};
    if (work->kind == TG_KERNEL && tg_session->settings.sources & (TG_SOURCE_NCCL | TG_SOURCE_NCCL_EVENTS) &&
        tg_nccl_read_name(work->name, &named)) {
        enum tg_nccl_answer answer = find_operations(work, launch, overdue, &found);
        if (answer == TG_NCCL_ASK_AGAIN)
            return false;
        if (answer == TG_NCCL_NOT_FOUND) {
            add_arg(&details, (struct tg_new_arg){"inferred", TG_ARG_TEXT, .text = "from the kernel's name"});
            found.count = 1;
        }
        if (launch && !work->graph && outcome != PENDING)
            tg_nccl_recorded(as_launch(launch));
    }
    struct tg_spooled_operation *operations = found.items ? found.items : &named;
    for (uint32_t i = 0; outcome != FINISHED && i < found.count; i++)
        operations[i].operation.phase = TG_POSTS;
    describe(work, &details);
    int32_t device =
        work->device == TG_NONE ? device_plus_one[work->context % REMEMBERED_CONTEXTS] - 1 : work->device;
    struct tg_new_event event = {
        .kind = work->kind,
        .flags = outcome == FINISHED ? 0 : TG_EVENT_UNFINISHED,
        .label = {work->name, details.args, details.count},
        .start = (int64_t)work->start,
        .end = (int64_t)work->end,
        .correlation = launch ? launch->correlation : work->correlation,
        .device = TG_MAX(device, 0),
        .track = work->stream == UINT32_MAX ? TG_NONE : (int64_t)work->stream,
        .operations = operations,
        .operation_count = found.count,
    };
    if (outcome == PENDING)
        tg_pending_add(window_step, &event);
    else
        tg_record_event(window_step, &event);
    free(found.items);
    return true;
}

void tg_work_record_unfinished(struct tg_gpu_work work, bool for_good)
{
    const struct tg_cuda_call *launch = tg_work_launch(&work);
    /* Without a start from CUPTI, the work gets the earliest that it can have had. */
    if (!tg_cupti_times_are_possible(work.start, work.start))
        work.start = TG_MAX((uint64_t)launch->start, last_ends[work.stream % REMEMBERED_STREAMS]);
    uint64_t now = (uint64_t)tg_now();
    work.end = TG_MAX(work.start, now);
    record(&work, launch->window_step, true, for_good ? UNFINISHED : PENDING);
}

static bool devices_are_known(const struct tg_gpu_work *work)
{
    if (work->kind == TG_GPU_SYNC && work->wait.record &&
        !device_plus_one[work->wait.context % REMEMBERED_CONTEXTS])
        return false;
    return work->device != TG_NONE || device_plus_one[work->context % REMEMBERED_CONTEXTS];
}

/* Records the work or discards it. Returns false if it has to wait for other records. */
static bool try_to_record(const struct tg_gpu_work *work, bool overdue)
{
    const struct tg_cuda_call *launch = tg_work_launch(work);
    if (launch && (!launch->window_step || (launch->is_query && work->kind == TG_GPU_SYNC)))
        return true;
    /* A stream's wait for an event is always the program's, and its own times are those of its call. */
    bool needs_call = work->kind != TG_GPU_SYNC || !work->wait.is_for_event || work->stream == UINT32_MAX;
    if (!overdue && ((!launch && work->correlation && needs_call) || !devices_are_known(work)))
        return false;
    uint64_t window_step =
        launch ? launch->window_step : tg_windows_gpu_window_step_at(tg_session, (int64_t)work->start);
    /* Without its call, a synchronisation may be a mere query, so it is discarded. */
    if (!launch && work->kind == TG_GPU_SYNC && needs_call)
        return true;
    bool long_before_launch = launch && work->start < (uint64_t)TG_MAX(launch->start - CLOCK_SLACK, 0);
    return !tg_cupti_check_times(long_before_launch ? 0 : work->start, work->end) ||
           record(work, window_step, overdue, FINISHED);
}

void tg_work_see_call(struct tg_cuda_call call)
{
    if (!calls && !(calls = calloc(REMEMBERED_CALLS, sizeof *calls)))
        return;
    /* A runtime call and the driver call inside it share a correlation. */
    const struct tg_cuda_call *other = call_numbered(call.correlation);
    if (other && other->launches_kernel)
        return;
    calls[call.correlation % REMEMBERED_CALLS] = call;
    if (call.launches_kernel)
        tg_nccl_see_launch(as_launch(&call));
}

void tg_work_add(const struct tg_gpu_work *work)
{
    if (work->device != TG_NONE)
        device_plus_one[work->context % REMEMBERED_CONTEXTS] = work->device + 1;
    if (work->graph)
        tg_graphs_see_work(work->correlation);
    uint64_t *last_end = &last_ends[work->stream % REMEMBERED_STREAMS];
    if (work->kind != TG_GPU_SYNC && work->end > *last_end &&
        tg_cupti_times_are_possible(work->start, work->end))
        *last_end = work->end;
    if (try_to_record(work, false))
        return;
    if (waiting.count == MAX_WAITING)
        tg_work_settle(INT64_MAX);
    if (TG_TRY_RESERVE(waiting, waiting.count + 1))
        waiting.items[waiting.count++] = *work;
    else
        try_to_record(work, true);
}

void tg_work_see_running(const struct tg_gpu_work *work)
{
    if (work->graph) {
        tg_graphs_see_work(work->correlation);
    } else if (work->kind == TG_KERNEL && tg_nccl_read_name(work->name, &(struct tg_spooled_operation){0}) &&
               TG_TRY_RESERVE(waiting, waiting.count + 1)) {
        waiting.items[waiting.count] = *work;
        waiting.items[waiting.count++].is_running = true;
    }
}

/* Returns false if the place is still needed. */
static bool claim_operations(const struct tg_gpu_work *work, int64_t overdue)
{
    const struct tg_cuda_call *launch = tg_work_launch(work);
    struct tg_nccl_operations found = {0};
    if (overdue > 0 && launch && launch->window_step)
        find_operations(work, launch, true, &found);
    free(found.items);
    return overdue > 0;
}

static int by_correlation(const void *a, const void *b)
{
    return TG_COMPARE(((const struct tg_gpu_work *)a)->correlation,
                      ((const struct tg_gpu_work *)b)->correlation);
}

static bool is_overdue(const struct tg_gpu_work *work, int64_t overdue)
{
    const struct tg_cuda_call *launch = tg_work_launch(work);
    /* A call may be recorded only as it returns, which can be after its work has ended. */
    return overdue == INT64_MAX ||
           (launch ? launch->start < overdue : (int64_t)work->start < overdue - CLOCK_SLACK);
}

void tg_work_abandon(void)
{
    tg_record_dropped(TG_DROP_CUPTI, (int64_t)waiting.count);
    waiting.count = 0;
}

void tg_work_settle(int64_t overdue)
{
    /* NCCL's kernels must take their operations in the order of their launches. */
    if (overdue > 0)
        TG_SORT(waiting, by_correlation);
    size_t kept = 0;
    for (size_t i = 0; i < waiting.count; i++) {
        const struct tg_gpu_work *work = &waiting.items[i];
        if (work->is_running ? !claim_operations(work, overdue)
                             : !try_to_record(work, overdue > 0 && is_overdue(work, overdue)))
            waiting.items[kept++] = *work;
    }
    waiting.count = kept;
}
