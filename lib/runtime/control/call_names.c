#include "runtime/control/call_names.h"

const char *tg_call_name(unsigned call)
{
#define TEXT(name) #name,
    static const char *const names[] = {"", TG_CALL_NAMES(TEXT)};
    return names[call < TG_CALL_NAME_COUNT ? call : TG_NO_CALL];
}
