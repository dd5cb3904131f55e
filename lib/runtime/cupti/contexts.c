#include "runtime/cupti/contexts.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "core/clock.h"
#include "runtime/record.h"
#include "runtime/thread.h"

enum {
    MAX_CONTEXTS = 256,
    REMEMBERED_SPANS = 16,
};

#define POLL_INTERVAL (50 * TG_MICROSECOND)

_Thread_local bool tg_in_cupti_callback;

static _Atomic(CUcontext) contexts[MAX_CONTEXTS];
static _Atomic int context_count, capture_count;
static _Atomic bool helper_is_waiting;
/* Held while synchronising, so that no other thread begins a capture meanwhile. */
static pthread_mutex_t synchronising = PTHREAD_MUTEX_INITIALIZER;

/* Several, because their records may come late. */
static struct own_span {
    _Atomic uint32_t thread;
    _Atomic int64_t begin, end;
} own_spans[REMEMBERED_SPANS];

static struct own_span *begin_own_calls(void)
{
    static _Atomic unsigned count;
    struct own_span *span = &own_spans[count++ % REMEMBERED_SPANS];
    span->thread = 0;
    span->begin = tg_now();
    span->end = INT64_MAX;
    span->thread = (uint32_t)syscall(SYS_gettid);
    return span;
}

bool tg_is_own_cuda_call(uint32_t thread, int64_t time)
{
    for (const struct own_span *span = own_spans; span < own_spans + REMEMBERED_SPANS; span++)
        if (span->thread == thread && time >= span->begin && time <= span->end)
            return true;
    return false;
}

static bool replace_context(CUcontext old, CUcontext replacement)
{
    for (size_t i = 0; i < MAX_CONTEXTS; i++) {
        CUcontext expected = old;
        if (atomic_compare_exchange_strong(&contexts[i], &expected, replacement))
            return true;
    }
    return false;
}

void tg_context_created(CUcontext context)
{
    context_count += replace_context(NULL, context);
}

void tg_context_destroyed(CUcontext context)
{
    context_count -= replace_context(context, NULL);
}

void tg_adopt_primary_contexts(void)
{
    int count = 0;
    struct own_span *span = begin_own_calls();
    if (tg_cuda.cuDevicePrimaryCtxGetState && tg_cuda.cuDevicePrimaryCtxRetain &&
        tg_cuda.cuDevicePrimaryCtxRelease_v2)
        tg_cuda.cuDeviceGetCount(&count);
    for (int ordinal = 0; ordinal < count; ordinal++) {
        CUdevice device;
        CUcontext context;
        int active = 0;
        /* Retaining one that is not active would create it. */
        if (tg_cuda.cuDeviceGet(&device, ordinal) == CUDA_SUCCESS &&
            tg_cuda.cuDevicePrimaryCtxGetState(device, &(unsigned){0}, &active) == CUDA_SUCCESS && active &&
            tg_cuda.cuDevicePrimaryCtxRetain(&context, device) == CUDA_SUCCESS) {
            tg_context_created(context);
            tg_cuda.cuDevicePrimaryCtxRelease_v2(device);
        }
    }
    span->end = tg_now();
}

void tg_capture_begins(void)
{
    pthread_mutex_lock(&synchronising);
    capture_count++;
    pthread_mutex_unlock(&synchronising);
}

void tg_capture_ended(void)
{
    int count = capture_count;
    while (count > 0 && !atomic_compare_exchange_weak(&capture_count, &count, count - 1))
        continue;
}

bool tg_is_capturing(void)
{
    return capture_count > 0;
}

static void *synchronise_all(void *unused)
{
    struct own_span *span = begin_own_calls();
    /* A capture can begin once the caller has given up. */
    for (size_t i = 0; i < MAX_CONTEXTS && !tg_is_capturing(); i++) {
        CUcontext context = contexts[i];
        if (context && tg_cuda.cuCtxPushCurrent_v2(context) == CUDA_SUCCESS) {
            tg_cuda.cuCtxSynchronize();
            tg_cuda.cuCtxPopCurrent_v2(&context);
        }
    }
    span->end = tg_now();
    helper_is_waiting = false;
    return unused;
}

/* A synchronisation cannot be abandoned, and a kernel may be waiting for the program: a receive whose send
 * comes in the next step, say. So another thread does it. */
static bool synchronise_within(int64_t timeout)
{
    if (helper_is_waiting)
        return false;
    helper_is_waiting = true;
    if (!tg_start_tracer_thread(synchronise_all)) {
        helper_is_waiting = false;
        return false;
    }
    for (int64_t deadline = tg_now() + timeout; helper_is_waiting && tg_now() < deadline;)
        tg_sleep(POLL_INTERVAL);
    return !helper_is_waiting;
}

static bool synchronise_current(void)
{
    struct own_span *span = begin_own_calls();
    bool all = tg_cuda.cuCtxSynchronize() == CUDA_SUCCESS ? context_count <= 1 : context_count == 0;
    span->end = tg_now();
    return all;
}

bool tg_await_gpus(int64_t timeout)
{
    pthread_mutex_lock(&synchronising);
    bool awaited =
        !tg_is_capturing() &&
        (tg_in_cupti_callback || context_count == 0 ? synchronise_current() : synchronise_within(timeout));
    pthread_mutex_unlock(&synchronising);
    return awaited;
}

static void name_gpus(void)
{
    int count = 0;
    tg_cuda.cuDeviceGetCount(&count);
    for (int ordinal = 0; ordinal < count; ordinal++) {
        CUdevice device;
        char name[128];
        if (tg_cuda.cuDeviceGet(&device, ordinal) == CUDA_SUCCESS &&
            tg_cuda.cuDeviceGetName(name, sizeof name, device) == CUDA_SUCCESS)
            tg_record_device_name(ordinal, name);
    }
}

void tg_name_gpus(void)
{
    static _Atomic bool named;
    /* A context shows that the driver has finished starting. */
    if (tg_in_cupti_callback || context_count == 0 || atomic_exchange(&named, true))
        return;
    struct own_span *span = begin_own_calls();
    name_gpus();
    span->end = tg_now();
}
