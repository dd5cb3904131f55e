/* Hash functions, and a hash map from 64-bit keys to 64-bit values. The map is one array of slots, probed
 * linearly. A zeroed map is empty, and its owner calls tg_map_free.
 *
 * A new value is 0, so callers that keep an array index as the value often store the index plus one. */
#ifndef TG_CORE_MAP_H
#define TG_CORE_MAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct tg_map_slot {
    uint64_t key, value;
    bool used;
};

struct tg_map {
    struct tg_map_slot *slots;
    size_t count, capacity;
    bool is_pooled; /* The recorder sets this before the first key, since it cannot call malloc (pool.h). */
};

static inline uint64_t tg_hash_mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ (hash >> 32)) * 0x9e3779b97f4a7c15U + value;
    hash = (hash ^ (hash >> 30)) * 0xbf58476d1ce4e5b9U;
    hash = (hash ^ (hash >> 27)) * 0x94d049bb133111ebU;
    return hash ^ (hash >> 31);
}

uint64_t tg_hash_bytes(uint64_t hash, const void *data, size_t size);

/* Returns the key's value, or NULL. The pointer is valid until the map next changes. */
uint64_t *tg_map_find(const struct tg_map *map, uint64_t key);

/* Returns the key's value, which is added as 0 if it is absent. Returns NULL when memory runs out. */
uint64_t *tg_map_try_add(struct tg_map *map, uint64_t key);

/* This is tg_map_try_add, but it ends the process when memory runs out. */
uint64_t *tg_map_add(struct tg_map *map, uint64_t key) __attribute__((returns_nonnull));

/* Converts a value that holds a pointer back to that pointer. */
static inline void *tg_map_pointer(uint64_t value)
{
    return (void *)(uintptr_t)value; /* NOLINT(performance-no-int-to-ptr) */
}

void tg_map_remove(struct tg_map *map, uint64_t key);
void tg_map_clear(struct tg_map *map);
void tg_map_free(struct tg_map *map);

#endif
