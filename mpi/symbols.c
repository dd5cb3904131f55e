#include "symbols.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/array.h"
#include "core/clock.h"
#include "core/files.h"
#include "core/log.h"

struct tg_mpi_symbols tg_mpi;

struct search {
    int skip;
    struct tg_path path;
};

static int find_mpi_library(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    struct search *search = context;
    if (strncmp(basename(object->dlpi_name), "libmpi", strlen("libmpi")) != 0 || search->skip-- > 0)
        return 0;
    search->path = tg_path_format("%s", object->dlpi_name);
    return 1;
}

/* The global scope comes first, since a program may hold the copy of a handle that counts. Python loads its
 * MPI outside that scope. */
static void *find(const char *name)
{
    void *symbol = dlsym(RTLD_DEFAULT, name);
    for (int index = 0; !symbol; index++) {
        struct search search = {.skip = index};
        if (!dl_iterate_phdr(find_mpi_library, &search))
            break;
        void *library = dlopen(search.path.text, RTLD_LAZY | RTLD_NOLOAD);
        symbol = library ? dlsym(library, name) : NULL;
    }
    return symbol;
}

bool tg_mpi_resolve(void)
{
#define FUNCTION(name) {"PMPI_" #name, &tg_mpi.name},
#define HANDLE(type, field, symbol) {symbol, &tg_mpi.field},
    static const struct {
        const char *name;
        void *field;
    } symbols[] = { TG_MPI_HANDLES(HANDLE) TG_MPI_FUNCTIONS(FUNCTION) };
    for (size_t i = 0; i < TG_COUNT(symbols); i++) {
        void *symbol = find(symbols[i].name);
        if (!symbol)
            return false;
        memcpy(symbols[i].field, &symbol, sizeof symbol);
    }
    return true;
}

void *tg_mpi_next(const char *name)
{
    char profiling_name[64];
    snprintf(profiling_name, sizeof profiling_name, "P%s", name);
    void *function = dlsym(RTLD_NEXT, name);
    if (!function)
        function = find(profiling_name);
    if (!function) {
        tg_log("the program called %s, but has no MPI library that defines it", name);
        _exit(127); /* as the dynamic linker would have */
    }
    return function;
}

bool tg_mpi_await(MPI_Request *request)
{
    for (int64_t pause = 10 * TG_MICROSECOND;; pause = TG_MIN(pause * 2, TG_MILLISECOND)) {
        int done = 0;
        /* One stage of a collective moves with each test. */
        for (int i = 0; i < 4 && !done; i++)
            if (tg_mpi.Test(request, &done, MPI_STATUS_IGNORE) != MPI_SUCCESS)
                return false;
        if (done)
            return true;
        tg_sleep(pause);
    }
}
