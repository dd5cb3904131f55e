#include "job.h"

#include <string.h>

#include "core/array.h"
#include "core/model.h"

/* These programs have five times the events of the others for each rank and step. */
static bool is_dense(enum program program)
{
    return program == PIPELINE || program == GPU_TRAINING || program == FARM;
}

/* Large jobs are rare and short, because they take most of the time. */
static int draw_size(enum program program, struct random *random)
{
    static const int small[] = {2, 2, 3, 4, 4, 4, 6, 8, 8, 8, 12, 16, 16, 24, 32};
    static const int large[] = {48, 64, 64, 64, 128, 128, MAX_RANKS};
    if (chance(random, is_dense(program) ? 0.03 : 0.08))
        return large[integer(random, 0, TG_COUNT(large) - 1)];
    return small[integer(random, 0, TG_COUNT(small) - 1)];
}

static void draw_pipeline(struct job *job, struct random *random)
{
    job->stages = job->ranks;
    job->stage_major = chance(random, 0.5);
    if (job->ranks < 4 || (job->ranks <= 8 && chance(random, 0.4)))
        return;
    do
        job->stages = integer(random, 2, TG_MIN(job->ranks / 2, 8));
    while (job->ranks % job->stages != 0);
}

/* A torus is as square as the ranks allow, with at least three on a side. */
static void draw_halo(struct job *job, struct random *random)
{
    job->non_blocking = chance(random, 0.5);
    job->has_collective = chance(random, 0.5);
    if (chance(random, 0.4))
        return;
    for (int columns = 3; columns * columns <= job->ranks; columns++)
        if (job->ranks % columns == 0)
            job->columns = columns;
}

/* The slowest of many ranks sets the pace, so a large cluster is healthy only if its nodes are quieter. */
static double max_noise_scale(int ranks)
{
    if (ranks <= 16)
        return 0.03;
    return ranks <= 64 ? 0.02 : 0.015;
}

void draw_job(struct job *job, enum program program, struct random *random)
{
    memset(job, 0, sizeof *job);
    job->seed = tg_hash_mix(random->seed, random->count++);
    job->program = program;
    job->since_step = TG_NONE;
    job->stages = 1;
    do
        job->ranks = draw_size(program, random);
    while ((program == FARM && (job->ranks < 3 || job->ranks > 64)) ||
           (program == TWO_GROUPS && job->ranks < 4));
    int more_steps = (is_dense(program) ? 104 : 256) / job->ranks;
    job->steps = integer(random, 8, TG_MIN(8 + more_steps, MAX_STEPS));
    job->marks_steps = program == GPU_TRAINING || chance(random, 0.75);
    job->noise = integer(random, 0, NOISE_COUNT - 1);
    job->noise_scale = uniform(random, 0.005, max_noise_scale(job->ranks));
    if (program == PIPELINE) {
        draw_pipeline(job, random);
    } else if (program == HALO) {
        draw_halo(job, random);
    } else if (program == FARM) {
        job->has_collective = chance(random, 0.5);
        job->tasks_per_worker = integer(random, 10, 16);
    } else if (program == TWO_GROUPS) {
        job->first_group = chance(random, 0.5) ? job->ranks / 2 : integer(random, 2, job->ranks - 2);
        job->second_length = chance(random, 0.5) ? 1 : uniform(random, 0.75, 1.3);
    }
}

int pipeline_rank(const struct job *job, int stage, int replica)
{
    return job->stage_major ? stage * (job->ranks / job->stages) + replica : replica * job->stages + stage;
}

int pipeline_stage(const struct job *job, int rank)
{
    return job->stage_major ? rank / (job->ranks / job->stages) : rank % job->stages;
}

int halo_directions(const struct job *job)
{
    return job->columns > 0 ? 4 : 2;
}

int halo_neighbour(const struct job *job, int rank, int direction)
{
    int sign = direction % 2 == 0 ? 1 : -1, width = job->columns > 0 ? job->columns : job->ranks;
    if (direction < 2)
        return rank - rank % width + (rank + width + sign) % width;
    return (rank + job->ranks + sign * width) % job->ranks;
}

int role_of(const struct job *job, int rank)
{
    if (job->program == PIPELINE && job->stages < job->ranks)
        return pipeline_stage(job, rank);
    if (job->program == FARM && rank != MASTER)
        return 1;
    return job->program == TWO_GROUPS && rank >= job->first_group ? 1 : 0;
}
