#include "simulation.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "core/clock.h"
#include "store/writer.h"

#define MS TG_MILLISECOND
#define LATENCY (40 * TG_MICROSECOND)
#define CLOCK_ERROR (20 * TG_MICROSECOND)

enum {
    MICROBATCHES = 8,
    RANKS_ON_A_HOST = 8
};

struct action {
    const char *name;
    int step;
    int64_t length;           /* of a range; 0 for a call */
    struct tg_operation call; /* its communicator is 0 for the world, or a stage plus one */
    int64_t start, end;
};

struct rank {
    TG_ARRAY(struct action) actions;
    size_t done;
    int64_t now;
};

struct simulation {
    const struct job *job;
    struct rank *ranks;
    struct tg_map counts;   /* by channel */
    struct tg_map arrivals; /* by channel and number: how many have come, above the latest time */
};

double draw(uint64_t seed, uint64_t number)
{
    return (double)(tg_hash_mix(seed, number) >> 11) / 0x1p53;
}

static int replicas(const struct job *job)
{
    return job->ranks / job->stages;
}

/* Each range has normal noise, each rank a speed of its own within 1%, and one range in 200 a hiccup of up to
 * 2 ms. */
static void work(struct simulation *simulation, int rank, int step, const char *name, int64_t length,
                 int parts)
{
    const struct job *job = simulation->job;
    uint64_t seed =
        tg_hash_mix(tg_hash_mix(job->seed, (uint64_t)rank), simulation->ranks[rank].actions.count);
    double normal = sqrt(-2 * log(1 - draw(seed, 1))) * cos(2 * M_PI * draw(seed, 2)),
           speed = 0.99 + 0.02 * draw(job->seed, 1000 + (uint64_t)rank);
    double time = (double)length * speed * fmax(1 + job->noise * normal, 0.1) +
                  (draw(seed, 3) < 0.005 ? 2 * MS * draw(seed, 4) : 0);
    bool slow = rank == job->slow_rank && job->slow_range && strcmp(name, job->slow_range) == 0 &&
                (job->slow_step < 0 || job->slow_step == step);
    TG_APPEND(simulation->ranks[rank].actions,
              (struct action){name, step, llround(time) + (slow ? job->delay / parts : 0)});
}

static uint64_t channel_of(int rank, const struct tg_operation *call)
{
    if (call->kind == TG_ALL_REDUCE)
        return call->communicator;
    return call->kind == TG_SEND ? tg_hash_mix((uint64_t)rank + 1, (uint64_t)call->peer)
                                 : tg_hash_mix((uint64_t)call->peer + 1, (uint64_t)rank);
}

static void call(struct simulation *simulation, int rank, int step, enum tg_operation_kind kind,
                 int peer_or_communicator)
{
    bool reduces = kind == TG_ALL_REDUCE;
    struct tg_operation operation = {.bytes = 1024,
                                     .communicator = reduces ? (uint32_t)peer_or_communicator : 0,
                                     .peer = reduces ? TG_NONE : peer_or_communicator,
                                     .request = (int64_t)simulation->ranks[rank].actions.count,
                                     .tag = reduces ? TG_NONE : 0,
                                     .kind = kind,
                                     .phase = TG_BLOCKING};
    operation.sequence = (int64_t)(*tg_map_add(&simulation->counts,
                                               tg_hash_mix(channel_of(rank, &operation), (uint64_t)rank)))++;
    TG_APPEND(simulation->ranks[rank].actions, (struct action){reduces           ? "MPI_Allreduce"
                                                               : kind == TG_SEND ? "MPI_Send"
                                                                                 : "MPI_Recv",
                                                               step, 0, operation});
}

static void plan_data_parallel(struct simulation *simulation, int rank, int step)
{
    work(simulation, rank, step, "data_load", 10 * MS, 1);
    work(simulation, rank, step, "forward", 28 * MS, 1);
    work(simulation, rank, step, "backward", 54 * MS, 1);
    call(simulation, rank, step, TG_ALL_REDUCE, 0);
    work(simulation, rank, step, "optimizer", 8 * MS, 1);
}

