/* A made-up job: a program, its size, its noise, and the delays that are planted in it.
 *
 *     job.c draws the healthy job -> delays.c plants its causes -> simulation.c runs it -> trace.c writes it
 *
 * The truth about a job comes from running it again with a cause removed or balanced. */
#ifndef TG_BENCH_JOB_H
#define TG_BENCH_JOB_H

#include "random.h"

enum {
    MAX_RANKS = 256,
    MAX_STEPS = 60,
    MAX_CAUSES = 2,
    RANKS_ON_A_HOST = 8,
    MICROBATCHES = 8,
    MASTER = 0, /* the rank that deals a farm's tasks */
};

enum program {
    DATA_PARALLEL,
    PIPELINE,
    HALO,
    FARM,
    GPU_TRAINING,
    TWO_GROUPS,
    PROGRAM_COUNT
};

enum noise {
    STUDENT_3,
    STUDENT_4,
    LOGNORMAL,
    NOISE_COUNT
};

enum cause_kind {
    SLOWDOWN,  /* every occurrence of the activity is longer, by `size` times its length */
    MORE_WORK, /* is a slowdown in which a kernel's grid grows as much */
    STALL,     /* one occurrence in a step is longer by `size` nanoseconds */
    SLOW_LINK, /* the messages from `from` to `to` take `size` nanoseconds more */
};

struct cause {
    enum cause_kind kind;
    const char *activity; /* a range or a kernel; NULL stands for all ranges, or on a GPU for all kernels */
    int occurrence;       /* which one of a step stalls */
    int from, to;
    bool both_ways;
    double size;
    float weights[MAX_RANKS][MAX_STEPS]; /* they multiply the size, and are 0 where there is no delay */
};

struct job {
    uint64_t seed;
    enum program program;
    int ranks, steps;
    bool marks_steps;
    enum noise noise;
    double noise_scale; /* the standard deviation of an activity's length, as a share of it */
    int64_t clock_bound;

    int stages;           /* of a pipeline; they divide the ranks */
    bool stage_major;     /* the ranks of a stage are adjacent, and not those of a replica */
    int columns;          /* of a halo exchange's torus, or 0 for a ring */
    bool non_blocking;    /* of a halo exchange */
    bool has_collective;  /* a step of a halo exchange or a farm ends in an all-reduce */
    int tasks_per_worker; /* in a step of a farm */
    int first_group;      /* the size of the first of two groups */
    double second_length; /* the second group's work, as a multiple of the first's */

    int since_step; /* of an onset, or TG_NONE */
    int cause_count;
    struct cause causes[MAX_CAUSES];
};

/* Overwrites the job with a healthy one that runs this program. */
void draw_job(struct job *job, enum program program, struct random *random);

int pipeline_rank(const struct job *job, int stage, int replica);
int pipeline_stage(const struct job *job, int rank);

/* A halo exchange's directions come in opposite pairs: 0 and 1, and on a torus 2 and 3. */
int halo_directions(const struct job *job);
int halo_neighbour(const struct job *job, int rank, int direction);

/* Ranks of one role are peers: they could share each other's work. */
int role_of(const struct job *job, int rank);

static inline int host_of(int rank)
{
    return rank / RANKS_ON_A_HOST;
}

#endif
