#include "front/lookup.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/files.h"
#include "core/log.h"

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
    return dladdr(symbol, &theirs) && dladdr((void *)is_ours, &ours) && theirs.dli_fbase == ours.dli_fbase;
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

/* `prefix` takes the place of the name's "MPI". */
static void *find_as(const char *prefix, const char *name)
{
    char other_name[64];
    snprintf(other_name, sizeof other_name, "%s%s", prefix, name + strlen("MPI"));
    return tg_mpi_find(other_name);
}

void *tg_mpi_next_or_null(const char *name)
{
    void *function = dlsym(RTLD_NEXT, name);
    if (!function)
        function = find_as("PMPI", name);
    if (!function)
        function = find_in_local_scopes(name);
    /* A library that had a function before the standard did calls it MPIX_. */
    return function ? function : find_as("PMPIX", name);
}

void *tg_mpi_next(const char *name)
{
    void *function = tg_mpi_next_or_null(name);
    if (!function) {
        tg_log("the program called %s, but has no MPI library that defines it", name);
        _exit(127); /* The dynamic linker uses this status for a missing symbol. */
    }
    return function;
}
