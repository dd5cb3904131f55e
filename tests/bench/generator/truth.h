/* What a fix would save, as a share of the run. Each answer comes from running the job again. */
#ifndef TG_BENCH_TRUTH_H
#define TG_BENCH_TRUTH_H

#include "job.h"

/* Every cause's extra time is taken away. */
double gain_if_removed(const struct job *job);

/* Every cause's extra time is shared evenly among the rank's peers, within each step. */
double gain_if_balanced(const struct job *job);

/* One cause is removed after the other has been. The share is still of the job as it ran. */
double gain_if_last(const struct job *job, int cause);

/* The causes stay, and all noise goes: the ranks' own speeds and the hiccups too. */
double gain_without_noise(const struct job *job);

#endif
