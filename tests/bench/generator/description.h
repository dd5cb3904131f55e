/* Prints a job and the truth about it as one line of JSON. */
#ifndef TG_BENCH_DESCRIPTION_H
#define TG_BENCH_DESCRIPTION_H

#include "shapes.h"

/* Ranks are printed as the trace has them: rank r of the job is numbers[r]. */
void print_description(uint64_t seed, const struct job *job, const struct shape *shape, const int *numbers);

#endif
