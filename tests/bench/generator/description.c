#include "description.h"

#include <inttypes.h>
#include <stdio.h>

#include "programs.h"
#include "truth.h"

static const char *boolean(bool value)
{
    return value ? "true" : "false";
}

static void print_list(const char *key, const int *values, int count)
{
    printf("\"%s\": [", key);
    for (int i = 0; i < count; i++)
        printf("%s%d", i > 0 ? ", " : "", values[i]);
    printf("]");
}

static void print_layout(const struct job *job)
{
    printf("\"layout\": {");
    if (job->program == PIPELINE)
        printf("\"stages\": %d, \"replicas\": %d, \"stage_major\": %s", job->stages, job->ranks / job->stages,
               boolean(job->stage_major));
    else if (job->program == HALO)
        printf("\"torus_columns\": %d, \"non_blocking\": %s, \"collective\": %s", job->columns,
               boolean(job->non_blocking), boolean(job->has_collective));
    else if (job->program == FARM)
        printf("\"tasks_per_worker\": %d, \"collective\": %s", job->tasks_per_worker,
               boolean(job->has_collective));
    else if (job->program == TWO_GROUPS)
        printf("\"first_group\": %d, \"second_length\": %.2f", job->first_group, job->second_length);
    printf("}");
}

struct load {
    int rank;
    double weight;
};

static int heaviest_first(const void *left, const void *right)
{
    const struct load *a = left, *b = right;
    return a->weight != b->weight ? TG_COMPARE(b->weight, a->weight) : TG_COMPARE(a->rank, b->rank);
}

/* The most delayed rank comes first, which lets the scorer tell the ends of a graded load apart. */
static void print_delayed_ranks(const struct job *job, const struct cause *cause, const int *numbers)
{
    struct load loads[MAX_RANKS] = {0};
    for (int rank = 0; rank < job->ranks; rank++) {
        loads[rank].rank = rank;
        for (int step = 0; step < job->steps; step++)
            loads[rank].weight += cause->weights[rank][step];
    }
    tg_sort(loads, (size_t)job->ranks, sizeof *loads, heaviest_first);
    int ranks[MAX_RANKS], count = 0;
    for (; count < job->ranks && loads[count].weight > 0; count++)
        ranks[count] = numbers[loads[count].rank];
    print_list("ranks", ranks, count);
}

static void print_stalled_steps(const struct job *job, const struct cause *cause)
{
    int steps[MAX_STEPS], count = 0;
    for (int step = 0; step < job->steps; step++) {
        int rank = 0;
        while (rank < job->ranks && cause->weights[rank][step] == 0)
            rank++;
        if (rank < job->ranks)
            steps[count++] = step;
    }
    print_list("steps", steps, count);
}

static void print_cause(const struct job *job, int index, const int *numbers)
{
    static const char *const kinds[] = {
        [SLOWDOWN] = "slowdown", [MORE_WORK] = "more work", [STALL] = "stall", [SLOW_LINK] = "link"};
    const struct cause *cause = &job->causes[index];
    printf("{\"kind\": \"%s\", \"size\": %.6g, ", kinds[cause->kind], cause->size);
    if (cause->activity)
        printf("\"cause\": \"%s\", ", cause->activity);
    else
        printf("\"cause\": null, ");
    if (cause->kind == SLOW_LINK) {
        print_list("ranks", (int[]){numbers[cause->from], numbers[cause->to]}, 2);
        printf(", \"both_ways\": %s", boolean(cause->both_ways));
    } else {
        print_delayed_ranks(job, cause, numbers);
    }
    if (cause->kind == STALL) {
        printf(", ");
        print_stalled_steps(job, cause);
    }
    printf(", \"gain_if_last\": %.4f}", gain_if_last(job, index));
}

void print_description(uint64_t seed, const struct job *job, const struct shape *shape, const int *numbers)
{
    static const char *const noises[] = {
        [STUDENT_3] = "student 3", [STUDENT_4] = "student 4", [LOGNORMAL] = "lognormal"};
    static const char *const gains[] = {
        [NOT_WORTH_FIXING] = "null", [REMOVE] = "\"gain_if_removed\"", [BALANCE] = "\"gain_if_balanced\""};
    printf("{\"seed\": %" PRIu64 ", \"program\": \"%s\", \"ranks\": %d, \"steps\": %d, \"marks_steps\": %s, ",
           seed, programs[job->program].name, job->ranks, job->steps, boolean(job->marks_steps));
    print_layout(job);
    printf(
        ", \"noise\": \"%s\", \"noise_scale\": %.4f, \"noise_gain\": %.4f, \"shape\": \"%s\", \"causes\": [",
        noises[job->noise], job->noise_scale, gain_without_noise(job), shape->name);
    for (int i = 0; i < job->cause_count; i++) {
        printf("%s", i > 0 ? ", " : "");
        print_cause(job, i, numbers);
    }
    if (job->since_step == TG_NONE)
        printf("], \"since_step\": null");
    else
        printf("], \"since_step\": %d", job->since_step);
    printf(", \"gain_if_removed\": %.4f, \"gain_if_balanced\": %.4f, \"checked_gain\": %s, ",
           gain_if_removed(job), gain_if_balanced(job), gains[shape->fix]);
    print_list("permutation", numbers, job->ranks);
    puts("}");
}
