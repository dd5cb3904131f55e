/* What the doubles of libcuda, libcupti and libnccl tell each other. A GPU is a clock: work occupies its
 * stream from when it can start until it ends. */
#ifndef TG_DOUBLES_GPU_H
#define TG_DOUBLES_GPU_H

#include <cupti_activity.h>
#include <cupti_driver_cbid.h>
#include <cupti_runtime_cbid.h>
#include <stdbool.h>

/* Any activity, before it has the layout of a record. */
struct activity {
    CUpti_ActivityKind kind;
    uint32_t detail; /* the call, or the kind of copy, synchronisation, memory or overhead */
    const char *name;
    uint64_t start, end, bytes, address;
    uint32_t device, stream, correlation, thread, graph, peer;
    const void *raw; /* a saved record to give instead, with this name and these times */
};

/* In the driver; CUPTI fills it when a tool subscribes. */
extern struct gpu_tool {
    void (*callback)(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data);
    void (*report)(struct activity activity);
    void (*command)(const char *name); /* from the script program */
} double_tool;

uint64_t double_now(void);
void double_require(bool condition, const char *what);

/* Launches a kernel whose end depends on other ranks. */
void double_launch_shared(const char *name, uint64_t (*end_of)(uint64_t start, void *context), void *context);

#endif
