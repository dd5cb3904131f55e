/* What the doubles of libcuda and libcupti tell each other. The GPU is a clock: work occupies its stream from
 * when it can start until it ends. */
#ifndef TG_DOUBLES_GPU_H
#define TG_DOUBLES_GPU_H

#include <cupti_activity.h>
#include <cupti_driver_cbid.h>
#include <cupti_runtime_cbid.h>

#define DOUBLE_CONTEXT ((CUcontext)&double_tool)

struct gpu_work {
    CUpti_ActivityKind kind;
    const char *name;
    uint64_t start, end, bytes;
    uint32_t stream, correlation;
};

/* In the driver; CUPTI fills it when a tool subscribes. */
extern struct gpu_tool {
    void (*callback)(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data);
    void (*call)(CUpti_ActivityKind kind, CUpti_CallbackId id, uint32_t correlation, uint64_t start);
    void (*work)(struct gpu_work work);
} double_tool;

uint64_t double_now(void);

#endif
