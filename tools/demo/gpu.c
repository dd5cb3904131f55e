#include "gpu.h"

#include <dlfcn.h>
#include <stddef.h>
#include <unistd.h>

enum {
    BLOCKS = 256,
    THREADS = 256,
    BYTES = BLOCKS * THREADS * 4
};

/* This PTX does data[i] += 1. The driver compiles it for whatever GPU there is. */
static const char kernel_source[] = ".version 6.3\n"
                                    ".target sm_50\n"
                                    ".address_size 64\n"
                                    ".visible .entry add_one(.param .u64 data) {\n"
                                    "  .reg .u32 block, width, thread, index, value;\n"
                                    "  .reg .u64 base, address;\n"
                                    "  ld.param.u64 base, [data];\n"
                                    "  cvta.to.global.u64 base, base;\n"
                                    "  mov.u32 block, %ctaid.x;\n"
                                    "  mov.u32 width, %ntid.x;\n"
                                    "  mov.u32 thread, %tid.x;\n"
                                    "  mad.lo.u32 index, block, width, thread;\n"
                                    "  mad.wide.u32 address, index, 4, base;\n"
                                    "  ld.global.u32 value, [address];\n"
                                    "  add.u32 value, value, 1;\n"
                                    "  st.global.u32 [address], value;\n"
                                    "  ret;\n"
                                    "}\n";

static void *driver, *kernel;
static unsigned long long data;

/* Calls a driver function that has these parameters. The result is true if it succeeds. */
#define CUDA(name, parameters, ...) \
    (dlsym(driver, #name) && ((int(*) parameters)dlsym(driver, #name))(__VA_ARGS__) == 0)

bool gpu_open(int rank)
{
    int count = 0, device = 0;
    void *context = NULL, *module = NULL;
    driver = dlopen("libcuda.so.1", RTLD_LAZY);
    return driver && CUDA(cuInit, (unsigned), 0) && CUDA(cuDeviceGetCount, (int *), &count) && count > 0 &&
           CUDA(cuDeviceGet, (int *, int), &device, rank % count) &&
           CUDA(cuDevicePrimaryCtxRetain, (void **, int), &context, device) &&
           CUDA(cuCtxSetCurrent, (void *), context) &&
           CUDA(cuModuleLoadData, (void **, const void *), &module, kernel_source) &&
           CUDA(cuModuleGetFunction, (void **, void *, const char *), &kernel, module, "add_one") &&
           CUDA(cuMemAlloc_v2, (unsigned long long *, size_t), &data, BYTES);
}

/* The kernel is short because the ranks may share one GPU, and would then wait for each other's. */
bool gpu_work(long milliseconds)
{
    unsigned first = 0;
    void *arguments[] = {&data};
    bool done = CUDA(cuMemsetD8_v2, (unsigned long long, unsigned char, size_t), data, 0, BYTES) &&
                CUDA(cuLaunchKernel,
                     (void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *,
                      void **, void **),
                     kernel, BLOCKS, 1, 1, THREADS, 1, 1, 0, NULL, arguments, NULL) &&
                CUDA(cuMemcpyDtoH_v2, (void *, unsigned long long, size_t), &first, data, sizeof first);
    if (done)
        usleep((useconds_t)(1000 * milliseconds));
    return done;
}
