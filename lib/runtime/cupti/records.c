#include "runtime/cupti/records.h"

#include <string.h>

#include "core/clock.h"
#include "runtime/control/monitored_gpu.h"
#include "runtime/control/windows.h"
#include "runtime/cupti/calls.h"
#include "runtime/cupti/events.h"
#include "runtime/cupti/graphs.h"
#include "runtime/cupti/memory.h"
#include "runtime/cupti/running.h"
#include "runtime/cupti/tracks.h"
#include "runtime/cupti/work.h"
#include "runtime/nccl/kernels.h"
#include "runtime/record.h"

/* Records grow at their end between versions of CUPTI. So this file never copies a whole record, and reads
 * only fields whose offsets have not changed since CUDA 12.1. */

_Atomic bool tg_cupti_shows_times;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void take_call(const CUpti_ActivityAPI *call)
{
    int64_t start = (int64_t)call->start, stopped_at = tg_session->windows.stopped_at;
    struct tg_call_type type = tg_type_of_call(call);
    /* A call without a valid start belongs to no window. Its GPU work then gets a window by its own start. */
    if (type.is_noise || !tg_cupti_check_times(call->start, call->start))
        return;
    uint64_t window_step = tg_windows_gpu_window_step_at(tg_session, start);
    tg_work_see_call((struct tg_cuda_call){window_step, start, call->correlationId, call->threadId,
                                           type.launches_kernel, type.is_query});
    if (type.waits_on_memory)
        tg_nccl_see_copy_engine((struct tg_kernel_launch){start, call->threadId});

    bool teardown = stopped_at && start > stopped_at;
    if (window_step && !teardown && tg_cupti_check_times(call->start, call->end))
        tg_tracks_record(window_step, &(struct tg_new_event){
                                          .kind = call->kind == CUPTI_ACTIVITY_KIND_RUNTIME ? TG_RUNTIME_CALL
                                                                                            : TG_DRIVER_CALL,
                                          .flags = type.waits ? TG_EVENT_SYNC : 0,
                                          .label = {type.name},
                                          .start = start,
                                          .end = (int64_t)call->end,
                                          .correlation = call->correlationId,
                                          .track = call->threadId,
                                      });
}

#define GPU_WORK(event_kind, work_name, record) \
    .kind = (event_kind), .name = (work_name), .start = (record)->start, .end = (record)->end, \
    .context = (record)->contextId, .stream = (record)->streamId, .correlation = (record)->correlationId
#define ON_DEVICE(record) \
    .device = (int32_t)((record)->deviceId & INT32_MAX), .graph = (record)->graphId, \
    .node = (record)->graphNodeId

static struct tg_gpu_work read_kernel(const CUpti_ActivityKernel9 *kernel)
{
    return (struct tg_gpu_work){
        GPU_WORK(TG_KERNEL, kernel->name ? kernel->name : "", kernel),
        ON_DEVICE(kernel),
        .kernel = {{kernel->gridX, kernel->gridY, kernel->gridZ},
                   {kernel->blockX, kernel->blockY, kernel->blockZ},
                   kernel->registersPerThread,
                   (int64_t)kernel->staticSharedMemory + kernel->dynamicSharedMemory},
    };
}

static struct tg_gpu_work read_copy(const CUpti_ActivityMemcpy5 *copy)
{
    return (struct tg_gpu_work){GPU_WORK(TG_MEMCPY, tg_copy_name(copy->copyKind), copy), ON_DEVICE(copy),
                                .copy = {copy->bytes, copy->runtimeCorrelationId}};
}

static struct tg_gpu_work read_peer_copy(const CUpti_ActivityMemcpyPtoP4 *copy)
{
    return (struct tg_gpu_work){GPU_WORK(TG_MEMCPY, tg_copy_name(CUPTI_ACTIVITY_MEMCPY_KIND_PTOP), copy),
                                ON_DEVICE(copy),
                                .copy = {copy->bytes, 0, true, copy->srcDeviceId, copy->dstDeviceId}};
}

static struct tg_gpu_work read_memset(const CUpti_ActivityMemset4 *fill)
{
    return (struct tg_gpu_work){GPU_WORK(TG_MEMSET, "Memset", fill), ON_DEVICE(fill), .copy = {fill->bytes}};
}

static void take_synchronisation(const CUpti_ActivitySynchronization *sync)
{
    const char *name = tg_sync_name(sync->type);
    tg_events_add_sync(sync, (struct tg_gpu_work){GPU_WORK(TG_GPU_SYNC, name, sync), .device = TG_NONE});
}

