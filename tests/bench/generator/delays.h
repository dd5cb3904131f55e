/* Makes a seed's job, with delays of a size that a user would want to be told about. */
#ifndef TG_BENCH_DELAYS_H
#define TG_BENCH_DELAYS_H

#include "shapes.h"

/* Fills in the job, and returns the shape of its delay. */
const struct shape *generate_job(struct job *job, uint64_t seed);

#endif
