#include "sources/cupti_records.h"

#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/clock.h"
#include "record/record.h"
#include "record/windows.h"
#include "sources/cupti_library.h"

/* Records grow at the tail between CUPTI versions. Fields are read one by one, never a whole struct, and
 * only those that have had one offset since 12.1. */

enum {
    LAUNCH_MEMORY = 1 << 18, /* a launch is forgotten this many CUDA calls later */
    MOST_WAITING = 1 << 16,
};

struct gpu_work {
    enum tg_event_kind kind;
    const char *name; /* owned by CUPTI, for the life of the process */
    uint64_t start, end, bytes;
    uint32_t device, stream, correlation;
};

static struct {
    pthread_mutex_t lock;
    TG_ARRAY(struct gpu_work) waiting; /* came before the record of its launch */
    int64_t own_thread, own_begin, own_end;
} state = {.lock = PTHREAD_MUTEX_INITIALIZER};

static struct launch {
    uint64_t position;
    uint32_t correlation;
} launches[LAUNCH_MEMORY];

static bool times_are_possible(uint64_t start, uint64_t end)
{
    return start >= (uint64_t)tg_session->started && start <= end && end <= (uint64_t)(tg_now() + TG_SECOND);
}

static void record_work(const struct gpu_work *work, uint64_t position)
{
    if (!times_are_possible(work->start, work->end)) {
        tg_record_dropped(TG_DROP_TIMESTAMP, 1);
        return;
    }
    struct tg_new_arg bytes = {.key = "bytes", .type = TG_ARG_UNSIGNED, .value = (int64_t)work->bytes};
    tg_record_event(position, &(struct tg_new_event){
                                  .kind = work->kind,
                                  .label = {work->name ? work->name : "", &bytes, work->kind != TG_KERNEL},
                                  .start = (int64_t)work->start,
                                  .end = (int64_t)work->end,
                                  .correlation = work->correlation,
                                  .device = (int32_t)work->device,
                                  .track = work->stream,
                              });
}

static bool record_if_launched(const struct gpu_work *work)
{
    const struct launch *launch = &launches[work->correlation % LAUNCH_MEMORY];
    if (work->correlation == 0 || launch->correlation != work->correlation)
        return false;
    if (launch->position)
        record_work(work, launch->position);
    return true;
}

static void record_unlaunched(const struct gpu_work *work)
{
    record_work(work, tg_windows_position_at(tg_session, (int64_t)work->start));
}

static void record_waiting(bool even_unlaunched)
{
    size_t kept = 0;
    for (size_t i = 0; i < state.waiting.count; i++) {
        struct gpu_work work = state.waiting.items[i];
        if (record_if_launched(&work))
            continue;
        if (even_unlaunched)
            record_unlaunched(&work);
        else
            state.waiting.items[kept++] = work;
    }
    state.waiting.count = kept;
}

static void take_work(struct gpu_work work)
{
    if (record_if_launched(&work))
        return;
    if (TG_TRY_RESERVE(state.waiting, state.waiting.count + 1))
        state.waiting.items[state.waiting.count++] = work;
    else
        record_unlaunched(&work);
}

/* CUPTI's name for the call, without a suffix such as _v7000 or _ptsz_v7000. */
static void name_call(const CUpti_ActivityAPI *call, char *name, size_t size)
{
    CUpti_CallbackDomain domain =
        call->kind == CUPTI_ACTIVITY_KIND_RUNTIME ? CUPTI_CB_DOMAIN_RUNTIME_API : CUPTI_CB_DOMAIN_DRIVER_API;
    const char *full = NULL;
    if (tg_cuda.cuptiGetCallbackName(domain, call->cbid, &full) == CUPTI_SUCCESS && full)
        snprintf(name, size, "%.*s", (int)strcspn(full + 2, "_") + 2, full);
    else
        snprintf(name, size, "CUDA call %u", call->cbid);
}

static bool waits_for_gpu(const char *name)
{
    return strstr(name, "Synchronize") ||
           (strstr(name, "Memcpy") && !strstr(name, "Async") && !strstr(name, "Node"));
}

