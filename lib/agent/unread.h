/* Reads values from bytes that may have been truncated. */
#ifndef TG_AGENT_UNREAD_H
#define TG_AGENT_UNREAD_H

#include <stdbool.h>
#include <string.h>

struct tg_unread {
    const char *next, *end;
};

/* Returns false, and reads nothing, if too few bytes are left. */
static inline bool tg_read_bytes(struct tg_unread *unread, void *value, size_t size)
{
    if ((size_t)(unread->end - unread->next) < size)
        return false;
    memcpy(value, unread->next, size);
    unread->next += size;
    return true;
}

#endif
