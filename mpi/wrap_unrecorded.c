/* Expands the table TG_UNRECORDED of calls.h. These wrappers only show their call in the live state, for
 * `hang`. */
#include "calls.h"
#include "following.h"

#define WRAP_UNRECORDED(function, parameters, arguments) \
    TG_ASSERT_CALL_IS_NAMED(function); \
    TG_EXPORT int function parameters \
    { \
        static void *_Atomic hidden; \
        if (!hidden) \
            hidden = tg_mpi_next(#function); \
        tg_call_show(TG_CALL_##function); \
        __typeof__(function) *real = (__typeof__(function) *)hidden; \
        int result = real arguments; \
        tg_call_show(TG_NO_CALL); \
        return result; \
    }

TG_UNRECORDED(WRAP_UNRECORDED)
