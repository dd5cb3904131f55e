/* Finds the call site of an MPI call, which is the address in the program to which the call returns.
 *
 *     program --> mpi_f08 --> mpif.h's binding --> wrapper
 *            site
 *
 * In C that is the wrapper's own return address. Under Fortran the frames of the bindings lie in between, as
 * do our own where the compiler has made no tail call. Those are stepped over by their sizes, which the
 * compiler's unwinder tells once for each return address. */
#ifndef TG_MPI_FRONT_SITES_H
#define TG_MPI_FRONT_SITES_H

#include <link.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "core/hints.h"

/* Where a function returns to, and its caller's stack pointer. It is valid until that function returns. */
struct tg_caller {
    uintptr_t address;
    const uintptr_t *stack;
};

#define TG_CALLER ((struct tg_caller){(uintptr_t)__builtin_return_address(0), __builtin_dwarf_cfa()})

enum {
    TG_MAX_BINDINGS = 8
};

/* The code that stands between the program and a wrapper. The list only grows, and ends with a size of 0. */
struct tg_binding {
    uintptr_t start;
    _Atomic uintptr_t size;
};

extern struct tg_binding tg_bindings[TG_MAX_BINDINGS + 1] __attribute__((visibility("hidden")));

/* Adds the object's code to that list. It is for one thread at a time. */
void tg_add_binding(const struct dl_phdr_info *object);

TG_INLINE bool tg_is_in_binding(uintptr_t address)
{
    uintptr_t size;
    for (const struct tg_binding *next = tg_bindings;
         (size = atomic_load_explicit(&next->size, memory_order_acquire)); next++)
        if (address - next->start < size)
            return true;
    return false;
}

uintptr_t tg_site_beyond_bindings(struct tg_caller caller);

/* Returns 0 if the site cannot be found. */
TG_INLINE uintptr_t tg_site_of(struct tg_caller caller)
{
    return tg_is_in_binding(caller.address) ? tg_site_beyond_bindings(caller) : caller.address;
}

#endif
