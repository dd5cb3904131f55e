#include "runtime/cupti/search.h"

#include <dlfcn.h>

#include "core/array.h"
#include "core/files.h"

enum {
    OLDEST_MAJOR = 12,
    NEWEST_MAJOR = 13
};

static void *open_loaded(const char *name, int major)
{
    return dlopen(tg_path_format("%s.so.%d", name, major).text, RTLD_LAZY | RTLD_NOLOAD);
}

static void *open_in(const char *root, const char *folder, int major)
{
    return root && *root ? dlopen(tg_path_format("%s%s/libcupti.so.%d", root, folder, major).text, RTLD_LAZY)
                         : NULL;
}

static void *open_major(int major)
{
    const char *const toolkits[] = {getenv("CUDA_HOME"), getenv("CUDA_PATH"), "/usr/local/cuda"};
    static const char *const folders[] = {"/lib64", "/extras/CUPTI/lib64", "/lib"};
    void *library = dlopen(tg_path_format("libcupti.so.%d", major).text, RTLD_LAZY);
    if (!library)
        library = open_in(TG_CUPTI_FOLDER, "", major);
    for (size_t toolkit = 0; !library && toolkit < TG_COUNT(toolkits); toolkit++)
        for (size_t folder = 0; !library && folder < TG_COUNT(folders); folder++)
            library = open_in(toolkits[toolkit], folders[folder], major);
    return library;
}

void *tg_open_cupti(int driver_version)
{
    /* A second copy in one process would not work, so the program's own comes first. */
    void *library = NULL;
    for (int major = NEWEST_MAJOR; !library && major >= OLDEST_MAJOR; major--)
        library = open_loaded("libcupti", major);
    /* The version of the program's CUDA runtime comes next, since a newer CUPTI may not support its GPU. */
    for (int major = NEWEST_MAJOR; !library && major >= OLDEST_MAJOR; major--)
        library = open_loaded("libcudart", major) ? open_major(major) : NULL;
    for (int major = TG_MIN(driver_version / 1000, NEWEST_MAJOR); !library && major >= OLDEST_MAJOR; major--)
        library = open_major(major);
    return library;
}
