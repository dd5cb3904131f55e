/* The MPI functions that our library exports. Each jumps through a pointer, which its first call sets to the
 * wrapper for the process's MPI, or else to the function that it hides. */
#include <stdatomic.h>

#include "front/backend.h"
#include "front/exported.h"
#include "front/lookup.h"
#include "front/rebind.h"
#include "front/words.h"
#include "runtime/current.h"

static void *choose(const char *name)
{
    void *wrapper = tg_wrapper_of(name, tg_mpi_library().abi);
    return wrapper ? wrapper : tg_mpi_next(name);
}

#define STUB(function, count) \
    TG_EXPORT int function(TG_WORDS_##count(uintptr_t)); \
    static __typeof__(function) first_##function, *_Atomic target_of_##function = first_##function; \
    static int first_##function(TG_WORDS_##count(uintptr_t)) \
    { \
        target_of_##function = (__typeof__(function) *)choose(#function); \
        return function(TG_WORDS_##count()); \
    } \
    int function(TG_WORDS_##count(uintptr_t)) \
    { \
        return atomic_load_explicit(&target_of_##function, memory_order_relaxed)(TG_WORDS_##count()); \
    }

TG_EXPORTED_FUNCTIONS(STUB)

/* Fortran code may be loaded after MPI_Init. A program must convert a communicator before it passes one to
 * that code, and does so at the same point on every rank. So this is a moment to rebind. */
static int wrap_MPI_Comm_c2f(uintptr_t comm)
{
    static void *_Atomic hidden;
    if (!hidden)
        hidden = tg_mpi_next("MPI_Comm_c2f");
    tg_mpi_rebind_new_objects();
    return ((__typeof__(wrap_MPI_Comm_c2f) *)hidden)(comm);
}
TG_REGISTER_WRAPPER(TG_ABI_ANY, MPI_Comm_c2f, wrap_MPI_Comm_c2f);

/* This is the first call of most libraries. Some look it up to learn whether the process has MPI at all. */
static int wrap_MPI_Initialized(int *initialized)
{
    static void *_Atomic hidden;
    if (!hidden)
        hidden = tg_mpi_next_or_null("MPI_Initialized");
    tg_mpi_rebind_new_objects();
    if (hidden)
        return ((__typeof__(wrap_MPI_Initialized) *)hidden)(initialized);
    *initialized = 0;
    return 0;
}
TG_REGISTER_WRAPPER(TG_ABI_ANY, MPI_Initialized, wrap_MPI_Initialized);
