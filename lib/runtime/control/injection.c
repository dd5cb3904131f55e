#include "runtime/control/injection.h"

#include <string.h>

#include "core/array.h"

bool tg_export_injection(const char *library)
{
    static const char *const variables[] = {"NVTX_INJECTION64_PATH", "CUDA_INJECTION64_PATH"};
    bool all_ours = true;
    for (size_t i = 0; i < TG_COUNT(variables); i++) {
        const char *tool = getenv(variables[i]);
        if (!tool || !*tool || strstr(tool, "libtracegather"))
            setenv(variables[i], library, 1);
        else
            all_ours = false;
    }
    return all_ours;
}

void tg_export_nccl_plugin(const struct tg_settings *settings, const char *library)
{
    if (settings->sources & TG_SOURCE_NCCL)
        setenv("NCCL_PROFILER_PLUGIN", library, 0);
}
