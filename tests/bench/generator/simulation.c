#include "simulation.h"

#include <math.h>
#include <string.h>

#include "noise.h"
#include "programs.h"

#define LOCAL_LATENCY (15 * US)
#define NETWORK_LATENCY (40 * US)
/* Real events never touch: some code runs between them. */
#define GAP US

void record(struct simulation *simulation, int rank, struct event event)
{
    if (!simulation->timelines)
        return;
    struct timeline *timeline = &simulation->timelines[rank];
    event.step = simulation->step;
    event.first_operation = timeline->operations_owned;
    event.operation_count = timeline->operations.count - timeline->operations_owned;
    timeline->operations_owned = timeline->operations.count;
    TG_APPEND(timeline->events, event);
}

void record_until(struct simulation *simulation, int rank, struct event event, int64_t end)
{
    event.start = simulation->now[rank];
    event.end = end;
    record(simulation, rank, event);
    simulation->now[rank] = end + GAP;
}

struct tg_operation post(struct simulation *simulation, int rank, struct tg_operation operation)
{
    if (!simulation->timelines)
        return operation;
    struct timeline *timeline = &simulation->timelines[rank];
    uint64_t channel = tg_hash_mix(tg_hash_mix(operation.communicator, operation.kind),
                                   tg_hash_mix((uint64_t)operation.peer, (uint64_t)operation.tag));
    operation.sequence = (int64_t)(*tg_map_add(&timeline->sequences, channel))++;
    operation.request = ++timeline->requests;
    TG_APPEND(timeline->operations, operation);
    return operation;
}

void complete(struct simulation *simulation, int rank, struct tg_operation posted)
{
    posted.phase = TG_COMPLETES;
    if (simulation->timelines)
        TG_APPEND(simulation->timelines[rank].operations, posted);
}

static uint64_t next_key(struct simulation *simulation, int rank)
{
    return noise_key(simulation->job, rank, simulation->step, simulation->places[rank]++);
}

int64_t jitter(struct simulation *simulation, int rank, int64_t length)
{
    if (!simulation->noisy)
        return length;
    return llround((double)length * noise_factor(simulation->job, next_key(simulation, rank)));
}

int64_t overhead(struct simulation *simulation, int rank, int64_t length)
{
    if (!simulation->noisy)
        return length;
    return (int64_t)((double)length * (0.9 + 0.2 * draw(next_key(simulation, rank), 0)));
}

/* What the planted causes do to one activity. */
struct effect {
    double time_factor, grid_factor, stall;
};

static struct effect effect_on(const struct simulation *simulation, int rank, const char *name,
                               bool is_kernel, int occurrence)
{
    const struct job *job = simulation->job;
    struct effect effect = {1, 1, 0};
    for (const struct cause *cause = job->causes; cause < job->causes + job->cause_count; cause++) {
        double extra = cause->size * cause->weights[rank][simulation->step];
        if (extra == 0 || cause->kind == SLOW_LINK)
            continue;
        if (cause->activity ? strcmp(cause->activity, name) != 0 : job->program == GPU_TRAINING && !is_kernel)
            continue;
        if (cause->kind != STALL)
            effect.time_factor += extra;
        else if (occurrence == cause->occurrence)
            effect.stall += extra;
        if (cause->kind == MORE_WORK)
            effect.grid_factor += extra;
    }
    return effect;
}

void compute(struct simulation *simulation, int rank, const char *name, int64_t length, int occurrence)
{
    struct effect effect = effect_on(simulation, rank, name, false, occurrence);
    double time = (double)length * effect.time_factor;
    if (simulation->noisy) {
        uint64_t key = next_key(simulation, rank);
        time *= rank_speed(simulation->job, rank) * noise_factor(simulation->job, key);
        time += os_hiccup(key, (double)length);
    }
    record_until(simulation, rank, (struct event){name, TG_RANGE},
                 simulation->now[rank] + llround(time + effect.stall));
}

int64_t kernel_time(struct simulation *simulation, int rank, const char *name, int64_t length, int *blocks)
{
    struct effect effect = effect_on(simulation, rank, name, true, TG_NONE);
    double speed = simulation->noisy ? rank_speed(simulation->job, rank) : 1;
    *blocks = (int)lround(*blocks * effect.grid_factor);
    return jitter(simulation, rank, llround((double)length * effect.time_factor * speed));
}

int64_t arrival_time(struct simulation *simulation, int from, int to)
{
    const struct job *job = simulation->job;
    int64_t latency = host_of(from) == host_of(to) ? LOCAL_LATENCY : NETWORK_LATENCY;
    double extra = 0;
    for (const struct cause *cause = job->causes; cause < job->causes + job->cause_count; cause++) {
        bool forward = from == cause->from && to == cause->to;
        bool back = cause->both_ways && from == cause->to && to == cause->from;
        if (cause->kind == SLOW_LINK && (forward || back))
            extra += cause->size;
    }
    /* The delay's noise takes no place of its own, or a rerun without the delay would have other noise. */
    if (extra > 0 && simulation->noisy)
        extra *= noise_factor(job, noise_key(job, from, simulation->step, simulation->places[from]));
    return simulation->now[from] + overhead(simulation, from, latency) + llround(extra);
}

/* Groups that never talk are jobs of their own, so a gain is a share of the time of those with a delay. */
static bool is_timed(const struct job *job, int rank)
{
    if (job->program != TWO_GROUPS || job->cause_count == 0)
        return true;
    for (int cause = 0; cause < job->cause_count; cause++)
        for (int peer = 0; peer < job->ranks; peer++)
            for (int step = 0; role_of(job, peer) == role_of(job, rank) && step < job->steps; step++)
                if (job->causes[cause].weights[peer][step] > 0)
                    return true;
    return false;
}

static int64_t run(struct simulation *simulation)
{
    const struct job *job = simulation->job;
    int64_t begins[MAX_RANKS], end = 0;
    for (int rank = 0; rank < job->ranks; rank++)
        simulation->now[rank] = JOB_START;
    for (; simulation->step < job->steps; simulation->step++) {
        memcpy(begins, simulation->now, sizeof begins);
        memset(simulation->places, 0, sizeof simulation->places);
        programs[job->program].run_step(simulation);
        for (int rank = 0; job->marks_steps && rank < job->ranks; rank++)
            record(simulation, rank, (struct event){"step", TG_RANGE, begins[rank], simulation->now[rank]});
    }
    for (int rank = 0; rank < job->ranks; rank++)
        if (is_timed(job, rank))
            end = TG_MAX(end, simulation->now[rank]);
    return end - JOB_START;
}

int64_t simulate(const struct job *job, struct timeline *timelines)
{
    return run(&(struct simulation){job, timelines, .noisy = true});
}

int64_t simulate_without_noise(const struct job *job)
{
    return run(&(struct simulation){job});
}

void timeline_free(struct timeline *timeline)
{
    free(timeline->events.items);
    free(timeline->operations.items);
    tg_map_free(&timeline->sequences);
}
