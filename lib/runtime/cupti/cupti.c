/* The CUDA driver loads the library that CUDA_INJECTION64_PATH names, and calls InitializeInjection. So a
 * process that never initialises CUDA never loads CUPTI. */
#include "runtime/cupti/cupti.h"

#include <cupti_driver_cbid.h>
#include <cupti_runtime_cbid.h>
#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

#include "core/log.h"
#include "runtime/control/windows.h"
#include "runtime/cupti/collector.h"
#include "runtime/cupti/graphs.h"
#include "runtime/cupti/search.h"
#include "runtime/nccl/kernels.h"
#include "runtime/record.h"
#include "runtime/session.h"

/* The headers before CUDA 12.3 lack these ids. */
enum {
    DOMAIN_OF_STATE = 6,
    CBID_FATAL_ERROR = 1,
    CBID_BEGIN_CAPTURE_TO_GRAPH = 720,
    CBID_BEGIN_CAPTURE_TO_GRAPH_PTSZ = 721,
};

static pid_t subscribed_process;
static CUpti_SubscriberHandle subscriber;
static _Atomic bool detaching, has_refused;

static void on_context_created(const void *data)
{
    (void)data;
    tg_collector_driver_is_ready();
}

static void on_fatal_error(const void *data)
{
    const struct {
        CUptiResult result;
        const char *message;
    } *error = data;
    tg_log("CUPTI has stopped after an error (%s), so GPU work is no longer traced",
           error && error->message ? error->message : "it gives no cause");
    tg_collector_fail();
}

static void on_profiler_start(const void *data)
{
    if (!tg_is_entering(data))
        tg_windows_start_capture(tg_session);
}

static void on_profiler_stop(const void *data)
{
    if (tg_is_entering(data))
        tg_windows_stop_capture(tg_session);
}

/* A capture may have begun before a late start. */
static void end_capture(void)
{
    int count = tg_open_captures;
    while (count > 0 && !atomic_compare_exchange_weak(&tg_open_captures, &count, count - 1))
        continue;
}

/* These captures are CUDA's stream captures, which record a graph. */
static void on_begin_capture(const void *data)
{
    if (tg_is_entering(data))
        tg_open_captures++;
    else if (tg_result_of(data) != CUDA_SUCCESS)
        end_capture();
}

/* A capture that was invalidated has ended too. After any other error it goes on. */
static void on_end_capture(const void *data)
{
    if (!tg_is_entering(data) &&
        (tg_result_of(data) == CUDA_SUCCESS || tg_result_of(data) == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||
         tg_result_of(data) == CUDA_ERROR_STREAM_CAPTURE_UNJOINED))
        end_capture();
}

static void on_graph_launch(const void *data)
{
    tg_on_graph_launch(data, tg_cupti_traces_kernels());
}

/* A reset destroys the records that CUPTI still holds. */
static void on_device_reset(const void *data)
{
    if (tg_is_entering(data))
        tg_collector_await(tg_session->settings.timeout);
}

static const struct {
    CUpti_CallbackDomain domain;
    CUpti_CallbackId id;
    void (*handle)(const void *data);
} handlers[] = {
    {CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_CREATED, on_context_created},
    {(CUpti_CallbackDomain)DOMAIN_OF_STATE, CBID_FATAL_ERROR, on_fatal_error},
    {CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, tg_on_node_created},
    {CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, tg_on_node_cloned},
    {CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING, tg_on_node_destroyed},
    {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuGraphInstantiate, tg_on_graph_instantiation},
    {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuGraphInstantiate_v2, tg_on_graph_instantiation},
    {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuGraphInstantiateWithFlags,
     tg_on_graph_instantiation},
    {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuGraphInstantiateWithParams,
     tg_on_graph_instantiation},
    {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuGraphInstantiateWithParams_ptsz,
     tg_on_graph_instantiation},
    {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch, on_graph_launch},
    {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch_ptsz, on_graph_launch},
    {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuGraphExecUpdate, tg_on_graph_update},
    {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuGraphExecUpdate_v2, tg_on_graph_update},
    {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuGraphExecDestroy, tg_on_graph_destruction},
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

/* CUPTI is safest to detach as a CUDA call returns, so this waits for the program's next one. */
static void on_last_window(void)
{
    if (!tg_session->settings.detach_cupti || !tg_cuda.cuptiFinalize || !tg_cuda.cuptiEnableDomain)
        return;
    const char *fault = tg_cupti_fault(tg_cuda.cupti_version, TG_DETACHING_WITH_GRAPHS);
    if (fault && tg_has_graphs()) {
        if (!atomic_exchange(&has_refused, true))
            tg_log("%s", fault);
        return;
    }
    tg_collector_close(false);
    detaching = true;
    tg_cuda.cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API);
}

