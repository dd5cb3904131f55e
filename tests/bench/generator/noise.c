#include "noise.h"

#include <math.h>

#include "core/clock.h"

#define HICCUPS_PER_SECOND 0.2
#define HICCUP_TAIL_INDEX 1.5
#define MIN_HICCUP (200.0 * TG_MICROSECOND)
#define MAX_HICCUP (10.0 * TG_MILLISECOND)

uint64_t noise_key(const struct job *job, int rank, int step, int place)
{
    return tg_hash_mix(tg_hash_mix(tg_hash_mix(job->seed, (uint64_t)rank), (uint64_t)step), (uint64_t)place);
}

/* Box and Muller's method gives the normal variate, and Bailey's the Student t. Both have a variance of 1. */
static double variate(enum noise noise, uint64_t key)
{
    double tail = 1 - draw(key, 1), direction = cos(2 * M_PI * draw(key, 2));
    if (noise == LOGNORMAL)
        return sqrt(-2 * log(tail)) * direction;
    double degrees = noise == STUDENT_3 ? 3 : 4;
    return sqrt((degrees - 2) * (pow(tail, -2 / degrees) - 1)) * direction;
}

/* The tails are cut, because code is never much quicker than usual, and twice as slow is not healthy. */
double noise_factor(const struct job *job, uint64_t key)
{
    double deviation = job->noise_scale * variate(job->noise, key);
    return fmin(fmax(job->noise == LOGNORMAL ? exp(deviation) : 1 + deviation, 0.85), 1.5);
}

double rank_speed(const struct job *job, int rank)
{
    return 0.99 + 0.02 * draw(~job->seed, (uint64_t)rank);
}

double os_hiccup(uint64_t key, double length)
{
    if (draw(key, 3) >= HICCUPS_PER_SECOND * length / TG_SECOND)
        return 0;
    return fmin(MIN_HICCUP * pow(1 - draw(key, 4), -1 / HICCUP_TAIL_INDEX), MAX_HICCUP);
}
