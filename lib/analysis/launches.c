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
    if (!launches->sites)
        launches->sites = tg_allocate(REMEMBERED, sizeof *launches->sites);
    uint64_t key = key_of(rank, call);
    if (launches->sites[key % REMEMBERED].key != key)
        launches->sites[key % REMEMBERED] = (struct tg_launch_site){key, call->event->start, place};
}

const struct tg_launch_site *tg_launches_find(const struct tg_launches *launches, int rank,
                                              const struct tg_item *work)
{
    uint64_t key = key_of(rank, work);
    bool seen = launches->sites && work->event->correlation && launches->sites[key % REMEMBERED].key == key;
    return seen ? &launches->sites[key % REMEMBERED] : NULL;
}
