#include "agent/sites.h"

#include "agent/stacks/native.h"

enum {
    CACHE_SIZE = 256
};

struct tg_sites {
    struct tg_packer *packer;
    struct tg_address_space *space;
    uint32_t generation; /* Only entries of this generation count. */
    struct cached_site {
        uint64_t address;
        uint32_t frame, generation;
    } cache[CACHE_SIZE];
};

struct tg_sites *tg_sites_open(struct tg_packer *packer, int64_t process)
{
    if (packer->is_wary)
        return NULL;
    struct tg_sites *sites = tg_allocate(1, sizeof *sites);
    sites->packer = packer;
    sites->space = tg_address_space_open((pid_t)process);
    return sites;
}

void tg_sites_close(struct tg_sites *sites)
{
    if (sites)
        tg_address_space_close(sites->space);
    free(sites);
}

void tg_sites_forget(struct tg_sites *sites)
{
    if (sites)
        sites->generation++;
}

uint32_t tg_frame_of_site(struct tg_sites *sites, uint64_t return_address)
{
    if (!sites)
        return 0;
    struct cached_site *cached = &sites->cache[(return_address ^ return_address >> 8) % CACHE_SIZE];
    if (cached->address != return_address || cached->generation != sites->generation) {
        uint64_t spot = tg_spot_of_call(sites->space, return_address);
        uint32_t frame = spot ? tg_frame_of(&sites->packer->frames, &spot, 1, &sites->packer->sampled) : 0;
        *cached = (struct cached_site){return_address, frame, sites->generation};
    }
    return cached->frame;
}
