/* Runs CUPTI's activity tracing. The CUDA driver starts it, through CUDA_INJECTION64_PATH, so a process that
 * never initialises CUDA never loads CUPTI. */
#include <cupti_driver_cbid.h>
#include <cupti_runtime_cbid.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/log.h"
#include "record/record.h"
#include "record/windows.h"
#include "sources/cupti_library.h"
#include "sources/cupti_records.h"

enum {
    BUFFER_SIZE = 1 << 20,
    MOST_CONTEXTS = 256,
    /* Absent from headers before CUDA 12.3. */
    CBID_BEGIN_CAPTURE_TO_GRAPH = 720,
    CBID_BEGIN_CAPTURE_TO_GRAPH_PTSZ = 721,
};

/* Never CUPTI_ACTIVITY_KIND_KERNEL, which makes kernels run one at a time. */
static const CUpti_ActivityKind kinds[] = {
    CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
    CUPTI_ACTIVITY_KIND_MEMCPY2,           CUPTI_ACTIVITY_KIND_MEMSET,
    CUPTI_ACTIVITY_KIND_RUNTIME,           CUPTI_ACTIVITY_KIND_DRIVER,
};

static pid_t subscribed_process;
static _Atomic bool collecting, devices_named;
static _Atomic int captures_in_progress;
static _Atomic(CUcontext) contexts[MOST_CONTEXTS];
/* Inside a CUPTI callback the only CUDA calls allowed are the synchronising ones. */
static _Thread_local bool in_callback;

static bool succeeded(CUptiResult result, const char *what)
{
    const char *cause = "an unknown error";
    if (result == CUPTI_SUCCESS)
        return true;
    tg_cuda.cuptiGetResultString(result, &cause);
    if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
        cause = "another profiler is using it";
    return tg_fail("CUPTI could not %s (%s), so GPU work is not traced", what, cause);
}

static uint64_t read_clock(void)
{
    return (uint64_t)tg_now();
}

static void give_buffer(uint8_t **buffer, size_t *size, size_t *most_records)
{
    *buffer = malloc(BUFFER_SIZE);
    *size = *buffer ? BUFFER_SIZE : 0;
    *most_records = 0;
}

static void take_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t used)
{
    (void)context, (void)stream, (void)size;
    if (used > 0)
        tg_cupti_record_buffer(buffer, used);
    free(buffer);
}

/* Frameworks make these calls by the million, and they launch nothing. Enabling a kind undoes the muting. */
static void mute_noise(void)
{
    if (!tg_cuda.cuptiActivityEnableRuntimeApi || !tg_cuda.cuptiActivityEnableDriverApi)
        return;
    tg_cuda.cuptiActivityEnableRuntimeApi(CUPTI_RUNTIME_TRACE_CBID_cudaGetDevice_v3020, 0);
    tg_cuda.cuptiActivityEnableRuntimeApi(CUPTI_RUNTIME_TRACE_CBID_cudaGetLastError_v3020, 0);
    tg_cuda.cuptiActivityEnableDriverApi(CUPTI_DRIVER_TRACE_CBID_cuCtxGetCurrent, 0);
    tg_cuda.cuptiActivityEnableDriverApi(CUPTI_DRIVER_TRACE_CBID_cuKernelGetAttribute, 0);
    tg_cuda.cuptiActivityEnableDriverApi(CUPTI_DRIVER_TRACE_CBID_cuDevicePrimaryCtxGetState, 0);
}

static void disable_kinds(void)
{
    for (size_t i = 0; i < TG_COUNT(kinds); i++)
        tg_cuda.cuptiActivityDisable(kinds[i]);
    collecting = false;
}

static void start_collecting(void)
{
    if (atomic_exchange(&collecting, true))
        return;
    for (size_t i = 0; i < TG_COUNT(kinds); i++) {
        if (!succeeded(tg_cuda.cuptiActivityEnable(kinds[i]), "enable activity tracing")) {
            disable_kinds();
            tg_windows_set_collector(tg_session, NULL);
            return;
        }
    }
    mute_noise();
}

static void name_devices(void)
{
    int count = 0;
    if (in_callback || atomic_exchange(&devices_named, true) ||
        tg_cuda.cuDeviceGetCount(&count) != CUDA_SUCCESS)
        return;
    for (int ordinal = 0; ordinal < count; ordinal++) {
        CUdevice device;
        char name[128];
        if (tg_cuda.cuDeviceGet(&device, ordinal) == CUDA_SUCCESS &&
            tg_cuda.cuDeviceGetName(name, sizeof name, device) == CUDA_SUCCESS)
            tg_record_device_name(ordinal, name);
    }
}

static void await_gpus(void)
{
    if (in_callback) {
        tg_cuda.cuCtxSynchronize();
        return;
    }
    for (size_t i = 0; i < MOST_CONTEXTS; i++) {
        CUcontext context = contexts[i];
        if (context && tg_cuda.cuCtxPushCurrent_v2(context) == CUDA_SUCCESS) {
            tg_cuda.cuCtxSynchronize();
            tg_cuda.cuCtxPopCurrent_v2(&context);
        }
    }
}

