/* Sets the environment variables through which NVTX, the CUDA driver and NCCL find our library. */
#ifndef TG_RUNTIME_CONTROL_INJECTION_H
#define TG_RUNTIME_CONTROL_INJECTION_H

#include <stdbool.h>

#include "core/settings.h"

/* Sets those of NVTX and the CUDA driver. Returns false if one of them names another tool, which keeps it. */
bool tg_export_injection(const char *library);

/* Sets that of NCCL's profiler plugin. Another plugin is left in place, and NVTX then tells us of most
 * communicators. */
void tg_export_nccl_plugin(const struct tg_settings *settings, const char *library);

#endif
