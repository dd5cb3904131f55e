#include "sources/cupti_library.h"

#include <dlfcn.h>

#include "core/array.h"
#include "core/files.h"
#include "core/log.h"

enum {
    OLDEST_MAJOR = 12,
    NEWEST_MAJOR = 13
};

struct tg_cuda_functions tg_cuda;

struct function {
    const char *name;
    void *pointer;
};

#define FUNCTION(name) {#name, &tg_cuda.name},
static const struct function driver_functions[] = {TG_DRIVER_FUNCTIONS(FUNCTION)};
static const struct function cupti_functions[] = {TG_CUPTI_FUNCTIONS(FUNCTION)};

static bool resolve(void *library, const struct function *functions, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!(*(void **)functions[i].pointer = dlsym(library, functions[i].name)))
            return tg_fail("this CUDA has no %s, so GPU work is not traced", functions[i].name);
    return true;
}

static void *open_newest(const char *folder, int newest_major, int flags)
{
    void *library = NULL;
    for (int major = TG_MIN(newest_major, NEWEST_MAJOR); !library && major >= OLDEST_MAJOR; major--)
        library = dlopen(tg_path_format("%slibcupti.so.%d", folder, major).text, RTLD_LAZY | flags);
    return library;
}

static void *open_cupti(int driver_major)
{
    /* A second copy in one process would not work, so the program's own comes first. */
    void *library = open_newest("", NEWEST_MAJOR, RTLD_NOLOAD);
    if (!library)
        library = open_newest("", driver_major, 0);
    if (!library)
        library = open_newest(TG_CUPTI_FOLDER "/", driver_major, 0);
    if (!library)
        tg_log("found no libcupti.so.13 or .12 for this CUDA %d driver, so GPU work is not traced; "
               "add its folder to LD_LIBRARY_PATH",
               driver_major);
    return library;
}

bool tg_cupti_load(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    int version = 0;
    /* The toolkit's stub library has every function, and fails them all. */
    if (!library || !resolve(library, driver_functions, TG_COUNT(driver_functions)) ||
        tg_cuda.cuDriverGetVersion(&version) != CUDA_SUCCESS)
        return false;
    library = open_cupti(version / 1000);
    if (!library || !resolve(library, cupti_functions, TG_COUNT(cupti_functions)))
        return false;
    *(void **)&tg_cuda.cuptiActivityEnableRuntimeApi = dlsym(library, "cuptiActivityEnableRuntimeApi");
    *(void **)&tg_cuda.cuptiActivityEnableDriverApi = dlsym(library, "cuptiActivityEnableDriverApi");
    return true;
}