static void flush(bool forced)
{
    tg_cuda.cuptiActivityFlushAll(forced ? CUPTI_ACTIVITY_FLAG_FLUSH_FORCED : 0);
    if (forced)
        tg_cupti_record_unlaunched();
    size_t dropped = 0;
    if (tg_cuda.cuptiActivityGetNumDroppedRecords(NULL, 0, &dropped) == CUPTI_SUCCESS)
        tg_record_dropped(TG_DROP_CUPTI, (int64_t)dropped);
}

static void deliver(bool then_stop)
{
    if (!collecting)
        return;
    /* Synchronising would break a stream capture. What is still running comes with a later flush. */
    if (captures_in_progress > 0) {
        flush(false);
        return;
    }
    int64_t begin = tg_now();
    tg_cupti_ignore_calls(begin, INT64_MAX);
    name_devices();
    await_gpus();
    tg_cupti_ignore_calls(begin, tg_now());
    if (then_stop)
        disable_kinds();
    flush(true);
}

/* Does not wait for the GPU: a failing program may leave a kernel that never ends. */
static void at_exit(void)
{
    if (getpid() != subscribed_process)
        return;
    tg_windows_set_collector(tg_session, NULL);
    tg_cupti_ignore_calls(tg_now(), INT64_MAX);
    name_devices();
    flush(true);
}

static void replace_context(CUcontext old, CUcontext replacement)
{
    for (size_t i = 0; i < MOST_CONTEXTS; i++) {
        CUcontext expected = old;
        if (atomic_compare_exchange_strong(&contexts[i], &expected, replacement))
            return;
    }
}

static void on_context_created(const void *data)
{
    replace_context(NULL, ((const CUpti_ResourceData *)data)->context);
}

static void on_context_destroyed(const void *data)
{
    replace_context(((const CUpti_ResourceData *)data)->context, NULL);
}

static bool entering(const void *data)
{
    return ((const CUpti_CallbackData *)data)->callbackSite == CUPTI_API_ENTER;
}

static void on_profiler_start(const void *data)
{
    if (!entering(data))
        tg_windows_start_capture(tg_session);
}

static void on_profiler_stop(const void *data)
{
    if (entering(data))
        tg_windows_stop_capture(tg_session);
}

static void on_begin_capture(const void *data)
{
    if (entering(data))
        captures_in_progress++;
    else if (*(const CUresult *)((const CUpti_CallbackData *)data)->functionReturnValue != CUDA_SUCCESS)
        captures_in_progress--;
}

static void on_end_capture(const void *data)
{
    if (!entering(data) && captures_in_progress > 0)
        captures_in_progress--;
}

static void on_device_reset(const void *data)
{
    if (entering(data))
        flush(false);
}

static const struct {
    CUpti_CallbackDomain domain;
    CUpti_CallbackId id;
    void (*handle)(const void *data);
} handlers[] = {
    {CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_CREATED, on_context_created},
    {CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, on_context_destroyed},
    {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuProfilerStart, on_profiler_start},
    {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuProfilerStop, on_profiler_stop},
    {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture, on_begin_capture},
    {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_ptsz, on_begin_capture},
    {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_v2, on_begin_capture},
    {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_v2_ptsz, on_begin_capture},
    {CUPTI_CB_DOMAIN_DRIVER_API, CBID_BEGIN_CAPTURE_TO_GRAPH, on_begin_capture},
    {CUPTI_CB_DOMAIN_DRIVER_API, CBID_BEGIN_CAPTURE_TO_GRAPH_PTSZ, on_begin_capture},
    {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture, on_end_capture},
    {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture_ptsz, on_end_capture},
    {CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_cudaDeviceReset_v3020, on_device_reset},
};

static void dispatch(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data)
{
    (void)unused;
    in_callback = true;
    for (size_t i = 0; i < TG_COUNT(handlers); i++)
        if (handlers[i].domain == domain && handlers[i].id == id && getpid() == subscribed_process)
            handlers[i].handle(data);
    in_callback = false;
}

static bool subscribe(void)
{
    CUpti_SubscriberHandle subscriber;
    if (!succeeded(tg_cuda.cuptiSubscribe(&subscriber, dispatch, NULL), "subscribe"))
        return false;
    /* The clock is set once, before any kind: setting it again moves later records to another one. */
    if (!succeeded(tg_cuda.cuptiSetThreadIdType(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM), "use thread ids") ||
        !succeeded(tg_cuda.cuptiActivityRegisterTimestampCallback(read_clock), "use our clock") ||
        !succeeded(tg_cuda.cuptiActivityRegisterCallbacks(give_buffer, take_buffer), "take buffers")) {
        tg_cuda.cuptiUnsubscribe(subscriber);
        return false;
    }
    /* An older CUPTI refuses the ids of calls that its CUDA does not have. */
    for (size_t i = 0; i < TG_COUNT(handlers); i++)
        tg_cuda.cuptiEnableCallback(1, subscriber, handlers[i].domain, handlers[i].id);
    return true;
}

TG_EXPORT int InitializeInjection(void);

int InitializeInjection(void)
{
    static const struct tg_collector collector = {start_collecting, deliver};
    struct tg_slot *slot = tg_session_start();
    if (subscribed_process || !slot || !slot->recorded || !(slot->settings.sources & TG_SOURCE_CUDA))
        return 1;
    subscribed_process = getpid();
    if (tg_cupti_load() && subscribe()) {
        atexit(at_exit);
        tg_windows_set_collector(slot, &collector);
    }
    return 1;
}
