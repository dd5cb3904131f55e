#include "shapes.h"

#include <string.h>

#include "programs.h"

static struct cause *add_cause(struct job *job, enum cause_kind kind, const char *activity)
{
    struct cause *cause = &job->causes[job->cause_count++];
    cause->kind = kind;
    cause->activity = activity;
    return cause;
}

static const char *draw_range(const struct job *job, struct random *random)
{
    const struct program_row *program = &programs[job->program];
    return program->ranges[integer(random, 0, program->range_count - 1)];
}

static const char *draw_kernel(struct random *random)
{
    return chance(random, 0.5) ? FORWARD_GEMM : BACKWARD_GEMM;
}

static const char *draw_activity(const struct job *job, struct random *random)
{
    return job->program == GPU_TRAINING && chance(random, 0.5) ? draw_kernel(random)
                                                               : draw_range(job, random);
}

/* A farm's master is never drawn, because it has a shape of its own. */
static int draw_rank(const struct job *job, struct random *random)
{
    return integer(random, job->program == FARM ? MASTER + 1 : 0, job->ranks - 1);
}

static void slow_down(const struct job *job, struct cause *cause, int rank, int first_step, double weight)
{
    for (int step = first_step; step < job->steps; step++)
        cause->weights[rank][step] = (float)weight;
}

static struct cause *add_stall(struct job *job, struct random *random)
{
    struct cause *cause = add_cause(job, STALL, draw_range(job, random));
    if (job->program == PIPELINE)
        cause->occurrence = integer(random, 0, MICROBATCHES - 1);
    return cause;
}

/* Stalls differ in length, as real ones do. */
static void stall(struct cause *cause, int rank, int step, struct random *random)
{
    cause->weights[rank][step] = (float)uniform(random, 0.7, 1.3);
}

static void add_stalls(struct job *job, int rank, int count, struct random *random)
{
    int steps[MAX_STEPS] = {0};
    shuffle(random, steps, job->steps);
    struct cause *cause = add_stall(job, random);
    for (int i = 0; i < count; i++)
        stall(cause, rank, steps[i], random);
}

/* Half of the jobs have five stalls at most, since a few are the hardest to tell from noise. */
static int draw_stall_count(const struct job *job, struct random *random)
{
    return integer(random, 1, chance(random, 0.5) ? TG_MIN(job->steps / 2, 5) : job->steps / 2);
}

static bool plant_on_one_rank(struct job *job, enum cause_kind kind, const char *activity,
                              struct random *random)
{
    slow_down(job, add_cause(job, kind, activity), draw_rank(job, random), 0, 1);
    return true;
}

static bool plant_pause(struct job *job, struct random *random)
{
    add_stalls(job, draw_rank(job, random), 1, random);
    return true;
}

static bool plant_steady(struct job *job, struct random *random)
{
    return plant_on_one_rank(job, SLOWDOWN, draw_range(job, random), random);
}

static bool plant_stalls(struct job *job, struct random *random)
{
    int rank = draw_rank(job, random);
    add_stalls(job, rank, draw_stall_count(job, random), random);
    return true;
}

static bool plant_ramp(struct job *job, struct random *random)
{
    struct cause *cause = add_cause(job, SLOWDOWN, draw_activity(job, random));
    int rank = draw_rank(job, random);
    for (int step = 0; step < job->steps; step++)
        cause->weights[rank][step] = (float)step / (float)(job->steps - 1);
    return true;
}

static bool plant_onset(struct job *job, struct random *random)
{
    struct cause *cause = add_cause(job, SLOWDOWN, draw_activity(job, random));
    job->since_step = integer(random, TG_MAX(job->steps / 4, 3), TG_MIN(3 * job->steps / 4, job->steps - 3));
    slow_down(job, cause, draw_rank(job, random), job->since_step, 1);
    return true;
}

/* Lists the ranks from the lightest to the heaviest: rising, falling or at random. */
static void draw_load_order(const struct job *job, int *order, struct random *random)
{
    int choice = integer(random, 0, 2);
    for (int i = 0; i < job->ranks; i++)
        order[i] = choice == 0 ? i : job->ranks - 1 - i;
    if (choice == 2)
        shuffle(random, order, job->ranks);
}

static bool plant_graded(struct job *job, struct random *random)
{
    int order[MAX_RANKS] = {0};
    draw_load_order(job, order, random);
    struct cause *cause = add_cause(job, MORE_WORK, draw_activity(job, random));
    for (int i = 0; i < job->ranks; i++)
        slow_down(job, cause, order[i], 0, (double)i / (job->ranks - 1));
    return true;
}

static bool plant_half(struct job *job, struct random *random)
{
    int order[MAX_RANKS] = {0};
    draw_load_order(job, order, random);
    struct cause *cause = add_cause(job, MORE_WORK, draw_activity(job, random));
    for (int i = job->ranks / 2; i < job->ranks; i++)
        slow_down(job, cause, order[i], 0, 1);
    return true;
}

/* The delay visits the ranks in a random order, and each once before any again. */
static bool plant_moving(struct job *job, struct random *random)
{
    int ranks[MAX_RANKS] = {0}, steps[MAX_STEPS] = {0};
    shuffle(random, ranks, job->ranks);
    shuffle(random, steps, job->steps);
    int count = chance(random, 0.5) ? job->steps : integer(random, 3, job->steps / 2);
    tg_sort(steps, (size_t)count, sizeof *steps, tg_compare_int);
    struct cause *cause = add_stall(job, random);
    for (int i = 0; i < count; i++)
        stall(cause, ranks[i % job->ranks], steps[i], random);
    return true;
}