static void plan_pass(struct simulation *simulation, int rank, int step, bool forward)
{
    int toward = replicas(simulation->job) * (forward ? 1 : -1), size = simulation->job->ranks;
    if (rank - toward >= 0 && rank - toward < size)
        call(simulation, rank, step, TG_RECEIVE, rank - toward);
    work(simulation, rank, step, forward ? "forward" : "backward", forward ? 3 * MS : 6 * MS, MICROBATCHES);
    if (rank + toward >= 0 && rank + toward < size)
        call(simulation, rank, step, TG_SEND, rank + toward);
}

/* One forward pass and one backward in turn, once the pipeline is full. */
static void plan_pipeline(struct simulation *simulation, int rank, int step)
{
    int stage = rank / replicas(simulation->job),
        ahead = TG_MIN(simulation->job->stages - 1 - stage, MICROBATCHES);
    for (int i = 0; i < MICROBATCHES + ahead; i++) {
        if (i < MICROBATCHES)
            plan_pass(simulation, rank, step, true);
        if (i >= ahead)
            plan_pass(simulation, rank, step, false);
    }
    if (replicas(simulation->job) > 1)
        call(simulation, rank, step, TG_ALL_REDUCE, stage + 1);
    call(simulation, rank, step, TG_ALL_REDUCE, 0);
    work(simulation, rank, step, "optimizer", 4 * MS, 1);
}

/* A ring, or a torus if the ranks make a square. Half of these jobs have no collective at all. */
static void plan_halo(struct simulation *simulation, int rank, int step)
{
    int size = simulation->job->ranks, side = (int)lround(sqrt(size)),
        count = side * side == size && side > 2 ? 4 : 2;
    int neighbours[] = {(rank + 1) % size, (rank + size - 1) % size, (rank + side) % size,
                        (rank + size - side) % size};
    work(simulation, rank, step, "boundary", 15 * MS, 1);
    for (int i = 0; i < count; i++)
        call(simulation, rank, step, TG_SEND, neighbours[i]);
    work(simulation, rank, step, "interior", 60 * MS, 1);
    for (int i = 0; i < count; i++)
        call(simulation, rank, step, TG_RECEIVE, neighbours[i]);
    work(simulation, rank, step, "update", 25 * MS, 1);
    if (draw(simulation->job->seed, 7) < 0.5)
        call(simulation, rank, step, TG_ALL_REDUCE, 0);
}

/* False while the action has to wait. */
static bool perform(struct simulation *simulation, int rank, struct action *action)
{
    enum {
        TIME_BITS = 48
    };
    int64_t now = simulation->ranks[rank].now;
    bool arrives = action->start == 0 && action->call.kind != TG_RECEIVE;
    action->start = now;
    action->end = now + action->length;
    if (action->length > 0)
        return true;
    uint64_t *state = tg_map_add(
        &simulation->arrivals, tg_hash_mix(channel_of(rank, &action->call), (uint64_t)action->call.sequence));
    int64_t come = (int64_t)(*state >> TIME_BITS) + arrives,
            latest = TG_MAX((int64_t)(*state << (64 - TIME_BITS) >> (64 - TIME_BITS)), arrives ? now : 0);
    *state = (uint64_t)come << TIME_BITS | (uint64_t)latest;
    action->end = TG_MAX(now, latest) + LATENCY;
    return come == (action->call.kind != TG_ALL_REDUCE ? 1
                    : action->call.communicator        ? replicas(simulation->job)
                                                       : simulation->job->ranks);
}