static void take_call(const CUpti_ActivityAPI *call)
{
    if (!times_are_possible(call->start, call->end)) {
        tg_record_dropped(TG_DROP_TIMESTAMP, 1);
        return;
    }
    int64_t start = (int64_t)call->start, stopped_at = tg_session->windows.stopped_at;
    uint64_t position = tg_windows_position_at(tg_session, start);
    launches[call->correlationId % LAUNCH_MEMORY] = (struct launch){position, call->correlationId};

    bool ours = call->threadId == state.own_thread && start >= state.own_begin && start <= state.own_end;
    bool teardown = stopped_at && start > stopped_at;
    if (!position || ours || teardown)
        return;
    char name[96];
    name_call(call, name, sizeof name);
    tg_record_event(position,
                    &(struct tg_new_event){
                        .kind = call->kind == CUPTI_ACTIVITY_KIND_RUNTIME ? TG_RUNTIME_CALL : TG_DRIVER_CALL,
                        .flags = waits_for_gpu(name) ? TG_EVENT_SYNC : 0,
                        .label = {name},
                        .start = start,
                        .end = (int64_t)call->end,
                        .correlation = call->correlationId,
                        .track = call->threadId,
                    });
}

static const char *name_copy(uint8_t kind)
{
    static const char *const names[] = {"Memcpy",      "Memcpy HtoD", "Memcpy DtoH", "Memcpy HtoA",
                                        "Memcpy AtoH", "Memcpy AtoA", "Memcpy AtoD", "Memcpy DtoA",
                                        "Memcpy DtoD", "Memcpy HtoH", "Memcpy PtoP"};
    return names[kind < TG_COUNT(names) ? kind : 0];
}

#define GPU_WORK(event_kind, record, work_name, byte_count) \
    ((struct gpu_work){event_kind, work_name, (record)->start, (record)->end, byte_count, \
                       (record)->deviceId, (record)->streamId, (record)->correlationId})

static void take_record(const CUpti_Activity *record)
{
    const CUpti_ActivityKernel9 *kernel = (const void *)record;
    const CUpti_ActivityMemcpy5 *copy = (const void *)record;
    const CUpti_ActivityMemcpyPtoP4 *peer_copy = (const void *)record;
    const CUpti_ActivityMemset4 *fill = (const void *)record;
    switch (record->kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
        take_work(GPU_WORK(TG_KERNEL, kernel, kernel->name, 0));
        break;
    case CUPTI_ACTIVITY_KIND_MEMCPY:
        take_work(GPU_WORK(TG_MEMCPY, copy, name_copy(copy->copyKind), copy->bytes));
        break;
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
        take_work(GPU_WORK(TG_MEMCPY, peer_copy, name_copy(peer_copy->copyKind), peer_copy->bytes));
        break;
    case CUPTI_ACTIVITY_KIND_MEMSET:
        take_work(GPU_WORK(TG_MEMSET, fill, "Memset", fill->bytes));
        break;
    case CUPTI_ACTIVITY_KIND_RUNTIME:
    case CUPTI_ACTIVITY_KIND_DRIVER:
        take_call((const void *)record);
        break;
    default:
        break;
    }
}

void tg_cupti_record_buffer(uint8_t *buffer, size_t size)
{
    pthread_mutex_lock(&state.lock);
    CUpti_Activity *record = NULL;
    CUptiResult result;
    while ((result = tg_cuda.cuptiActivityGetNextRecord(buffer, size, &record)) == CUPTI_SUCCESS)
        take_record(record);
    /* A record that CUPTI never finished hides the rest of its buffer: one record at least. */
    if (result != CUPTI_ERROR_MAX_LIMIT_REACHED)
        tg_record_dropped(TG_DROP_CUPTI, 1);
    record_waiting(state.waiting.count > MOST_WAITING);
    pthread_mutex_unlock(&state.lock);
}

void tg_cupti_record_unlaunched(void)
{
    pthread_mutex_lock(&state.lock);
    record_waiting(true);
    pthread_mutex_unlock(&state.lock);
}

void tg_cupti_ignore_calls(int64_t begin, int64_t end)
{
    pthread_mutex_lock(&state.lock);
    state.own_thread = syscall(SYS_gettid);
    state.own_begin = begin;
    state.own_end = end;
    pthread_mutex_unlock(&state.lock);
}
