#include "runtime/control/call_names.h"

#include <string.h>

const char *tg_call_name(unsigned call)
{
#define TEXT(name) #name,
    static const char *const names[] = {"", TG_CALL_NAMES(TEXT)};
    return names[call < TG_CALL_NAME_COUNT ? call : TG_NO_CALL];
}

enum tg_call_name tg_mpi_call_named(const char *name)
{
    for (unsigned call = 1; strncasecmp(name, "MPI", strlen("MPI")) == 0 && call < TG_CALL_NAME_COUNT; call++)
        if (strcasecmp(tg_call_name(call), name) == 0)
            return call;
    return TG_NO_CALL;
}