static void add_event(struct tg_batch *batch, const struct job *job, const struct action *action,
                      int64_t offset)
{
    bool is_call = action->call.phase != 0;
    if (is_call) {
        struct tg_operation operation = action->call;
        struct tg_member_run members = {
            operation.communicator ? ((int)operation.communicator - 1) * replicas(job) : 0, 1,
            operation.communicator ? replicas(job) : job->ranks};
        int64_t known = tg_batch_find_communicator(batch, operation.communicator);
        operation.communicator = known != TG_NONE ? (uint32_t)known
                                                  : tg_batch_add_communicator(batch, operation.communicator,
                                                                              TG_LIBRARY_MPI, &members, 1);
        TG_APPEND(batch->operations, operation);
    }
    tg_batch_add_event(
        batch,
        (struct tg_event){action->start + offset, action->end - action->start,
                          job->marks_steps ? action->step : TG_NONE,
                          .name = tg_names_add(&batch->strings, action->name),
                          .track = tg_batch_add_track(
                              batch, (struct tg_track){1, 1, TG_NONE, tg_names_add(&batch->strings, "")}),
                          .operation_count = is_call, .kind = is_call ? TG_MPI_CALL : TG_RANGE});
}

/* Each clock is up to 50 ms off, and that is measured to within its bound, not exactly. */
static bool write_rank(struct tg_writer *writer, const struct job *job, int rank, const struct rank *state)
{
    int64_t offset = rank ? llround(100 * MS * (draw(job->seed, 3000 + (uint64_t)rank) - 0.5)) : 0;
    struct tg_rank_note note = {rank, 1, (uint64_t)rank};
    snprintf(note.host, sizeof note.host, "node%03d", rank / RANKS_ON_A_HOST);
    struct tg_notes notes = {0};
    tg_notes_add(&notes, TG_RANKS, &note);
    if (rank > 0)
        tg_notes_add(&notes, TG_CLOCKS,
                     &(struct tg_clock_note){
                         rank, 0, 0,
                         offset + llround(CLOCK_ERROR * (2 * draw(job->seed, 5000 + (uint64_t)rank) - 1)),
                         CLOCK_ERROR});
    struct tg_batch batch = {0};
    for (size_t i = 0; i < state->actions.count; i++)
        add_event(&batch, job, &state->actions.items[i], offset);
    struct tg_bytes packet = {0};
    tg_packet_encode(&packet, 1, (struct tg_batch_row){.rank = rank, .final = 1}, &batch, &notes);
    bool written = tg_writer_append(writer, &packet);
    free(packet.items);
    tg_batch_free(&batch);
    tg_notes_free(&notes);
    return written;
}

int64_t simulate(const struct job *job, const char *path)
{
    static void (*const plans[])(struct simulation *, int, int) = {plan_data_parallel, plan_pipeline,
                                                                   plan_halo};
    struct simulation simulation = {job, tg_allocate((size_t)job->ranks, sizeof *simulation.ranks)};
    for (int rank = 0; rank < job->ranks; rank++) {
        simulation.ranks[rank].now = TG_SECOND;
        for (int step = 0; step < job->steps; step++)
            plans[job->shape](&simulation, rank, step);
    }
    int64_t end = 0;
    /* A round in which ranks only arrive moves nobody, so it takes two idle rounds to end. */
    for (int idle = 0; idle < 2; idle++) {
        for (struct rank *rank = simulation.ranks; rank < simulation.ranks + job->ranks; rank++) {
            for (; rank->done < rank->actions.count &&
                   perform(&simulation, (int)(rank - simulation.ranks), &rank->actions.items[rank->done]);
                 idle = 0)
                rank->now = rank->actions.items[rank->done++].end;
            end = TG_MAX(end, rank->now);
        }
    }
    struct tg_trace_header header = {
        .world_size = job->ranks, .job = 1, .continuous = 1, .command = "generated", .settings = ""};
    struct tg_writer *writer = path ? tg_writer_create(path, &header, true) : NULL;
    for (int rank = 0; rank < job->ranks; rank++) {
        if (simulation.ranks[rank].done < simulation.ranks[rank].actions.count ||
            (path && (!writer || !write_rank(writer, job, rank, &simulation.ranks[rank]))))
            abort();
        free(simulation.ranks[rank].actions.items);
    }
    if (writer && !tg_writer_close(writer))
        abort();
    free(simulation.ranks);
    tg_map_free(&simulation.counts);
    tg_map_free(&simulation.arrivals);
    return end - TG_SECOND;
}
