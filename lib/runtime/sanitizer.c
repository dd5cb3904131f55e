/* AddressSanitizer refuses to start behind a preloaded library, unless an option allows it. `run` adds that
 * to ASAN_OPTIONS, but a wrapper script may set the variable anew. So the option is also among the defaults,
 * which the sanitizer asks for by this name. A program's own function of that name comes first. */
#include "runtime/control/injection.h"
#include "runtime/current.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
TG_EXPORT const char *__asan_default_options(void);

const char *__asan_default_options(void)
{
    return TG_ASAN_OPTION;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
