/* A double of CUPTI's activity API, for one launching thread at a time. Like the real one it keeps GPU
 * records until a flush, returns them in no useful order and before their launches, and gives unfinished ones
 * an end of 0 when forced.
 *
 * CUPTI_DOUBLE_FAULT: "subscriber", "times" or "dropped".
 * CUPTI_DOUBLE_REAL: a real libcupti, which must then walk every buffer, and name every call, as this does.
 */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "gpu.h"

#if CUDA_VERSION >= 13010
#define KERNEL_SIZE 224
#elif CUDA_VERSION >= 13000
#define KERNEL_SIZE 216
#else
#define KERNEL_SIZE 208
#endif
#define MEMCPY_SIZE (CUDA_VERSION >= 12080 ? 96 : 88)

struct buffer {
    uint8_t *data;
    size_t size, used;
};

static CUpti_CallbackFunc subscriber;
static CUpti_BuffersCallbackRequestFunc request_buffer;
static CUpti_BuffersCallbackCompleteFunc complete_buffer;
static CUpti_TimestampCallbackFunc tools_clock;
static bool enabled[64], wanted[8][1024], system_thread_ids;
static struct buffer calls;
static struct gpu_work pending[1 << 16];
static size_t pending_count, dropped;
static pid_t owner;

static void require(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "double: %s\n", what);
        abort();
    }
}

static bool has_fault(const char *name)
{
    const char *fault = getenv("CUPTI_DOUBLE_FAULT");
    return fault && strcmp(fault, name) == 0;
}

static void *real_function(const char *name)
{
    const char *path = getenv("CUPTI_DOUBLE_REAL");
    void *library = path ? dlopen(path, RTLD_LAZY | RTLD_DEEPBIND) : NULL;
    require(!path || library, "the real CUPTI does not load");
    return library ? dlsym(library, name) : NULL;
}

/* Without a clock from the tool, CUPTI's times are on another one. */
static uint64_t on_tools_clock(uint64_t time)
{
    return tools_clock ? time : time + UINT64_C(1700000000000000000);
}

static size_t size_of(CUpti_ActivityKind kind)
{
    return kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL ? KERNEL_SIZE
           : kind == CUPTI_ACTIVITY_KIND_MEMCPY          ? MEMCPY_SIZE
           : kind == CUPTI_ACTIVITY_KIND_MEMSET          ? 88
                                                         : 40;
}

static void hand_back(struct buffer *buffer)
{
    if (buffer->data)
        complete_buffer(NULL, 0, buffer->data, buffer->size, buffer->used);
    *buffer = (struct buffer){0};
}

static void *add_record(struct buffer *buffer, CUpti_ActivityKind kind)
{
    if (!buffer->data || buffer->used + size_of(kind) > buffer->size) {
        hand_back(buffer);
        request_buffer(&buffer->data, &buffer->size, &(size_t){0});
        require(buffer->data && (uintptr_t)buffer->data % 8 == 0, "a buffer is missing or misaligned");
    }
    CUpti_Activity *record = memset(buffer->data + buffer->used, 0, size_of(kind));
    record->kind = kind;
    buffer->used += size_of(kind);
    return record;
}

static void on_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data)
{
    if (wanted[domain][id])
        subscriber(NULL, domain, id, data);
}

static void on_call(CUpti_ActivityKind kind, CUpti_CallbackId id, uint32_t correlation, uint64_t start)
{
    if (!enabled[kind] || getpid() != owner)
        return;
    uint64_t end = double_now();
    CUpti_ActivityAPI *record = add_record(&calls, kind);
    record->cbid = id;
    record->start = on_tools_clock(start);
    record->end = on_tools_clock(end);
    record->processId = (uint32_t)getpid();
    record->threadId = system_thread_ids ? (uint32_t)syscall(SYS_gettid) : 0xdeadbeef;
    record->correlationId = correlation;
}

static void on_work(struct gpu_work work)
{
    if (!enabled[work.kind])
        return;
    if (work.name && strcmp(work.name, "faulty") == 0 && has_fault("dropped")) {
        dropped++;
        return;
    }
    require(pending_count < sizeof pending / sizeof *pending, "too much work between flushes");
    pending[pending_count++] = work;
}

#define FILL(record, work) \
    ((record)->start = (work).start, (record)->end = (work).end, (record)->streamId = (work).stream, \
     (record)->correlationId = (work).correlation)

static void add_work(struct buffer *buffer, struct gpu_work work, bool finished)
{
    static unsigned faults;
    work.start = on_tools_clock(work.start);
    work.end = finished ? on_tools_clock(work.end) : 0;
    if (work.name && strcmp(work.name, "faulty") == 0 && has_fault("times")) {
        uint64_t bad[][2] = {
            {0, 0}, {work.start, 0}, {work.end, work.start}, {work.start << 12, work.end << 12}};
        work.start = bad[faults % 4][0];
        work.end = bad[faults++ % 4][1];
    }
    void *record = add_record(buffer, work.kind);
    if (work.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
        FILL((CUpti_ActivityKernel9 *)record, work);
        ((CUpti_ActivityKernel9 *)record)->name = work.name;
    } else if (work.kind == CUPTI_ACTIVITY_KIND_MEMSET) {
        FILL((CUpti_ActivityMemset4 *)record, work);
        ((CUpti_ActivityMemset4 *)record)->bytes = work.bytes;
    } else {
        FILL((CUpti_ActivityMemcpy5 *)record, work);
        ((CUpti_ActivityMemcpy5 *)record)->bytes = work.bytes;
        ((CUpti_ActivityMemcpy5 *)record)->copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_DTOH;
    }
}

