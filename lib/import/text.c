#include "import/text.h"

#include <ctype.h>
#include <string.h>

#include "core/map.h"
#include "core/model.h"
#include "core/text.h"

uint64_t tg_text_key(const char *text)
{
    return tg_hash_bytes(0, text, strlen(text));
}

int64_t tg_number_after(const char *name, size_t length, const char *prefix, enum tg_prefix_position position)
{
    int64_t found = TG_NONE;
    for (const char *at = name; (at = strcasestr(at, prefix)) && at < name + length; at++) {
        const char *digits = at + strlen(prefix);
        if (*digits && strchr("-_=. ", *digits))
            digits++;
        if (at == name || position == TG_PREFIX_ANYWHERE ||
            (position == TG_PREFIX_AT_WORD && !isalpha((unsigned char)at[-1])))
            tg_take_number(&digits, INT32_MAX, &found);
    }
    return found;
}

int64_t tg_number_in_folders(const char *path, const char *prefix)
{
    int64_t found = TG_NONE;
    for (const char *slash; (slash = strchr(path, '/')); path = slash + 1) {
        int64_t number = tg_number_after(path, (size_t)(slash - path), prefix, TG_PREFIX_AT_START);
        found = number != TG_NONE ? number : found;
    }
    return found;
}