static bool plant_two_causes(struct job *job, struct random *random)
{
    int ranks[MAX_RANKS] = {0};
    shuffle(random, ranks, job->ranks);
    const char *first = draw_activity(job, random), *second = first;
    slow_down(job, add_cause(job, SLOWDOWN, first), ranks[0], 0, 1);
    if (chance(random, 0.5)) {
        add_stalls(job, ranks[1], draw_stall_count(job, random), random);
        return true;
    }
    while (strcmp(second, first) == 0)
        second = draw_activity(job, random);
    slow_down(job, add_cause(job, SLOWDOWN, second), ranks[1], 0, 1);
    return true;
}

static bool plant_spread(struct job *job, struct random *random)
{
    return plant_on_one_rank(job, SLOWDOWN, NULL, random);
}

/* A host that holds a whole pipeline stage could not be told from a heavy stage. */
static bool plant_host(struct job *job, struct random *random)
{
    if (job->program == PIPELINE && job->stage_major)
        return false;
    bool slows_everything = job->program != GPU_TRAINING && chance(random, 0.5);
    struct cause *cause = add_cause(job, SLOWDOWN, slows_everything ? NULL : draw_range(job, random));
    int host = host_of(draw_rank(job, random));
    for (int rank = 0; rank < job->ranks; rank++)
        if (host_of(rank) == host)
            slow_down(job, cause, rank, 0, 1);
    return true;
}

static bool plant_slow_gpu(struct job *job, struct random *random)
{
    return plant_on_one_rank(job, SLOWDOWN, draw_kernel(random), random);
}

static bool plant_more_gpu_work(struct job *job, struct random *random)
{
    return plant_on_one_rank(job, MORE_WORK, draw_kernel(random), random);
}

/* Returns a rank that this one sends to, or itself at the end of a pipeline. */
static int draw_receiver(const struct job *job, int rank, struct random *random)
{
    if (job->program == HALO)
        return halo_neighbour(job, rank, integer(random, 0, halo_directions(job) - 1));
    int stage = pipeline_stage(job, rank), next = chance(random, 0.5) ? stage + 1 : stage - 1;
    if (next < 0 || next >= job->stages)
        return rank;
    return rank + pipeline_rank(job, next, 0) - pipeline_rank(job, stage, 0);
}

static bool plant_link(struct job *job, struct random *random)
{
    struct cause *cause = add_cause(job, SLOW_LINK, NULL);
    /* MPI_Waitall does not show which of its messages was late, so only a second slow end names the pair. */
    cause->both_ways = job->non_blocking || chance(random, 0.5);
    for (int attempt = 0; attempt < 100; attempt++) {
        cause->from = draw_rank(job, random);
        cause->to = draw_receiver(job, cause->from, random);
        if (host_of(cause->from) != host_of(cause->to))
            return true;
    }
    return false;
}

/* Among more workers, dynamic dealing hides any slowdown but an absurd one. */
static bool plant_worker(struct job *job, struct random *random)
{
    return job->ranks <= 16 && plant_steady(job, random);
}

static bool plant_master(struct job *job, struct random *random)
{
    (void)random;
    slow_down(job, add_cause(job, SLOWDOWN, "dispatch"), MASTER, 0, 1);
    return true;
}

#define ONLY(program) (1U << (program))
#define ONE_ROLE (ONLY(DATA_PARALLEL) | ONLY(HALO) | ONLY(GPU_TRAINING))
#define CONNECTED (ONE_ROLE | ONLY(PIPELINE))
#define FIXED_WORK (CONNECTED | ONLY(TWO_GROUPS))
#define ANY (FIXED_WORK | ONLY(FARM))

static const struct shape shapes[] = {
    {"none", 40, ANY, 2, NOT_WORTH_FIXING},
    {"small pause", 4, ANY, 2, NOT_WORTH_FIXING, 0.03, plant_pause},
    {"steady", 6, FIXED_WORK, 2, REMOVE, 0.5, plant_steady},
    {"stalls", 6, FIXED_WORK, 2, REMOVE, 0.75, plant_stalls},
    {"ramp", 4, FIXED_WORK, 2, REMOVE, 0.45, plant_ramp},
    {"onset", 4, FIXED_WORK, 2, REMOVE, 0.45, plant_onset},
    {"graded", 4, ONE_ROLE, 4, BALANCE, 0.33, plant_graded},
    {"slow half", 4, ONE_ROLE, 4, BALANCE, 0.33, plant_half},
    {"moving", 4, CONNECTED, 3, REMOVE, 0.7, plant_moving},
    {"two causes", 5, FIXED_WORK, 4, REMOVE, 0.3, plant_two_causes},
    {"spread", 3, FIXED_WORK, 2, REMOVE, 0.5, plant_spread},
    {"slow host", 3, CONNECTED, 3 * RANKS_ON_A_HOST, REMOVE, 0.45, plant_host},
    {"slow GPU", 3, ONLY(GPU_TRAINING), 2, REMOVE, 0.45, plant_slow_gpu},
    {"more GPU work", 3, ONLY(GPU_TRAINING), 2, BALANCE, 0.33, plant_more_gpu_work},
    {"slow link", 3, ONLY(HALO) | ONLY(PIPELINE), RANKS_ON_A_HOST + 1, REMOVE, 0.45, plant_link},
    {"slow worker", 2, ONLY(FARM), 3, REMOVE, 0.35, plant_worker},
    {"slow master", 2, ONLY(FARM), 3, REMOVE, 0.5, plant_master},
};

const struct shape *draw_shape(struct random *random)
{
    const struct shape *shape = shapes;
    for (int left = integer(random, 0, 99); left >= shape->frequency; shape++)
        left -= shape->frequency;
    return shape;
}
