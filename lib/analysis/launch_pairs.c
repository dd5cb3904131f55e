#include "analysis/launch_pairs.h"

static int scope_of(const struct tg_launch_pairs *pairs, const struct tg_item *item)
{
    return pairs->by_window ? item->window : 0;
}

static uint64_t key_of(const struct tg_launch_pairs *pairs, const struct tg_item *item)
{
    return tg_hash_mix((uint64_t)scope_of(pairs, item), (uint64_t)item->track->process) +
           (uint64_t)item->event->correlation;
}

void tg_pairs_add_call(struct tg_launch_pairs *pairs, const struct tg_item *call, uint64_t place)
{
    tg_launches_add(&pairs->launches, scope_of(pairs, call), call, place);
}

const struct tg_launch_site *tg_pairs_find_launch(const struct tg_launch_pairs *pairs,
                                                  const struct tg_item *work)
{
    return tg_launches_find(&pairs->launches, scope_of(pairs, work), work);
}

size_t tg_pairs_defer_work(struct tg_launch_pairs *pairs, const struct tg_item *work)
{
    if (!pairs->early)
        pairs->early = tg_allocate(TG_EARLY_SLOTS, sizeof *pairs->early);
    uint64_t number = ++pairs->early_count;
    struct tg_early_work *slot = &pairs->early[number % TG_EARLY_SLOTS];
    const uint64_t *displaced = tg_map_find(&pairs->latest_early, slot->key);
    if (displaced && *displaced + TG_EARLY_SLOTS <= number)
        tg_map_remove(&pairs->latest_early, slot->key);

    uint64_t key = key_of(pairs, work), *latest = tg_map_add(&pairs->latest_early, key);
    *slot = (struct tg_early_work){key, *latest};
    *latest = number;
    return number % TG_EARLY_SLOTS;
}

bool tg_pairs_take_work(struct tg_launch_pairs *pairs, const struct tg_item *call, size_t *slot)
{
    if (pairs->latest_early.count == 0 || call->event->correlation == 0)
        return false;
    uint64_t key = key_of(pairs, call), *latest = tg_map_find(&pairs->latest_early, key);
    if (!latest)
        return false;
    *slot = *latest % TG_EARLY_SLOTS;
    *latest = pairs->early[*slot].before;
    if (*latest == 0 || *latest + TG_EARLY_SLOTS <= pairs->early_count)
        tg_map_remove(&pairs->latest_early, key);
    return true;
}

void tg_launch_pairs_free(struct tg_launch_pairs *pairs)
{
    tg_launches_free(&pairs->launches);
    free(pairs->early);
    tg_map_free(&pairs->latest_early);
}
