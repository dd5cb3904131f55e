/* A double of the CUDA driver: enough for the demo, and for the script program's GPU commands. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "gpu.h"

enum {
    DEFAULT_STREAM = 7,
    STREAMS = 32
};

struct gpu_tool double_tool;
static uint64_t busy_until[STREAMS];
static _Atomic uint32_t last_correlation;
static bool capturing;

/* Declared here, since the real headers know nothing of them or give them parameters. */
int double_launch(const char *name, long microseconds, long stream);
int double_begin_capture(void);
int double_end_capture(void);
int cuProfilerStart(void);
int cuProfilerStop(void);

uint64_t double_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void notify(CUpti_CallbackId id, CUpti_ApiCallbackSite site)
{
    CUresult result = CUDA_SUCCESS;
    if (double_tool.callback)
        double_tool.callback(CUPTI_CB_DOMAIN_DRIVER_API, id,
                             &(CUpti_CallbackData){.callbackSite = site, .functionReturnValue = &result});
}

struct call {
    CUpti_CallbackId id;
    uint32_t correlation;
    uint64_t start;
};

static struct call enter(CUpti_CallbackId id)
{
    notify(id, CUPTI_API_ENTER);
    return (struct call){id, ++last_correlation, double_now()};
}

static CUresult leave(struct call call)
{
    if (double_tool.call)
        double_tool.call(CUPTI_ACTIVITY_KIND_DRIVER, call.id, call.correlation, call.start);
    notify(call.id, CUPTI_API_EXIT);
    return CUDA_SUCCESS;
}

static void enqueue(struct gpu_work work, uint64_t nanoseconds)
{
    uint64_t earliest = double_now() + 5000, *busy = &busy_until[work.stream % STREAMS];
    work.start = *busy > earliest ? *busy : earliest;
    work.end = *busy = work.start + nanoseconds;
    if (double_tool.work)
        double_tool.work(work);
}

static void await_gpu(void)
{
    if (capturing) {
        fputs("double: synchronised during stream capture\n", stderr);
        abort();
    }
    for (int stream = 0; stream < STREAMS; stream++)
        while (double_now() < busy_until[stream])
            nanosleep(&(struct timespec){0, 50000}, NULL);
}

CUresult cuInit(unsigned flags)
{
    (void)flags;
    const char *path = getenv("CUDA_INJECTION64_PATH");
    void *tool = path ? dlopen(path, RTLD_LAZY) : NULL;
    int (*initialize)(void) = tool ? (int (*)(void))dlsym(tool, "InitializeInjection") : NULL;
    if (initialize)
        initialize();
    if (double_tool.callback)
        double_tool.callback(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_CREATED,
                             &(CUpti_ResourceData){.context = DOUBLE_CONTEXT});
    return CUDA_SUCCESS;
}

/* With CUDA_DOUBLE_STUB it answers as the toolkit's stub library does. */
CUresult cuDriverGetVersion(int *version)
{
    *version = 13000;
    return getenv("CUDA_DOUBLE_STUB") ? CUDA_ERROR_STUB_LIBRARY : CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned blocks_y, unsigned blocks_z,
                        unsigned threads, unsigned threads_y, unsigned threads_z, unsigned shared,
                        CUstream stream, void **arguments, void **extra)
{
    (void)blocks_y, (void)blocks_z, (void)threads, (void)threads_y, (void)threads_z, (void)shared,
        (void)stream, (void)arguments, (void)extra;
    struct call call = enter(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel);
    enqueue((struct gpu_work){CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, (const char *)function,
                              .stream = DEFAULT_STREAM, .correlation = call.correlation},
            1000 * (uint64_t)blocks);
    return leave(call);
}

/* cudaLaunchKernel: a runtime call round a driver call, with one correlation. */
int double_launch(const char *name, long microseconds, long stream)
{
    uint64_t start = double_now();
    struct call call = enter(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel);
    enqueue((struct gpu_work){CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, name, .stream = (uint32_t)stream,
                              .correlation = call.correlation},
            1000 * (uint64_t)microseconds);
    leave(call);
    if (double_tool.call)
        double_tool.call(CUPTI_ACTIVITY_KIND_RUNTIME, CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000,
                         call.correlation, start);
    return 0;
}

CUresult cuMemsetD8_v2(CUdeviceptr place, unsigned char value, size_t bytes)
{
    (void)place, (void)value;
    struct call call = enter(CUPTI_DRIVER_TRACE_CBID_cuMemsetD8_v2);
    enqueue((struct gpu_work){CUPTI_ACTIVITY_KIND_MEMSET, .bytes = bytes, .stream = DEFAULT_STREAM,
                              .correlation = call.correlation},
            2000);
    return leave(call);
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t bytes)
{
    (void)to, (void)from;
    struct call call = enter(CUPTI_DRIVER_TRACE_CBID_cuMemcpyDtoH_v2);
    enqueue((struct gpu_work){CUPTI_ACTIVITY_KIND_MEMCPY, .bytes = bytes, .stream = DEFAULT_STREAM,
                              .correlation = call.correlation},
            3000);
    await_gpu();
    return leave(call);
}

CUresult cuCtxSynchronize(void)
{
    struct call call = enter(CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize);
    await_gpu();
    return leave(call);
}

int double_begin_capture(void)
{
    capturing = true;
    return leave(enter(CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_v2));
}

int double_end_capture(void)
{
    capturing = false;
    return leave(enter(CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture));
}

int cuProfilerStart(void)
{
    return leave(enter(CUPTI_DRIVER_TRACE_CBID_cuProfilerStart));
}

int cuProfilerStop(void)
{
    return leave(enter(CUPTI_DRIVER_TRACE_CBID_cuProfilerStop));
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device)
{
    snprintf(name, (size_t)size, "Double GPU %d", device);
    return CUDA_SUCCESS;
}

#define SUCCEEDS(function, parameters, effect) \
    CUresult function parameters \
    { \
        (void)(effect); \
        return CUDA_SUCCESS; \
    }

/* clang-format off */
SUCCEEDS(cuDeviceGetCount, (int *count), *count = 1)
SUCCEEDS(cuDeviceGet, (CUdevice *device, int ordinal), *device = ordinal)
SUCCEEDS(cuDevicePrimaryCtxRetain, (CUcontext *context, CUdevice device), *context = device ? NULL : DOUBLE_CONTEXT)
SUCCEEDS(cuCtxSetCurrent, (CUcontext context), context)
SUCCEEDS(cuCtxPushCurrent_v2, (CUcontext context), context)
SUCCEEDS(cuCtxPopCurrent_v2, (CUcontext *context), *context = DOUBLE_CONTEXT)
SUCCEEDS(cuModuleLoadData, (CUmodule *module, const void *image), *module = (CUmodule)image)
SUCCEEDS(cuModuleGetFunction, (CUfunction *function, CUmodule module, const char *name), *function = module ? (CUfunction)name : NULL)
SUCCEEDS(cuMemAlloc_v2, (CUdeviceptr *place, size_t bytes), *place = bytes)
/* clang-format on */
