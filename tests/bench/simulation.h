/* Made-up MPI jobs, whose right verdict is known. */
#ifndef TG_BENCH_SIMULATION_H
#define TG_BENCH_SIMULATION_H

#include <stdbool.h>
#include <stdint.h>

enum shape {
    DATA_PARALLEL,
    PIPELINE,
    HALO,
    SHAPE_COUNT
};

struct job {
    uint64_t seed;
    enum shape shape;
    int ranks, steps;
    int stages; /* of a pipeline; they divide the ranks */
    bool marks_steps;
    double noise; /* the deviation of each range's length, as a share of it */

    int slow_rank;
    const char *slow_range;
    int slow_step; /* -1 for all */
    int64_t delay; /* in each such step */
};

/* From 0 up to 1; the same for the same arguments. */
double draw(uint64_t seed, uint64_t number);

/* Returns the job's length. Writes its trace too, unless the path is NULL. */
int64_t simulate(const struct job *job, const char *path);

#endif
