#include "agent/sampling/counters/nvml.h"

#include <dlfcn.h>
#include <stddef.h>

int tg_nvml_open(struct tg_nvml *nvml)
{
    void *library = dlopen(TG_NVML_LIBRARY, RTLD_LAZY);
    if (!library)
        return TG_NVML_MISSING;
    int (*start)(void);
    *(void **)&start = dlsym(library, "nvmlInit_v2");
    *(void **)&nvml->find_device = dlsym(library, "nvmlDeviceGetHandleByPciBusId_v2");
    *(void **)&nvml->get_clock = dlsym(library, "nvmlDeviceGetClockInfo");
    *(void **)&nvml->get_max_clock = dlsym(library, "nvmlDeviceGetMaxClockInfo");
    *(void **)&nvml->get_fields = dlsym(library, "nvmlDeviceGetFieldValues");
    *(void **)&nvml->get_reasons = dlsym(library, "nvmlDeviceGetCurrentClocksEventReasons");
    if (!nvml->get_reasons)
        *(void **)&nvml->get_reasons = dlsym(library, "nvmlDeviceGetCurrentClocksThrottleReasons");
    if (!start || !nvml->find_device || !nvml->get_clock || !nvml->get_max_clock || !nvml->get_reasons)
        return TG_NVML_TOO_OLD;
    return start();
}
