/* A string table: it stores each distinct string once, and numbers the strings from 0. A zeroed table is
 * empty, and its owner calls tg_names_free.
 *
 *     text      l o a d \0 s t e p \0
 *     offsets   0          5
 */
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

/* Returns the string's id, after copying it into the table if it is new. */
uint32_t tg_names_add(struct tg_names *names, const char *name);

bool tg_names_has(const struct tg_names *names, const char *name);

/* The pointer is valid until the next tg_names_add. */
static inline const char *tg_names_get(const struct tg_names *names, uint32_t id)
{
    return names->text.items + names->offsets.items[id];
}

static inline size_t tg_names_length(const struct tg_names *names, uint32_t id)
{
    return (id + 1 < names->offsets.count ? names->offsets.items[id + 1] : names->text.count) -
           names->offsets.items[id] - 1;
}

/* Rebuilds `offsets` after the caller has filled `text` directly. A last string that does not end is
 * dropped. */
void tg_names_index(struct tg_names *names);

void tg_names_free(struct tg_names *names);

#endif