static void dispatch(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data)
{
    (void)unused;
    if (getpid() != subscribed_process)
        return;
    for (size_t i = 0; i < TG_COUNT(handlers); i++)
        if (handlers[i].domain == domain && handlers[i].id == id)
            handlers[i].handle(data);
    /* Detaching synchronises the GPU, which would break a stream capture. */
    if (detaching && domain == CUPTI_CB_DOMAIN_DRIVER_API && !tg_is_entering(data) && tg_open_captures == 0 &&
        atomic_exchange(&detaching, false))
        tg_cuda.cuptiFinalize();
}

/* A failing program does not wait for the GPU: it may leave a kernel that never ends. */
static void at_exit(int status, void *unused)
{
    (void)unused;
    if (getpid() != subscribed_process)
        return;
    detaching = false;
    tg_collector_close(status == 0);
}

static bool is_needed(const struct tg_control *control)
{
    return control && control->capture.records &&
           (control->settings.sources & (TG_SOURCE_CUDA | TG_SOURCE_MEMORY) ||
            control->capture.api_opens_any_time);
}

/* Returns true only from the call that starts CUPTI. */
static bool start(void)
{
    if (subscribed_process || !is_needed(tg_session_start()))
        return false;
    subscribed_process = getpid();
    if (!tg_cupti_load() ||
        !tg_cupti_succeeded(tg_cuda.cuptiSubscribe(&subscriber, dispatch, NULL), "subscribe"))
        return false;
    /* Some versions crash in cuptiGetVersion if they cannot work with the driver. */
    if (!tg_cupti_succeeded(tg_cuda.cuptiGetVersion(&tg_cuda.cupti_version), "tell its version") ||
        !tg_collector_open(on_last_window)) {
        tg_cuda.cuptiUnsubscribe(subscriber);
        return false;
    }
    const char *fault = tg_cupti_fault(tg_cuda.cupti_version, TG_ANY_TRACING);
    if (fault)
        tg_log("%s", fault);
    /* An older CUPTI refuses the ids of calls that its CUDA does not have. */
    for (size_t i = 0; i < TG_COUNT(handlers); i++)
        tg_cuda.cuptiEnableCallback(1, subscriber, handlers[i].domain, handlers[i].id);
    on_exit(at_exit, NULL);
    return true;
}

TG_EXPORT int InitializeInjection(void);

int InitializeInjection(void)
{
    start();
    return 1;
}

bool tg_cupti_traces_kernels(void)
{
    return tg_collector_is_collecting() && tg_session->settings.sources & TG_SOURCE_CUDA;
}

void tg_cupti_start_late(void)
{
    const char *tool = getenv("CUDA_INJECTION64_PATH");
    void *driver =
        tool && strstr(tool, "libtracegather") ? dlopen(TG_DRIVER_LIBRARY, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    CUresult (*count_devices)(int *) = NULL;
    *(void **)&count_devices = driver ? dlsym(driver, "cuDeviceGetCount") : NULL;
    if (count_devices && count_devices(&(int){0}) == CUDA_SUCCESS && start())
        tg_collector_driver_is_ready();
}
