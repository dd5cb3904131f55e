/* Chooses the wrappers that fit the process's MPI.
 *
 *     program --> front.c: a stub for each function of MPI 3.1 --+--> the Open MPI backend
 *             --> rebind.c: all other calls ---------------------+--> the MPICH backend
 *                                                                +--> the standard ABI's backend
 *
 * A backend is the sources of mpi/, compiled for one ABI (abi/abi.h). All are linked into our library, with
 * their symbols made local. Each registers its wrappers in a section that the linker joins into one table.
 * Nothing in this folder knows MPI's types. */
#ifndef TG_MPI_FRONT_BACKEND_H
#define TG_MPI_FRONT_BACKEND_H

#include <stdbool.h>

#include "runtime/objects.h"

enum tg_abi {
    TG_ABI_UNKNOWN, /* The process has no MPI, or one that no backend fits. */
    TG_ABI_OPEN_MPI,
    TG_ABI_MPICH,
    TG_ABI_STANDARD,
    TG_ABI_ANY, /* A wrapper that reads no handle serves them all. */
};

struct tg_wrapper {
    const char *name;
    void (*function)(void);
    enum tg_abi abi;
};

/* The explicit alignment keeps the compiler from padding the table. */
#define TG_TABLE_ROW(table) __attribute__((section(#table), used, aligned(8)))

#define TG_REGISTER_WRAPPER(abi, name, function) \
    TG_TABLE_ROW(tg_wrappers) \
    static struct tg_wrapper row_of_##name = {#name, (void (*)(void))(function), abi}

/* What the Python package asks of a backend. init.c and engine.h describe the functions. */
struct tg_backend {
    enum tg_abi abi;
    void (*follow_late)(void), (*start_late)(void), (*lend_thread)(void);
};

/* The first library that defines PMPI_Init. Its `symbols` are NULL if there is none. */
struct tg_mpi_library {
    struct tg_object object;
    enum tg_abi abi;
};

/* It does not use the dynamic linker, so a constructor may call it. */
struct tg_mpi_library tg_mpi_library(void);

/* Returns NULL if the function has no wrapper for this ABI. */
void *tg_wrapper_of(const char *name, enum tg_abi abi);

/* Returns NULL while the process has no MPI that we know. */
const struct tg_backend *tg_backend(void);

#endif
