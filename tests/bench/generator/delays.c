#include "delays.h"

#include "simulation.h"
#include "truth.h"

#define MIN_GAIN 0.08

enum {
    MAX_DOUBLINGS = 14,
    BISECTIONS = 4,
};

static double gain_of(const struct job *job, enum fix fix)
{
    return fix == BALANCE ? gain_if_balanced(job) : gain_if_removed(job);
}

/* Returns a size at which the job's only cause has at least this gain, and little more; or 0 if none has. */
static double find_size(struct job *job, enum fix fix, double gain)
{
    struct cause *cause = &job->causes[0];
    double low = 0, high = cause->kind == STALL || cause->kind == SLOW_LINK ? 4.0 * MS : 0.25;
    for (int doublings = 0;; doublings++) {
        cause->size = high;
        if (gain_of(job, fix) >= gain)
            break;
        if (doublings == MAX_DOUBLINGS)
            return 0;
        low = high;
        high *= 2;
    }
    for (int i = 0; i < BISECTIONS; i++) {
        cause->size = (low + high) / 2;
        if (gain_of(job, fix) >= gain)
            high = cause->size;
        else
            low = cause->size;
    }
    return high;
}

/* Half of the delays are near the smallest that must be found. */
static bool size_causes(struct job *job, const struct shape *shape, struct random *random)
{
    for (int i = 0; i < job->cause_count; i++) {
        struct job alone = *job;
        alone.causes[0] = job->causes[i];
        alone.cause_count = 1;
        double gain = uniform(random, MIN_GAIN, chance(random, 0.5) ? 1.5 * MIN_GAIN : shape->max_gain);
        job->causes[i].size = find_size(&alone, shape->fix, gain);
        if (job->causes[i].size == 0)
            return false;
    }
    return job->cause_count == 1 || (gain_if_last(job, 0) >= MIN_GAIN && gain_if_last(job, 1) >= MIN_GAIN);
}

/* The pause itself is short, so that it is small even where the job could hide a long one. */
static bool size_pause(struct job *job, const struct shape *shape, struct random *random)
{
    job->causes[0].size = (double)simulate(job, NULL) * shape->max_gain * uniform(random, 0.2, 0.75);
    return gain_if_removed(job) < shape->max_gain;
}

static bool plant(struct job *job, const struct shape *shape, struct random *random)
{
    if (!shape->plant)
        return true;
    if (job->ranks < shape->min_ranks || !shape->plant(job, random))
        return false;
    return shape->fix == NOT_WORTH_FIXING ? size_pause(job, shape, random) : size_causes(job, shape, random);
}

/* Only the job is redrawn, so that the shapes keep their frequencies. */
const struct shape *generate_job(struct job *job, uint64_t seed)
{
    struct random random = {tg_hash_mix(1, seed)};
    const struct shape *shape = draw_shape(&random);
    enum program program;
    do
        program = integer(&random, 0, PROGRAM_COUNT - 1);
    while (!(shape->programs & 1U << program));
    do
        draw_job(job, program, &random);
    while (!plant(job, shape, &random));
    return shape;
}
