/* The CUDA driver and CUPTI, found at run time. Neither is ever linked. */
#ifndef TG_RUNTIME_CUPTI_LIBRARY_H
#define TG_RUNTIME_CUPTI_LIBRARY_H

#include <cupti_activity.h>
#include <stdbool.h>

/* Events that belong to no thread, such as memory counters, have this in place of a thread id. */
#define TG_CUPTI_TRACK (-1)

#define TG_DRIVER_FUNCTIONS(X) \
    X(cuDriverGetVersion) \
    X(cuDeviceGetCount) \
    X(cuDeviceGet) \
    X(cuDeviceGetName) \
    X(cuCtxPushCurrent_v2) \
    X(cuCtxPopCurrent_v2) \
    X(cuCtxSynchronize)

#define TG_CUPTI_FUNCTIONS(X) \
    X(cuptiSubscribe) \
    X(cuptiUnsubscribe) \
    X(cuptiEnableCallback) \
    X(cuptiGetCallbackName) \
    X(cuptiGetResultString) \
    X(cuptiSetThreadIdType) \
    X(cuptiActivityRegisterTimestampCallback) \
    X(cuptiActivityRegisterCallbacks) \
    X(cuptiActivityEnable) \
    X(cuptiActivityDisable) \
    X(cuptiActivityFlushAll) \
    X(cuptiActivityGetNextRecord) \
    X(cuptiActivityGetNumDroppedRecords)

/* The rest may be NULL. */
#define TG_OPTIONAL_DRIVER_FUNCTIONS(X) \
    X(cuDevicePrimaryCtxGetState) \
    X(cuDevicePrimaryCtxRetain) \
    X(cuDevicePrimaryCtxRelease_v2)

#define TG_OPTIONAL_FUNCTIONS(X) \
    X(cuptiActivityEnableRuntimeApi) \
    X(cuptiActivityEnableDriverApi) \
    X(cuptiGetTimestamp) \
    X(cuptiEnableDomain) \
    X(cuptiFinalize)

#define TG_FUNCTION_POINTER(name) __typeof__(name) *(name);

extern struct tg_cuda_functions {
    TG_DRIVER_FUNCTIONS(TG_FUNCTION_POINTER)
    TG_CUPTI_FUNCTIONS(TG_FUNCTION_POINTER)
    TG_OPTIONAL_DRIVER_FUNCTIONS(TG_FUNCTION_POINTER)
    TG_FUNCTION_POINTER(cuptiGetTimestamp)
    TG_FUNCTION_POINTER(cuptiEnableDomain)
    TG_FUNCTION_POINTER(cuptiFinalize)
    /* Not in headers before CUDA 12.6. */
    CUptiResult (*cuptiActivityEnableRuntimeApi)(CUpti_CallbackId call, uint8_t enable);
    CUptiResult (*cuptiActivityEnableDriverApi)(CUpti_CallbackId call, uint8_t enable);
} tg_cuda;

/* Fills tg_cuda. CUPTI is not touched unless a working driver is loaded: some versions crash without one. */
bool tg_cupti_load(void);

/* Logs a failure. `what` completes "CUPTI could not". */
bool tg_cupti_succeeded(CUptiResult result, const char *what);

#endif
