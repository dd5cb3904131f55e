/* A master-worker farm. In each step the master deals a list of tasks, each to the worker that is free first,
 * and then tells every worker that the list is done. A rerun deals them anew. */
#include <math.h>

#include "mpi_calls.h"
#include "programs.h"

#define TASK_TIME (8 * MS)
#define DISPATCH_TIME (20 * US)

enum tag {
    TASK,
    RESULT,
    DONE
};

struct farm {
    int dealt;
    int64_t results[MAX_RANKS]; /* when each worker's result reaches the master; 0 if none is due */
    int tasks_run[MAX_RANKS];
};

/* A task's size is its own, within 20% of the mean, whoever runs it. */
static void deal(struct simulation *simulation, struct farm *farm, int worker)
{
    uint64_t list = tg_hash_mix(simulation->job->seed + 1, (uint64_t)simulation->step);
    int64_t length = llround(TASK_TIME * (0.8 + 0.4 * draw(list, (uint64_t)farm->dealt)));
    compute(simulation, MASTER, "dispatch", DISPATCH_TIME, farm->dealt++);
    mpi_recv(simulation, worker, MASTER, TASK, mpi_send(simulation, MASTER, worker, TASK));
    compute(simulation, worker, "task", length, farm->tasks_run[worker]++);
    farm->results[worker] = mpi_send(simulation, worker, MASTER, RESULT);
}

/* Returns the worker whose result arrives first, or TG_NONE if all are idle. */
static int first_to_finish(const struct farm *farm, int ranks)
{
    int first = TG_NONE;
    for (int rank = 0; rank < ranks; rank++)
        if (farm->results[rank] > 0 && (first == TG_NONE || farm->results[rank] < farm->results[first]))
            first = rank;
    return first;
}

void run_farm_step(struct simulation *simulation)
{
    const struct job *job = simulation->job;
    struct farm farm = {0};
    for (int worker = MASTER + 1; worker < job->ranks; worker++)
        deal(simulation, &farm, worker);
    for (int worker; (worker = first_to_finish(&farm, job->ranks)) != TG_NONE;) {
        mpi_recv(simulation, MASTER, worker, RESULT, farm.results[worker]);
        farm.results[worker] = 0;
        if (farm.dealt < job->tasks_per_worker * (job->ranks - 1))
            deal(simulation, &farm, worker);
        else
            mpi_recv(simulation, worker, MASTER, DONE, mpi_send(simulation, MASTER, worker, DONE));
    }
    if (job->has_collective)
        mpi_allreduce(simulation, WORLD, 50 * US);
}
