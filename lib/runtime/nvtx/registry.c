#include "runtime/nvtx/registry.h"

#include <stdatomic.h>
#include <string.h>

#include "core/array.h"
#include "core/map.h"
#include "core/pool.h"

/* Returns the link to the key's entry, or the empty link where that belongs. `found` is what it held. */
static struct tg_registered *_Atomic *search(struct tg_registry *registry, struct tg_registry_key key,
                                             struct tg_registered **found)
{
    uint64_t hash = tg_hash_bytes(tg_hash_mix((uintptr_t)key.owner, key.number), key.text, strlen(key.text));
    for (;; hash /= TG_COUNT(registry->branches)) {
        struct tg_registered *_Atomic *link = &registry->branches[hash % TG_COUNT(registry->branches)];
        struct tg_registered *entry = *found = *link;
        if (!entry ||
            (entry->owner == key.owner && entry->number == key.number && strcmp(entry->text, key.text) == 0))
            return link;
        registry = &entry->below;
    }
}

struct tg_registered *tg_registry_find(struct tg_registry *registry, struct tg_registry_key key)
{
    struct tg_registered *found;
    search(registry, key, &found);
    return found;
}

struct tg_registered *tg_registry_add(struct tg_registry *registry, struct tg_registry_key key)
{
    for (;;) {
        struct tg_registered *found, *_Atomic *link = search(registry, key, &found);
        if (found)
            return found;
        size_t size = strlen(key.text) + 1;
        struct tg_registered *created = tg_pool_allocate(sizeof *created + size);
        if (!created)
            return NULL;
        created->owner = key.owner;
        created->number = key.number;
        memcpy(created->text, key.text, size);
        if (atomic_compare_exchange_strong(link, &found, created))
            return created;
        tg_pool_free(created);
    }
}
