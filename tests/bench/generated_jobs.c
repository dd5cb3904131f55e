/* Judges generated jobs, and prints a line of JSON for each. verdicts.py makes the table.
 *
 *     generated-jobs FIRST_SEED COUNT TRACE [RANKS]
 *
 * The last job's trace stays. Seeds take the shapes in turn; of five jobs of a shape, two are healthy. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "analysis/verdict/stragglers.h"
#include "simulation.h"

static int pick(uint64_t seed, uint64_t number, int count)
{
    return (int)(draw(seed, number) * count);
}

static struct job make_job(uint64_t seed, int ranks)
{
    static const int sizes[] = {4, 4, 8, 8, 12, 16, 16, 32, 64, 128, 256};
    static const char *const ranges[SHAPE_COUNT][4] = {
        {"data_load", "forward", "backward", "optimizer"},
        /* A late stage's optimizer hides in the pipeline's bubble, and delays nobody. */
        {"forward", "backward", "forward", "backward"},
        {"boundary", "interior", "update", "interior"},
    };
    struct job job = {seed,
                      seed % SHAPE_COUNT,
                      ranks ? ranks : sizes[pick(seed, 1, TG_COUNT(sizes))],
                      8 + pick(seed, 2, 13),
                      1,
                      pick(seed, 3, 4) > 0,
                      0.005 + 0.045 * draw(seed, 4)};
    if (job.shape == PIPELINE)
        job.stages = job.ranks % 8 == 0 ? 2 << pick(seed, 5, 3) : 2 << pick(seed, 5, 2);
    job.slow_rank = TG_NONE;
    if (seed / SHAPE_COUNT % 5 < 2)
        return job;
    double step = (double)simulate(&job, NULL) / job.steps;
    job.slow_rank = pick(seed, 8, job.ranks);
    job.slow_range = ranges[job.shape][pick(seed, 9, 4)];
    job.slow_step = pick(seed, 10, 6) == 0 ? pick(seed, 11, job.steps) : TG_NONE;
    /* Half of the lasting delays are the smallest that must be found. */
    job.delay =
        llround(step * (job.slow_step >= 0 ? 1 + 2 * draw(seed, 12) : 0.1 + fmax(draw(seed, 12) - 0.5, 0)));
    return job;
}

/* The simple rule: the rank that is most often the last into a collective, or later than its partner in a
 * message. */
static int most_often_last(const struct tg_stragglers *result, int ranks)
{
    int64_t *counts = tg_allocate((size_t)ranks, sizeof *counts);
    int most = 0;
    for (size_t i = 0; i < result->matching.matches.count; i++)
        counts[result->matching.sides.items[result->graph.last_to_arrive[i]].rank] +=
            result->matching.matches.items[i].count - 1;
    for (int rank = 1; rank < ranks; rank++)
        most = counts[rank] > counts[most] ? rank : most;
    free(counts);
    return most;
}

static void judge(const struct job *job, const char *path)
{
    static const char *const shapes[] = {"data-parallel", "pipeline", "halo exchange"};
    struct job cured = *job;
    cured.slow_rank = TG_NONE;
    unlink(path);
    double gain = 1 - (double)simulate(&cured, NULL) / (double)simulate(job, path);
    struct tg_trace *trace = tg_trace_open(path);
    struct tg_stragglers result = {0};
    if (!trace || !tg_find_stragglers(&result, trace, &(struct tg_selection){0}, 0))
        abort();
    int64_t caused = 0;
    for (size_t i = 0; i < result.ranks.count; i++)
        caused += result.ranks.items[i].caused;
    printf(
        "{\"seed\": %" PRIu64
        ", \"shape\": \"%s\", \"ranks\": %d, \"steps\": %d, \"stages\": %d, \"marks_steps\": %d, \"noise\": "
        "%.3f, \"planted\": [%d, \"%s\", %d], \"true_gain\": %.4f, \"last\": %d, \"lost_ns\": %" PRId64
        ", \"verdict\": %d, \"found\": [",
        job->seed, shapes[job->shape], job->ranks, job->steps, job->stages, job->marks_steps, job->noise,
        job->slow_rank, job->slow_range ? job->slow_range : "", job->slow_step < 0, gain,
        most_often_last(&result, job->ranks), result.total_wait - result.unexplained_wait - caused,
        result.verdict);
    for (const struct tg_finding *found = result.findings.items;
         found && found < result.findings.items + result.findings.count; found++)
        printf("%s[%d, \"%s\", %d, %.4f]", found == result.findings.items ? "" : ", ",
               found->ranks.count == 1 ? found->ranks.items[0] : TG_NONE, found->cause, found->persistent,
               found->gain);
    puts("]}");
    tg_stragglers_free(&result);
    tg_trace_close(trace);
}

int main(int argc, char **argv)
{
    if (argc < 4)
        return 2;
    uint64_t first = strtoull(argv[1], NULL, 10), count = strtoull(argv[2], NULL, 10);
    for (uint64_t seed = first; seed < first + count; seed++) {
        struct job job = make_job(seed, argc > 4 ? (int)strtol(argv[4], NULL, 10) : 0);
        judge(&job, argv[3]);
    }
    return 0;
}
