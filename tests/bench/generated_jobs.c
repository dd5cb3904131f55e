/* Writes the trace of a seed's made-up job, and prints the job and the truth about it as a line of JSON.
 * verdicts.py holds the verdict to that truth. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/text.h"
#include "generator/delays.h"
#include "generator/description.h"
#include "generator/simulation.h"
#include "generator/trace.h"

#define MAX_SCALE 1000
#define CLOCK_BOUND (20 * US)

static const char usage[] =
    "usage: generated-jobs [--scale FACTOR] [--permutation SEED] [--exact-clocks] SEED TRACE\n"
    "  --scale         multiplies the planted delays; the truth follows\n"
    "  --permutation   renumbers the ranks in the trace and in the truth\n"
    "  --exact-clocks  aligns the clocks without error, so that rank 0 is no better known than the others\n";

struct options {
    double scale;
    bool renumbers, has_exact_clocks;
    int64_t permutation, seed;
    const char *path;
};

static bool parse_scale(const char *text, double *scale)
{
    char *end;
    *scale = strtod(text, &end);
    return end != text && *end == '\0' && *scale >= 0 && *scale <= MAX_SCALE;
}

static bool parse_options(int argc, char **argv, struct options *options)
{
    static const struct option known[] = {{"scale", required_argument, NULL, 's'},
                                          {"permutation", required_argument, NULL, 'p'},
                                          {"exact-clocks", no_argument, NULL, 'e'},
                                          {0}};
    for (int option; (option = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        if (option == 'p' && tg_parse_number(optarg, INT64_MAX, &options->permutation))
            options->renumbers = true;
        else if (option == 'e')
            options->has_exact_clocks = true;
        else if (option != 's' || !parse_scale(optarg, &options->scale))
            return false;
    }
    if (argc - optind != 2)
        return false;
    options->path = argv[optind + 1];
    return tg_parse_number(argv[optind], INT64_MAX, &options->seed);
}

int main(int argc, char **argv)
{
    struct options options = {.scale = 1};
    if (!parse_options(argc, argv, &options)) {
        fputs(usage, stderr);
        return 2;
    }
    struct job job;
    const struct shape *shape = generate_job(&job, (uint64_t)options.seed);
    for (int i = 0; i < job.cause_count; i++)
        job.causes[i].size *= options.scale;
    job.clock_bound = options.has_exact_clocks ? 0 : CLOCK_BOUND;
    int numbers[MAX_RANKS] = {0};
    for (int rank = 0; rank < job.ranks; rank++)
        numbers[rank] = rank;
    if (options.renumbers)
        shuffle(&(struct random){(uint64_t)options.permutation}, numbers, job.ranks);
    if (!write_trace(&job, numbers, options.path))
        return 1;
    print_description((uint64_t)options.seed, &job, shape, numbers);
    return 0;
}
