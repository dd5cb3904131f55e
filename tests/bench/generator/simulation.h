/* Runs a job. Each rank has a clock of true time, which the calls here advance. A program drives all ranks
 * through one step, in an order in which every message is sent before it is received. */
#ifndef TG_BENCH_SIMULATION_H
#define TG_BENCH_SIMULATION_H

#include "core/array.h"
#include "core/clock.h"
#include "core/model.h"
#include "job.h"

#define US TG_MICROSECOND
#define MS TG_MILLISECOND
#define JOB_START TG_SECOND

/* An operation's communicator is one of these, or PEERS plus a role for the ranks of that role. */
enum {
    WORLD,
    NCCL_WORLD,
    PEERS
};

enum track {
    HOST_THREAD,
    COMPUTE_STREAM,
    NCCL_STREAM
};

struct event {
    const char *name;
    enum tg_event_kind kind;
    int64_t start, end;
    enum track track;
    int step, flags;
    int blocks; /* of a kernel's grid */
    int64_t correlation;
    size_t first_operation, operation_count;
};

/* What one rank did, in the order of its steps. */
struct timeline {
    TG_ARRAY(struct event) events;
    TG_ARRAY(struct tg_operation) operations;
    size_t operations_owned; /* by the events so far */
    struct tg_map sequences; /* by channel */
    int64_t requests;
};

struct simulation {
    const struct job *job;
    struct timeline *timelines; /* NULL in a rerun, which records nothing */
    bool noisy;
    int step;
    int64_t now[MAX_RANKS];
    int places[MAX_RANKS]; /* the activities of this step so far */
    int64_t correlations[MAX_RANKS];
};

/* Returns the job's length. Fills a timeline for each rank, unless `timelines` is NULL. */
int64_t simulate(const struct job *job, struct timeline *timelines);
int64_t simulate_without_noise(const struct job *job);
void timeline_free(struct timeline *timeline);

/* The rest is for the programs. */

/* The event owns the operations that were added since the rank's last event. */
void record(struct simulation *simulation, int rank, struct event event);

/* Records an event of the host thread from now until `end`, and moves the rank's clock past it. */
void record_until(struct simulation *simulation, int rank, struct event event, int64_t end);

/* Numbers a new operation, and adds it to the rank's next event. */
struct tg_operation post(struct simulation *simulation, int rank, struct tg_operation operation);
void complete(struct simulation *simulation, int rank, struct tg_operation posted);

/* Returns the length with noise, for an activity that no delay is planted in. */
int64_t jitter(struct simulation *simulation, int rank, int64_t length);

/* Returns the length within 10%. Calls take only microseconds, and are too many to afford the full noise. */
int64_t overhead(struct simulation *simulation, int rank, int64_t length);

/* Runs a range on the host. `occurrence` counts the ranges of this name within the step. */
void compute(struct simulation *simulation, int rank, const char *name, int64_t length, int occurrence);

/* Returns how long a kernel takes, and scales `blocks` if the rank has more work. */
int64_t kernel_time(struct simulation *simulation, int rank, const char *name, int64_t length, int *blocks);

/* Returns when a message that is sent now will arrive. */
int64_t arrival_time(struct simulation *simulation, int from, int to);

#endif
