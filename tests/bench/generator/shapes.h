/* The shapes of delay: which ranks are slow, where, and in which steps. delays.c decides by how much. */
#ifndef TG_BENCH_SHAPES_H
#define TG_BENCH_SHAPES_H

#include "job.h"

enum fix {
    NOT_WORTH_FIXING,
    REMOVE,
    BALANCE
};

struct shape {
    const char *name;
    int frequency;     /* in a hundred jobs */
    unsigned programs; /* a bit for each program that can have it */
    int min_ranks;
    enum fix fix; /* the one whose gain the verdict must get right */
    double max_gain;
    /* Adds the causes, without their sizes. Returns false if this job cannot have the shape. */
    bool (*plant)(struct job *job, struct random *random);
};

const struct shape *draw_shape(struct random *random);

#endif
