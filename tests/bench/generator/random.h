/* Seeded random numbers, so that a seed always gives the same job. */
#ifndef TG_BENCH_RANDOM_H
#define TG_BENCH_RANDOM_H

#include "core/map.h"

/* The result is in [0, 1), and the same for the same arguments. */
static inline double draw(uint64_t seed, uint64_t number)
{
    return (double)(tg_hash_mix(seed, number) >> 11) / 0x1p53;
}

struct random {
    uint64_t seed, count;
};

static inline double uniform(struct random *random, double low, double high)
{
    return low + (high - low) * draw(random->seed, random->count++);
}

/* Both limits can be drawn. */
static inline int integer(struct random *random, int low, int high)
{
    return low + (int)uniform(random, 0, high - low + 1);
}

static inline bool chance(struct random *random, double probability)
{
    return uniform(random, 0, 1) < probability;
}

/* Fills `order` with the numbers below `count`, in a random order. */
static inline void shuffle(struct random *random, int *order, int count)
{
    for (int i = 0; i < count; i++) {
        int other = integer(random, 0, i);
        order[i] = i;
        order[i] = order[other];
        order[other] = i;
    }
}

#endif