static void take_allocation(const CUpti_ActivityMemory3 *memory)
{
    bool allocates = memory->memoryOperationType == CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION;
    bool on_host = memory->memoryKind == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE ||
                   memory->memoryKind == CUPTI_ACTIVITY_MEMORY_KIND_PINNED;
    if (!on_host && tg_cupti_check_times(memory->timestamp, memory->timestamp))
        tg_memory_add((struct tg_memory_change){(int64_t)memory->timestamp, memory->address,
                                                allocates ? (int64_t)memory->bytes : 0, memory->deviceId,
                                                memory->correlationId});
}

/* Some of what CUPTI calls overhead is the driver's, and would be there untraced. */
static void take_overhead(const CUpti_ActivityOverhead *overhead)
{
    static const struct {
        const char *name;
        uint32_t number;
        uint8_t kind, flags;
    } causes[] = {
        {"CUPTI overhead", 0, TG_OVERHEAD},
        {"Driver compiler", 1, TG_DRIVER_CALL},
        {"CUPTI buffer flush", 1 << 16, TG_OVERHEAD},
        {"CUPTI instrumentation", 2 << 16, TG_OVERHEAD},
        {"CUPTI resources", 3 << 16, TG_OVERHEAD},
        {"Module loading", 4 << 16, TG_DRIVER_CALL},
        {"Lazy function loading", 5 << 16, TG_DRIVER_CALL},
        {"Command buffer full", 6 << 16, TG_DRIVER_CALL, TG_EVENT_SYNC},
        {"CUPTI buffer request", 7 << 16, TG_OVERHEAD},
    };
    size_t cause = TG_COUNT(causes) - 1;
    while (cause > 0 && causes[cause].number != (uint32_t)overhead->overheadKind)
        cause--;
    bool on_thread = overhead->objectKind == CUPTI_ACTIVITY_OBJECT_THREAD && overhead->objectId.pt.threadId;
    if (tg_cupti_check_times(overhead->start, overhead->end))
        tg_tracks_record(tg_windows_gpu_window_step_at(tg_session, (int64_t)overhead->start),
                         &(struct tg_new_event){
                             .kind = causes[cause].kind,
                             .flags = causes[cause].flags,
                             .label = {causes[cause].name},
                             .start = (int64_t)overhead->start,
                             .end = (int64_t)overhead->end,
                             .track = on_thread ? (int64_t)overhead->objectId.pt.threadId : TG_CUPTI_TRACK,
                         });
}

/* Returns false if the record is not of a kernel, a copy or a memset. */
static bool read_work(const CUpti_Activity *record, struct tg_gpu_work *work)
{
    const void *body = record;
    switch (record->kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
        *work = read_kernel(body);
        return true;
    case CUPTI_ACTIVITY_KIND_MEMCPY:
        *work = read_copy(body);
        return true;
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
        *work = read_peer_copy(body);
        return true;
    case CUPTI_ACTIVITY_KIND_MEMSET:
        *work = read_memset(body);
        return true;
    default:
        return false;
    }
}

static void take_other_record(const CUpti_Activity *record)
{
    const void *body = record;
    switch (record->kind) {
    case CUPTI_ACTIVITY_KIND_RUNTIME:
    case CUPTI_ACTIVITY_KIND_DRIVER:
        take_call(body);
        break;
    case CUPTI_ACTIVITY_KIND_SYNCHRONIZATION:
        take_synchronisation(body);
        break;
    case CUPTI_ACTIVITY_KIND_CUDA_EVENT:
        tg_events_see_record(body);
        break;
    case CUPTI_ACTIVITY_KIND_MEMORY2:
        take_allocation(body);
        break;
    case CUPTI_ACTIVITY_KIND_OVERHEAD:
        take_overhead(body);
        break;
    default:
        break;
    }
}

static bool is_under_way(const CUpti_Activity *record)
{
    const void *body = record;
    switch (record->kind) {
    case CUPTI_ACTIVITY_KIND_RUNTIME:
    case CUPTI_ACTIVITY_KIND_DRIVER:
        return ((const CUpti_ActivityAPI *)body)->end == 0;
    case CUPTI_ACTIVITY_KIND_SYNCHRONIZATION:
        return ((const CUpti_ActivitySynchronization *)body)->end == 0;
    case CUPTI_ACTIVITY_KIND_OVERHEAD:
        return ((const CUpti_ActivityOverhead *)body)->end == 0;
    default:
        return false;
    }
}

