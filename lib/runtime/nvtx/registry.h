/* Gives each key one entry for the life of the process: NVTX's domains, categories and registered strings. A
 * key is an address, a number and a text. Entries are never freed, because another thread may still use a
 * handle that the program has destroyed.
 *
 * A registry is a tree that branches on the bits of the key's hash. It only grows at its leaves, so it needs
 * no lock, and a search takes logarithmic time. A zeroed registry is empty. */
#ifndef TG_RUNTIME_NVTX_REGISTRY_H
#define TG_RUNTIME_NVTX_REGISTRY_H

#include <stdint.h>

struct tg_registry {
    struct tg_registered *_Atomic branches[4];
};

struct tg_registry_key {
    const void *owner;
    uint32_t number;
    const char *text;
};

struct tg_registered {
    struct tg_registry below;
    const void *_Atomic value; /* It is the caller's, and NULL at first. */
    const void *owner;
    uint32_t number;
    char text[];
};

/* Returns the key's entry, or NULL. */
struct tg_registered *tg_registry_find(struct tg_registry *registry, struct tg_registry_key key);

/* Returns the key's entry, which is added if it is new. Returns NULL if memory runs out. */
struct tg_registered *tg_registry_add(struct tg_registry *registry, struct tg_registry_key key);

#endif
