#include "core/map.h"

#include <stdlib.h>
#include <string.h>

#include "core/array.h"
#include "core/pool.h"

uint64_t tg_hash_bytes(uint64_t hash, const void *data, size_t size)
{
    const unsigned char *next = data;
    hash += size;
    for (; size >= sizeof hash; size -= sizeof hash, next += sizeof hash) {
        uint64_t word;
        memcpy(&word, next, sizeof word);
        hash = tg_hash_mix(hash, word);
    }
    uint64_t tail = 0;
    while (size > 0)
        tail = tail << 8 | next[--size];
    return tg_hash_mix(hash, tail);
}

static size_t home_of(const struct tg_map *map, uint64_t key)
{
    return (size_t)((key * 0x9e3779b97f4a7c15U) >> 32) & (map->capacity - 1);
}

/* Returns the slot that holds the key, or the free slot where it belongs. */
static struct tg_map_slot *probe(const struct tg_map *map, uint64_t key)
{
    size_t index = home_of(map, key);
    while (map->slots[index].used && map->slots[index].key != key)
        index = (index + 1) & (map->capacity - 1);
    return &map->slots[index];
}

uint64_t *tg_map_find(const struct tg_map *map, uint64_t key)
{
    if (map->count == 0)
        return NULL;
    struct tg_map_slot *slot = probe(map, key);
    return slot->used ? &slot->value : NULL;
}

static bool enlarge(struct tg_map *map)
{
    struct tg_map larger = {
        .count = map->count, .capacity = map->capacity ? map->capacity * 2 : 16, .is_pooled = map->is_pooled};
    larger.slots = map->is_pooled ? tg_pool_allocate(larger.capacity * sizeof *larger.slots)
                                  : calloc(larger.capacity, sizeof *larger.slots);
    if (!larger.slots)
        return false;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].used)
            *probe(&larger, map->slots[i].key) = map->slots[i];
    tg_map_free(map);
    *map = larger;
    return true;
}

uint64_t *tg_map_try_add(struct tg_map *map, uint64_t key)
{
    uint64_t *value = tg_map_find(map, key);
    if (value)
        return value;
    if (map->count * 2 >= map->capacity && !enlarge(map))
        return NULL;
    struct tg_map_slot *slot = probe(map, key);
    *slot = (struct tg_map_slot){.key = key, .used = true};
    map->count++;
    return &slot->value;
}

uint64_t *tg_map_add(struct tg_map *map, uint64_t key)
{
    uint64_t *value = tg_map_try_add(map, key);
    if (!value)
        tg_out_of_memory();
    return value;
}

void tg_map_remove(struct tg_map *map, uint64_t key)
{
    if (!tg_map_find(map, key))
        return;
    size_t mask = map->capacity - 1;
    size_t hole = (size_t)(probe(map, key) - map->slots);
    /* Keys in the following slots move back into the hole where they can, so that no probe stops there too
     * early. */
    for (size_t i = (hole + 1) & mask; map->slots[i].used; i = (i + 1) & mask) {
        if (((i - home_of(map, map->slots[i].key)) & mask) >= ((i - hole) & mask)) {
            map->slots[hole] = map->slots[i];
            hole = i;
        }
    }
    map->slots[hole].used = false;
    map->count--;
}

void tg_map_clear(struct tg_map *map)
{
    if (map->count > 0)
        memset(map->slots, 0, map->capacity * sizeof *map->slots);
    map->count = 0;
}

void tg_map_free(struct tg_map *map)
{
    if (map->is_pooled)
        tg_pool_free(map->slots);
    else
        free(map->slots);
    *map = (struct tg_map){0};
}
