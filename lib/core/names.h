/* A table that stores each distinct string once and numbers them from 0. A zeroed table is empty. */
#ifndef TG_CORE_NAMES_H
#define TG_CORE_NAMES_H

#include <stdint.h>

#include "core/array.h"
#include "core/map.h"

struct tg_names {
    struct tg_bytes text; /* the strings in order, each ending in a zero byte */
    TG_ARRAY(size_t) offsets;
    struct tg_map by_hash;
};

uint32_t tg_names_add(struct tg_names *names, const char *name);

/* The pointer lasts until the next tg_names_add. */
static inline const char *tg_names_get(const struct tg_names *names, uint32_t id)
{
    return names->text.items + names->offsets.items[id];
}

static inline size_t tg_names_length(const struct tg_names *names, uint32_t id)
{
    return (id + 1 < names->offsets.count ? names->offsets.items[id + 1] : names->text.count) -
           names->offsets.items[id] - 1;
}

/* Numbers the strings of a `text` that was filled directly. */
void tg_names_index(struct tg_names *names);

void tg_names_free(struct tg_names *names);

#endif
