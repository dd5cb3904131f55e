#include "truth.h"

#include "simulation.h"

static double length_of(const struct job *job)
{
    return (double)simulate(job, NULL);
}

/* `kept` is the one cause that stays, or TG_NONE. */
static double length_with_only(const struct job *job, int kept)
{
    struct job fixed = *job;
    for (int i = 0; i < job->cause_count; i++)
        if (i != kept)
            fixed.causes[i].size = 0;
    return length_of(&fixed);
}

double gain_if_removed(const struct job *job)
{
    return 1 - length_with_only(job, TG_NONE) / length_of(job);
}

static void share_among_peers(const struct job *job, struct cause *cause, int step)
{
    double totals[MAX_RANKS] = {0};
    int counts[MAX_RANKS] = {0};
    for (int rank = 0; rank < job->ranks; rank++) {
        totals[role_of(job, rank)] += cause->weights[rank][step];
        counts[role_of(job, rank)]++;
    }
    for (int rank = 0; rank < job->ranks; rank++)
        cause->weights[rank][step] = (float)(totals[role_of(job, rank)] / counts[role_of(job, rank)]);
}

double gain_if_balanced(const struct job *job)
{
    struct job balanced = *job;
    for (int i = 0; i < job->cause_count; i++)
        for (int step = 0; step < job->steps; step++)
            share_among_peers(job, &balanced.causes[i], step);
    return 1 - length_of(&balanced) / length_of(job);
}

double gain_if_last(const struct job *job, int cause)
{
    if (job->cause_count == 1)
        return gain_if_removed(job);
    return (length_with_only(job, cause) - length_with_only(job, TG_NONE)) / length_of(job);
}

double gain_without_noise(const struct job *job)
{
    return 1 - (double)simulate_without_noise(job) / length_of(job);
}
