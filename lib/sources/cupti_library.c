#include "sources/cupti_library.h"

#include <dlfcn.h>

#include "core/array.h"
#include "core/files.h"
#include "core/log.h"

struct tg_cuda_functions tg_cuda;

static bool resolve(void *library, const char *name, void *function_pointer)
{
    *(void **)function_pointer = dlsym(library, name);
    return *(void **)function_pointer || tg_fail("this CUDA has no %s, so GPU work is not traced", name);
}

static void *open_cupti(int driver_major)
{
    /* A second copy in one process would not work, so the program's own comes first. */
    static const int majors[] = {13, 12};
    for (int attempt = 0; attempt < 3; attempt++) {
        for (size_t i = 0; i < TG_COUNT(majors); i++) {
            if (attempt > 0 && majors[i] > driver_major)
                continue;
            const char *folder = attempt == 2 ? TG_CUPTI_FOLDER "/" : "";
            void *library = dlopen(tg_path_format("%slibcupti.so.%d", folder, majors[i]).text,
                                   attempt == 0 ? RTLD_LAZY | RTLD_NOLOAD : RTLD_LAZY);
            if (library)
                return library;
        }
    }
    tg_log("found no libcupti.so.13 or .12 for this CUDA %d driver, so GPU work is not traced; "
           "add its folder to LD_LIBRARY_PATH",
           driver_major);
    return NULL;
}

bool tg_cupti_load(void)
{
#define RESOLVE(name) &&resolve(library, #name, &tg_cuda.name)
    void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    int version = 0;
    /* The toolkit's stub library has every function, and fails them all. */
    if (!(library TG_DRIVER_FUNCTIONS(RESOLVE)) || tg_cuda.cuDriverGetVersion(&version) != CUDA_SUCCESS)
        return false;
    library = open_cupti(version / 1000);
    if (!(library TG_CUPTI_FUNCTIONS(RESOLVE)))
        return false;
    *(void **)&tg_cuda.cuptiActivityEnableRuntimeApi = dlsym(library, "cuptiActivityEnableRuntimeApi");
    *(void **)&tg_cuda.cuptiActivityEnableDriverApi = dlsym(library, "cuptiActivityEnableDriverApi");
    return true;
}