enum reading {
    RETURNED,
    FORCED_OUT,
    IN_PLACE,
};

/* Returns false if the record has to be read again. */
static bool take_record(const CUpti_Activity *record, enum reading reading)
{
    struct tg_gpu_work work;
    if (!read_work(record, &work)) {
        if (reading == IN_PLACE && is_under_way(record))
            return false;
        take_other_record(record);
        return true;
    }
    bool is_unfinished = reading == IN_PLACE ? !tg_cupti_times_are_possible(work.start, work.end)
                                             : reading == FORCED_OUT && !work.end;
    if (is_unfinished)
        tg_running_add(&work);
    else
        tg_work_add(&work);
    if (reading == IN_PLACE && !is_unfinished)
        tg_cupti_shows_times = true;
    return !is_unfinished;
}

/* Since CUPTI 12.4 an overhead's record may point to details, which are the client's to free. */
static void free_details(const CUpti_Activity *record)
{
    enum {
        OFFSET_OF_DETAILS = 48
    };
    void *details = NULL;
    if (record->kind == CUPTI_ACTIVITY_KIND_OVERHEAD && tg_cuda.cupti_version >= TG_CUPTI_12_4)
        memcpy(&details, (const char *)record + OFFSET_OF_DETAILS, sizeof details);
    free(details);
}

static CUptiResult read_buffer(struct tg_cupti_buffer buffer, size_t limit, enum reading reading)
{
    pthread_mutex_lock(&lock);
    CUpti_Activity *record = NULL;
    CUptiResult result;
    while ((result = tg_cuda.cuptiActivityGetNextRecord(buffer.records, buffer.size, &record)) ==
               CUPTI_SUCCESS &&
           (uint8_t *)record < buffer.records + limit) {
        size_t place = (size_t)((uint8_t *)record - buffer.records) / 8;
        uint8_t *taken = &buffer.taken[place / 8], bit = (uint8_t)(1U << place % 8);
        if (!(*taken & bit) && take_record(record, reading))
            *taken |= bit;
        if (reading != IN_PLACE)
            free_details(record);
    }
    tg_events_settle(0);
    tg_work_settle(0);
    pthread_mutex_unlock(&lock);
    return result;
}

void tg_cupti_record_buffer(struct tg_cupti_buffer buffer, bool forced)
{
    /* A record that CUPTI never finished hides the rest of its buffer. Only that one is known to be lost. */
    if (read_buffer(buffer, buffer.size, forced ? FORCED_OUT : RETURNED) != CUPTI_ERROR_MAX_LIMIT_REACHED)
        tg_record_dropped(TG_DROP_CUPTI, 1);
}

size_t tg_cupti_measure_buffer(uint8_t *records, size_t capacity)
{
    CUpti_Activity *record = NULL;
    size_t size = 0;
    while (tg_cuda.cuptiActivityGetNextRecord(records, capacity, &record) == CUPTI_SUCCESS)
        size = (size_t)((uint8_t *)record - records) + 1;
    return size;
}

void tg_cupti_look_into(struct tg_cupti_buffer buffer, size_t limit)
{
    read_buffer(buffer, limit, IN_PLACE);
}

int64_t tg_cupti_settle(int64_t seen_until, enum tg_flush flush)
{
    bool forced = flush == TG_FLUSH_FORCED;
    int64_t overdue = forced ? INT64_MAX : seen_until;
    pthread_mutex_lock(&lock);
    tg_events_settle(overdue);
    tg_work_settle(overdue);
    tg_memory_settle(overdue);
    tg_tracks_settle(flush != TG_FLUSH_ROUTINE);
    int64_t earliest_unfinished = tg_running_settle(forced, tg_cupti_shows_times);
    int64_t recorded_until = tg_graphs_settle(TG_MIN(seen_until, earliest_unfinished), forced);
    pthread_mutex_unlock(&lock);
    return recorded_until;
}

size_t tg_cupti_count_unfinished(void)
{
    pthread_mutex_lock(&lock);
    size_t count = tg_running_count();
    pthread_mutex_unlock(&lock);
    return count;
}

void tg_cupti_abandon(void)
{
    pthread_mutex_lock(&lock);
    tg_work_abandon();
    tg_tracks_settle(true);
    pthread_mutex_unlock(&lock);
}
