/* The table of programs, and the MPI programs whose order of work is fixed. */
#include "programs.h"

#include <math.h>

#include "mpi_calls.h"

#define GRADIENT_TRANSFER MS
#define SCALAR_TRANSFER (50 * US)

enum {
    MAX_STAGES = 8,
    MAX_DIRECTIONS = 4,
};

static void train(struct simulation *simulation, uint32_t communicator, double length)
{
    const struct job *job = simulation->job;
    int64_t unit = llround(length * MS);
    for (int rank = 0; rank < job->ranks; rank++) {
        if (is_member(job, communicator, rank)) {
            compute(simulation, rank, "data_load", 10 * unit, 0);
            compute(simulation, rank, "forward", 28 * unit, 0);
            compute(simulation, rank, "backward", 54 * unit, 0);
        }
    }
    mpi_allreduce(simulation, communicator, GRADIENT_TRANSFER);
    for (int rank = 0; rank < job->ranks; rank++)
        if (is_member(job, communicator, rank))
            compute(simulation, rank, "optimizer", 8 * unit, 0);
}

static void run_data_parallel_step(struct simulation *simulation)
{
    train(simulation, WORLD, 1);
}

static void run_two_groups_step(struct simulation *simulation)
{
    train(simulation, PEERS, 1);
    train(simulation, PEERS + 1, simulation->job->second_length);
}

enum pass {
    FORWARD,
    BACKWARD
};

/* One replica's progress through a step. */
struct pipeline {
    int replica;
    int done[MAX_STAGES][2];                       /* microbatches, by pass */
    int64_t arrivals[MAX_STAGES][2][MICROBATCHES]; /* at a stage; 0 until the message is sent */
};

/* Runs the stage's next pass of the 1F1B schedule. Returns false if it has none, or its input is not sent. */
static bool run_pass(struct simulation *simulation, struct pipeline *pipeline, int stage)
{
    const struct job *job = simulation->job;
    int *done = pipeline->done[stage];
    bool has_room = done[FORWARD] - done[BACKWARD] < job->stages - stage;
    enum pass pass = done[FORWARD] < MICROBATCHES && has_room ? FORWARD : BACKWARD;
    int microbatch = done[pass], rank = pipeline_rank(job, stage, pipeline->replica);
    int source = pass == FORWARD ? stage - 1 : stage + 1, target = 2 * stage - source;
    if (microbatch == MICROBATCHES)
        return false;
    if (source >= 0 && source < job->stages) {
        int64_t arrival = pipeline->arrivals[stage][pass][microbatch];
        if (arrival == 0)
            return false;
        mpi_recv(simulation, rank, pipeline_rank(job, source, pipeline->replica), 0, arrival);
    }
    if (pass == FORWARD)
        compute(simulation, rank, "forward", 3 * MS, microbatch);
    else
        compute(simulation, rank, "backward", 6 * MS, microbatch);
    if (target >= 0 && target < job->stages)
        pipeline->arrivals[target][pass][microbatch] =
            mpi_send(simulation, rank, pipeline_rank(job, target, pipeline->replica), 0);
    done[pass]++;
    return true;
}

static void run_pipeline_step(struct simulation *simulation)
{
    const struct job *job = simulation->job;
    int replicas = job->ranks / job->stages;
    for (int replica = 0; replica < replicas; replica++) {
        struct pipeline pipeline = {replica};
        while (pipeline.done[0][BACKWARD] < MICROBATCHES)
            for (int stage = 0; stage < job->stages; stage++)
                while (run_pass(simulation, &pipeline, stage))
                    continue;
    }
    for (int stage = 0; replicas > 1 && stage < job->stages; stage++)
        mpi_allreduce(simulation, PEERS + (uint32_t)stage, GRADIENT_TRANSFER);
    mpi_allreduce(simulation, WORLD, SCALAR_TRANSFER);
    for (int rank = 0; rank < job->ranks; rank++)
        compute(simulation, rank, "optimizer", 4 * MS, 0);
}

/* One rank's side of a halo exchange. A message's tag is the direction in which it travels. */
struct exchange {
    int64_t arrivals[MAX_DIRECTIONS]; /* by tag */
    struct tg_operation requests[2 * MAX_DIRECTIONS];
};

static int halo_source(const struct job *job, int rank, int tag)
{
    return halo_neighbour(job, rank, tag ^ 1);
}

static void send_halos(struct simulation *simulation, int rank, struct exchange *exchanges)
{
    const struct job *job = simulation->job;
    struct tg_operation *request = exchanges[rank].requests;
    for (int tag = 0; job->non_blocking && tag < halo_directions(job); tag++)
        mpi_irecv(simulation, rank, halo_source(job, rank, tag), tag, request++);
    for (int tag = 0; tag < halo_directions(job); tag++) {
        int to = halo_neighbour(job, rank, tag);
        exchanges[to].arrivals[tag] = job->non_blocking ? mpi_isend(simulation, rank, to, tag, request++)
                                                        : mpi_send(simulation, rank, to, tag);
    }
}

static void receive_halos(struct simulation *simulation, int rank, const struct exchange *exchange)
{
    const struct job *job = simulation->job;
    int64_t last_arrival = 0;
    for (int tag = 0; tag < halo_directions(job); tag++) {
        last_arrival = TG_MAX(last_arrival, exchange->arrivals[tag]);
        if (!job->non_blocking)
            mpi_recv(simulation, rank, halo_source(job, rank, tag), tag, exchange->arrivals[tag]);
    }
    if (job->non_blocking)
        mpi_waitall(simulation, rank, exchange->requests, 2 * halo_directions(job), last_arrival);
}

/* The non-blocking form hides the exchange behind the interior, and the blocking form waits for it first. */
static void run_halo_step(struct simulation *simulation)
{
    const struct job *job = simulation->job;
    struct exchange *exchanges = tg_allocate((size_t)job->ranks, sizeof *exchanges);
    for (int rank = 0; rank < job->ranks; rank++) {
        compute(simulation, rank, "boundary", 15 * MS, 0);
        send_halos(simulation, rank, exchanges);
    }
    for (int rank = 0; rank < job->ranks; rank++) {
        if (!job->non_blocking)
            receive_halos(simulation, rank, &exchanges[rank]);
        compute(simulation, rank, "interior", 60 * MS, 0);
        if (job->non_blocking)
            receive_halos(simulation, rank, &exchanges[rank]);
        compute(simulation, rank, "update", 25 * MS, 0);
    }
    if (job->has_collective)
        mpi_allreduce(simulation, WORLD, SCALAR_TRANSFER);
    free(exchanges);
}

const struct program_row programs[PROGRAM_COUNT] = {
    [DATA_PARALLEL] = {"data-parallel",
                       run_data_parallel_step,
                       4,
                       {"data_load", "forward", "backward", "optimizer"}},
    /* A late stage's optimizer hides in the pipeline's bubble, and delays nobody. */
    [PIPELINE] = {"pipeline", run_pipeline_step, 2, {"forward", "backward"}},
    [HALO] = {"halo exchange", run_halo_step, 3, {"boundary", "interior", "update"}},
    [FARM] = {"farm", run_farm_step, 1, {"task"}},
    /* The other ranges only launch kernels, far ahead of the GPU. */
    [GPU_TRAINING] = {"GPU training", run_gpu_step, 1, {"data_load"}},
    [TWO_GROUPS] = {"two groups", run_two_groups_step, 4, {"data_load", "forward", "backward", "optimizer"}},
};
