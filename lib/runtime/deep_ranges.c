#include "runtime/deep_ranges.h"

#include <errno.h>

#include "core/array.h"
#include "core/model.h"
#include "core/pool.h"
#include "runtime/control/range_limit.h"

struct ring {
    struct tg_deep_range *items; /* The index is a range's depth, modulo the limit. */
    size_t count, capacity;
    size_t remembered; /* This many of the innermost ranges are in `items`. */
};

static struct ring *ring_of(const struct tg_deep_ranges *deep, const void *domain)
{
    const uint64_t *entry = tg_map_find(&deep->by_domain, (uintptr_t)domain);
    return entry ? tg_map_pointer(*entry) : NULL;
}

size_t tg_deep_count(const struct tg_deep_ranges *deep, const void *domain)
{
    const struct ring *ring = deep->count > 0 ? ring_of(deep, domain) : NULL;
    return ring ? ring->count : 0;
}

struct tg_deep_range *tg_deep_push(struct tg_deep_ranges *deep, const void *domain)
{
    int saved_errno = errno;
    deep->by_domain.is_pooled = true;
    uint64_t *entry = tg_map_try_add(&deep->by_domain, (uintptr_t)domain);
    if (entry && !*entry)
        *entry = (uintptr_t)tg_pool_allocate(sizeof(struct ring));
    struct ring *ring = entry ? tg_map_pointer(*entry) : NULL;
    bool has_room = ring && TG_POOL_RESERVE(*ring, ring->count % TG_MAX_OPEN_RANGES + 1);
    errno = saved_errno;
    if (!has_room)
        return NULL;
    deep->count++;
    ring->remembered = TG_MIN(ring->remembered + 1, TG_MAX_OPEN_RANGES);
    return &ring->items[ring->count++ % TG_MAX_OPEN_RANGES];
}

struct tg_deep_range tg_deep_pop(struct tg_deep_ranges *deep, const void *domain)
{
    struct ring *ring = ring_of(deep, domain);
    deep->count--;
    ring->count--;
    if (ring->remembered == 0)
        return (struct tg_deep_range){.step = TG_NONE};
    ring->remembered--;
    return ring->items[ring->count % TG_MAX_OPEN_RANGES];
}

static struct ring *ring_in_slot(const struct tg_deep_ranges *deep, size_t slot)
{
    return deep->by_domain.slots[slot].used ? tg_map_pointer(deep->by_domain.slots[slot].value) : NULL;
}

void tg_deep_disown(struct tg_deep_ranges *deep)
{
    for (size_t slot = 0; slot < deep->by_domain.capacity; slot++) {
        struct ring *ring = ring_in_slot(deep, slot);
        if (ring)
            ring->remembered = 0;
    }
}

void tg_deep_free(struct tg_deep_ranges *deep)
{
    for (size_t slot = 0; slot < deep->by_domain.capacity; slot++) {
        struct ring *ring = ring_in_slot(deep, slot);
        if (ring)
            tg_pool_free(ring->items);
        tg_pool_free(ring);
    }
    tg_map_free(&deep->by_domain);
}
