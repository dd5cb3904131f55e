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

static int name_object(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    struct search *search = context;
    if (search->skip-- > 0)
        return 0;
    search->path = tg_path_format("%s", object->dlpi_name);
    return 1;
}

static bool is_ours(const void *symbol)
{
    Dl_info theirs, ours;
    return dladdr(symbol, &theirs) && dladdr(&tg_mpi, &ours) && theirs.dli_fbase == ours.dli_fbase;
}

/* Searches every loaded object. Python loads MPI outside the global scope, and so may a solver that has a
 * serial substitute for MPI. */
static void *find_in_local_scopes(const char *name)
{
    static _Atomic int likeliest; /* This object had the last symbol, so it is tried first. */
    for (int attempt = 0;; attempt++) {
        int index = attempt == 0 ? likeliest : attempt;
        struct search search = {.skip = index};
        if (!dl_iterate_phdr(name_object, &search) && attempt > 0)
            return NULL;
        void *library = search.path.text[0] ? dlopen(search.path.text, RTLD_LAZY | RTLD_NOLOAD) : NULL;
        void *symbol = library ? dlsym(library, name) : NULL;
        if (symbol && !is_ours(symbol)) {
            likeliest = index;
            return symbol;
        }
        if (library)
            dlclose(library);
    }
}

/* The global scope comes first, because a program may have its own copy of a handle's object (a copy
 * relocation), and MPI then uses that copy. */
void *tg_mpi_find(const char *name)
{
    void *symbol = dlsym(RTLD_DEFAULT, name);
    return symbol ? symbol : find_in_local_scopes(name);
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
        void *symbol = tg_mpi_find(symbols[i].name);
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
        function = tg_mpi_find(profiling_name);
    if (!function)
        function = find_in_local_scopes(name);
    if (!function) {
        tg_log("the program called %s, but has no MPI library that defines it", name);
        _exit(127); /* The dynamic linker uses this status for a missing symbol. */
    }
    return function;
}

bool tg_mpi_await(MPI_Request *request)
{
    for (int64_t pause = 10 * TG_MICROSECOND;; pause = TG_MIN(pause * 2, TG_MILLISECOND)) {
        int done = 0;
        /* Each test advances a collective by only one stage. */
        for (int i = 0; i < 4 && !done; i++)
            if (tg_mpi.Test(request, &done, MPI_STATUS_IGNORE) != MPI_SUCCESS)
                return false;
        if (done)
            return true;
        tg_sleep(pause);
    }
}
