/* The noise of a healthy cluster. It depends only on the job's seed and on where it strikes, so a rerun with
 * a delay removed has the same noise. */
#ifndef TG_BENCH_NOISE_H
#define TG_BENCH_NOISE_H

#include "job.h"

/* `place` counts the rank's activities within the step. */
uint64_t noise_key(const struct job *job, int rank, int step, int place);

/* Returns a factor near 1 for an activity's length. */
double noise_factor(const struct job *job, uint64_t key);

/* Returns a factor within 1% of 1 that lasts for the whole job. */
double rank_speed(const struct job *job, int rank);

/* Returns the nanoseconds that the operating system takes from host code of this length; mostly none. */
double os_hiccup(uint64_t key, double length);

#endif
