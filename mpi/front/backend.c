#include "front/backend.h"

#include <string.h>

#define BOUND(edge, table) __asm__("__" #edge "_" #table) __attribute__((visibility("hidden")))

extern const struct tg_wrapper first_wrapper[] BOUND(start, tg_wrappers);
extern const struct tg_wrapper end_of_wrappers[] BOUND(stop, tg_wrappers);
extern const struct tg_backend first_backend[] BOUND(start, tg_backends);
extern const struct tg_backend end_of_backends[] BOUND(stop, tg_backends);

/* Vendors name their libraries as they like, so only symbols count. A library of another ABI may have
 * MPI_Abi_get_version too, and then answers -1. */
static enum tg_abi abi_of(const struct tg_object *library)
{
    int (*get_version)(int *major, int *minor), major = -1, minor = -1;
    *(void **)&get_version = tg_object_function(library, "PMPI_Abi_get_version");
    if (get_version && get_version(&major, &minor) == 0 && major > 0)
        return major == 1 ? TG_ABI_STANDARD : TG_ABI_UNKNOWN;
    if (tg_object_function(library, "OMPI_C_MPI_COMM_DUP_FN"))
        return TG_ABI_OPEN_MPI;
    return tg_object_function(library, "MPIR_Dup_fn") ? TG_ABI_MPICH : TG_ABI_UNKNOWN;
}

static int read_if_mpi(struct dl_phdr_info *info, size_t size, void *library)
{
    (void)size;
    struct tg_object object = tg_object_read(info);
    if (!tg_object_function(&object, "PMPI_Init"))
        return 0;
    *(struct tg_object *)library = object;
    return 1;
}

struct tg_mpi_library tg_mpi_library(void)
{
    struct tg_mpi_library library = {0};
    if (dl_iterate_phdr(read_if_mpi, &library.object))
        library.abi = abi_of(&library.object);
    return library;
}

void *tg_wrapper_of(const char *name, enum tg_abi abi)
{
    for (const struct tg_wrapper *row = first_wrapper; row < end_of_wrappers; row++)
        if ((row->abi == abi || row->abi == TG_ABI_ANY) && strcmp(row->name, name) == 0)
            return (void *)row->function;
    return NULL;
}

const struct tg_backend *tg_backend(void)
{
    enum tg_abi abi = tg_mpi_library().abi;
    for (const struct tg_backend *backend = first_backend; backend < end_of_backends; backend++)
        if (backend->abi == abi)
            return backend;
    return NULL;
}