CUptiResult cuptiActivityFlushAll(uint32_t flag)
{
    require(getpid() == owner, "a flush in a forked child would hang");
    struct buffer buffer = {0};
    uint64_t now = double_now();
    for (size_t i = pending_count; i > 0; i--) {
        if (pending[i - 1].end > now && flag != CUPTI_ACTIVITY_FLAG_FLUSH_FORCED)
            continue;
        add_work(&buffer, pending[i - 1], pending[i - 1].end <= now);
        pending[i - 1] = pending[--pending_count];
    }
    hand_back(&buffer);
    hand_back(&calls);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t size, CUpti_Activity **record)
{
    CUpti_Activity *reals_record = *record;
    uint8_t *next = *record ? (uint8_t *)*record + size_of((*record)->kind) : buffer;
    CUptiResult result = next < buffer + size ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
    *record = (CUpti_Activity *)next;
    __typeof__(cuptiActivityGetNextRecord) *real = real_function("cuptiActivityGetNextRecord");
    if (real) {
        require(real != cuptiActivityGetNextRecord, "that is not the real CUPTI");
        require(real(buffer, size, &reals_record) == result &&
                    (result != CUPTI_SUCCESS || reals_record == *record),
                "the real CUPTI walks this buffer differently");
        if (result != CUPTI_SUCCESS)
            puts("the real CUPTI agrees");
    }
    return result;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name)
{
#define NAME(call) [CUPTI_DRIVER_TRACE_CBID_##call] = #call
    static const char *const names[1024] = {
        NAME(cuLaunchKernel),  NAME(cuMemsetD8_v2),  NAME(cuMemcpyDtoH_v2),         NAME(cuCtxSynchronize),
        NAME(cuProfilerStart), NAME(cuProfilerStop), NAME(cuStreamBeginCapture_v2), NAME(cuStreamEndCapture)};
    *name = domain == CUPTI_CB_DOMAIN_RUNTIME_API ? "cudaLaunchKernel_v7000" : names[id];
    __typeof__(cuptiGetCallbackName) *real = real_function("cuptiGetCallbackName");
    const char *reals_name = NULL;
    require(!real || (real(domain, id, &reals_name) == CUPTI_SUCCESS && strcmp(reals_name, *name) == 0),
            "the real CUPTI has another name for this call");
    return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback, void *data)
{
    if (subscriber || has_fault("subscriber"))
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    *handle = data;
    subscriber = callback;
    owner = getpid();
    double_tool = (struct gpu_tool){on_callback, on_call, on_work};
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock)
{
    uint64_t before = double_now(), reading = clock();
    require(!tools_clock && !enabled[CUPTI_ACTIVITY_KIND_DRIVER],
            "the clock must be set once, before any kind");
    require(before <= reading && reading <= double_now(), "this double knows only CLOCK_MONOTONIC");
    tools_clock = clock;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
    require(kind != CUPTI_ACTIVITY_KIND_KERNEL, "that kind serialises kernels");
    enabled[kind] = true;
    return CUPTI_SUCCESS;
}

#define SUCCEEDS(function, parameters, ...) \
    CUptiResult function parameters \
    { \
        __VA_ARGS__; \
        return CUPTI_SUCCESS; \
    }

/* clang-format off */
SUCCEEDS(cuptiUnsubscribe, (CUpti_SubscriberHandle handle), (void)handle; double_tool = (struct gpu_tool){0})
SUCCEEDS(cuptiActivityDisable, (CUpti_ActivityKind kind), enabled[kind] = false)
SUCCEEDS(cuptiGetResultString, (CUptiResult result, const char **text), *text = result ? "an error" : "no error")
SUCCEEDS(cuptiSetThreadIdType, (CUpti_ActivityThreadIdType type), system_thread_ids = type == CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM)
SUCCEEDS(cuptiEnableCallback, (uint32_t on, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain, CUpti_CallbackId id),
         (void)handle; wanted[domain][id] = on)
SUCCEEDS(cuptiActivityRegisterCallbacks, (CUpti_BuffersCallbackRequestFunc request, CUpti_BuffersCallbackCompleteFunc complete),
         request_buffer = request; complete_buffer = complete)
SUCCEEDS(cuptiActivityGetNumDroppedRecords, (CUcontext context, uint32_t stream, size_t *count),
         (void)context; (void)stream; *count = dropped; dropped = 0)
/* clang-format on */
