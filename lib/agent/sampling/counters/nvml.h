/* The part of NVIDIA's management library that the agent uses. It is loaded with dlopen, and declared here so
 * that no build needs its header. Each function returns 0 on success. */
#ifndef TG_AGENT_SAMPLING_COUNTERS_NVML_H
#define TG_AGENT_SAMPLING_COUNTERS_NVML_H

#include <stdint.h>

#define TG_NVML_LIBRARY "libnvidia-ml.so.1"

struct tg_nvml_field {
    unsigned id, scope;
    long long time, latency;
    int type, result;
    uint64_t value;
};

struct tg_nvml {
    int (*find_device)(const char *pci_address, void **device);
    int (*get_clock)(void *device, int domain, unsigned *megahertz);
    int (*get_max_clock)(void *device, int domain, unsigned *megahertz);
    int (*get_reasons)(void *device, unsigned long long *reasons);
    int (*get_fields)(void *device, int count, struct tg_nvml_field *fields); /* It may be NULL. */
};

enum {
    TG_NVML_MISSING = -1,
    TG_NVML_TOO_OLD = -2,
};

/* Loads the library and starts it. Returns 0, one of the two values above, or the library's own error. */
int tg_nvml_open(struct tg_nvml *nvml);

#endif
