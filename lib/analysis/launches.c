#include "analysis/launches.h"

/* Correlations count a process's CUDA calls, and no GPU lags by this many. */
enum {
    REMEMBERED = 1 << 18
};

static uint64_t key_of(int rank, const struct tg_item *item)
{
    return tg_hash_mix((uint64_t)rank, (uint64_t)item->track->process) + (uint64_t)item->event->correlation;
}

void tg_launches_add(struct tg_launches *launches, int rank, const struct tg_item *call, uint64_t place)
{
    if (!launches->index_plus_one)
        launches->index_plus_one = tg_allocate(REMEMBERED, sizeof *launches->index_plus_one);
    struct tg_launch_site site = {key_of(rank, call), call->event->start, place};
    uint32_t *entry = &launches->index_plus_one[site.key % REMEMBERED];
    if (*entry == 0)
        *entry = (uint32_t)TG_APPEND(launches->sites, site) + 1;
    else if (launches->sites.items[*entry - 1].key != site.key)
        launches->sites.items[*entry - 1] = site;
}

const struct tg_launch_site *tg_launches_find(const struct tg_launches *launches, int rank,
                                              const struct tg_item *work)
{
    uint64_t key = key_of(rank, work);
    uint32_t entry =
        launches->index_plus_one && work->event->correlation ? launches->index_plus_one[key % REMEMBERED] : 0;
    return entry && launches->sites.items[entry - 1].key == key ? &launches->sites.items[entry - 1] : NULL;
}

void tg_launches_free(struct tg_launches *launches)
{
    free(launches->index_plus_one);
    free(launches->sites.items);
}
