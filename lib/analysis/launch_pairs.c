#include "analysis/launch_pairs.h"

/* Correlations number a process's CUDA calls, and no GPU lags this many calls behind. */
enum {
    REMEMBERED_LAUNCHES = 1 << 18
};

static uint64_t key_of(const struct tg_launch_pairs *pairs, const struct tg_item *item)
{
    return tg_hash_mix(pairs->by_window ? (uint64_t)item->window : 0, (uint64_t)item->track->process) +
           (uint64_t)item->event->correlation;
}

void tg_pairs_add_call(struct tg_launch_pairs *pairs, const struct tg_item *call, uint64_t value)
{
    if (!pairs->site_plus_one)
        pairs->site_plus_one = tg_allocate(REMEMBERED_LAUNCHES, sizeof *pairs->site_plus_one);
    struct tg_launch_site site = {key_of(pairs, call), call->event->start, value};
    uint32_t *entry = &pairs->site_plus_one[site.key % REMEMBERED_LAUNCHES];
    if (*entry == 0)
        *entry = (uint32_t)TG_APPEND(pairs->sites, site) + 1;
    else if (pairs->sites.items[*entry - 1].key != site.key)
        pairs->sites.items[*entry - 1] = site;
}

const struct tg_launch_site *tg_pairs_find_launch(const struct tg_launch_pairs *pairs,
                                                  const struct tg_item *work)
{
    uint64_t key = key_of(pairs, work);
    uint32_t entry = pairs->site_plus_one && work->event->correlation
                         ? pairs->site_plus_one[key % REMEMBERED_LAUNCHES]
                         : 0;
    return entry && pairs->sites.items[entry - 1].key == key ? &pairs->sites.items[entry - 1] : NULL;
}

size_t tg_pairs_defer_work(struct tg_launch_pairs *pairs, const struct tg_item *work)
{
    if (!pairs->early)
        pairs->early = tg_allocate(TG_MAX_EARLY_WORK, sizeof *pairs->early);
    uint64_t number = ++pairs->early_count;
    struct tg_early_work *entry = &pairs->early[number % TG_MAX_EARLY_WORK];
    const uint64_t *displaced = tg_map_find(&pairs->latest_early, entry->key);
    if (displaced && *displaced + TG_MAX_EARLY_WORK <= number)
        tg_map_remove(&pairs->latest_early, entry->key);

    uint64_t key = key_of(pairs, work), *latest = tg_map_add(&pairs->latest_early, key);
    *entry = (struct tg_early_work){key, *latest};
    *latest = number;
    return number % TG_MAX_EARLY_WORK;
}

bool tg_pairs_take_work(struct tg_launch_pairs *pairs, const struct tg_item *call, size_t *index)
{
    if (pairs->latest_early.count == 0 || call->event->correlation == 0)
        return false;
    uint64_t key = key_of(pairs, call), *latest = tg_map_find(&pairs->latest_early, key);
    if (!latest)
        return false;
    *index = *latest % TG_MAX_EARLY_WORK;
    *latest = pairs->early[*index].before;
    if (*latest == 0 || *latest + TG_MAX_EARLY_WORK <= pairs->early_count)
        tg_map_remove(&pairs->latest_early, key);
    return true;
}

void tg_launch_pairs_free(struct tg_launch_pairs *pairs)
{
    free(pairs->sites.items);
    free(pairs->site_plus_one);
    free(pairs->early);
    tg_map_free(&pairs->latest_early);
}
