#include "core/names.h"

#include <string.h>

uint32_t tg_names_add(struct tg_names *names, const char *name)
{
    size_t length = strlen(name);
    /* Two strings with one hash take neighbouring keys. */
    for (uint64_t key = tg_hash_bytes(0, name, length);; key++) {
        uint64_t *id_plus_one = tg_map_add(&names->by_hash, key);
        if (*id_plus_one == 0) {
            *id_plus_one = TG_APPEND(names->offsets, names->text.count) + 1;
            tg_bytes_append(&names->text, name, length + 1);
        }
        uint32_t id = (uint32_t)(*id_plus_one - 1);
        if (strcmp(tg_names_get(names, id), name) == 0)
            return id;
    }
}

bool tg_names_has(const struct tg_names *names, const char *name)
{
    for (uint64_t key = tg_hash_bytes(0, name, strlen(name));; key++) {
        const uint64_t *id_plus_one = tg_map_find(&names->by_hash, key);
        if (!id_plus_one || strcmp(tg_names_get(names, (uint32_t)(*id_plus_one - 1)), name) == 0)
            return id_plus_one != NULL;
    }
}

void tg_names_index(struct tg_names *names)
{
    names->offsets.count = 0;
    size_t start = 0;
    for (const char *zero; start < names->text.count &&
                           (zero = memchr(names->text.items + start, '\0', names->text.count - start));
         start = (size_t)(zero - names->text.items) + 1)
        TG_APPEND(names->offsets, start);
    names->text.count = start;
}

void tg_names_free(struct tg_names *names)
{
    free(names->text.items);
    free(names->offsets.items);
    tg_map_free(&names->by_hash);
    *names = (struct tg_names){0};
}
