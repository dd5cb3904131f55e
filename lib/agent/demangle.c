#include "agent/demangle.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "core/names.h"

/* The cache has a limit, since a program that compiles kernels as it runs may never repeat a name. */
enum {
    MAX_REMEMBERED_BYTES = 16 << 20
};

static char *(*demangle)(const char *name, char *buffer, size_t *size, int *status);

/* The C++ library is opened only if a name needs it, and need not exist. */
static void find_demangler(void)
{
    void *library = dlopen("libstdc++.so.6", RTLD_LAZY);
    if (library)
        *(void **)&demangle = dlsym(library, "__cxa_demangle");
}

char *tg_demangle_anew(const char *name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_demangler);
    return demangle ? demangle(name, NULL, NULL, NULL) : NULL;
}

const char *tg_demangle(const char *name)
{
    static struct tg_names mangled, readable;
    static TG_ARRAY(uint32_t) readable_ids; /* The mangled name's id is the index. */
    /* Without this a kernel named "f" would be read as the type float. */
    if (strncmp(name, "_Z", 2) != 0)
        return name;
    if (mangled.text.count + readable.text.count > MAX_REMEMBERED_BYTES) {
        tg_names_free(&mangled);
        tg_names_free(&readable);
        readable_ids.count = 0;
    }
    uint32_t id = tg_names_add(&mangled, name);
    if (id == readable_ids.count) {
        char *demangled = tg_demangle_anew(name);
        TG_APPEND(readable_ids, tg_names_add(&readable, demangled ? demangled : name));
        free(demangled);
    }
    return tg_names_get(&readable, readable_ids.items[id]);
}
