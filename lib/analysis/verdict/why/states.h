/* Divides one side's compared time into running, runnable and blocked time.
 *
 * Thread times are exact, but one of them may span both work and a wait. It then gives only bounds for the
 * work's part. Samples have instants, and so say where within those bounds the truth lies. */
#ifndef TG_ANALYSIS_VERDICT_WHY_STATES_H
#define TG_ANALYSIS_VERDICT_WHY_STATES_H

#include "analysis/sampled_threads.h"
#include "analysis/verdict/why/compared_time.h"

/* The time in one state. `even` assumes that it is spread evenly over each interval. */
struct tg_state_bounds {
    double least, even, most;
};

/* The weighted sums over some threads of one side. */
struct tg_state_sums {
    double compared, covered; /* Thread times cover the latter. */
    struct tg_state_bounds running, runnable, blocked;
    double sampled[TG_SAMPLE_STATE_COUNT];
    double squares; /* This sums the squares of the running samples' weights. */
};

struct tg_cut_time {
    int rank;
    uint64_t thread;
    struct tg_thread_time time;
    struct tg_overlap overlap;
    struct tg_state_sums *sums; /* It has one for each side. */
};

/* Thread times that reach beyond a section wait here for their other parts, since each part alone would give
 * looser bounds than the whole. */
struct tg_cut_times {
    struct tg_interval section;
    TG_ARRAY(struct tg_cut_time) parts;
};

void tg_add_thread_times(struct tg_state_sums sums[TG_SIDE_COUNT], struct tg_cut_times *cut, int rank,
                         const struct tg_compared_track *track, const struct tg_thread_samples *thread);

/* Adds the cut times that start at `since` or later. Every section from there on must have been seen. */
void tg_add_cut_times(struct tg_cut_times *cut, int64_t since);

static inline void tg_add_sample(struct tg_state_sums *sums, enum tg_sample_state state, double weight)
{
    sums->sampled[state] += weight;
    sums->squares += state == TG_RUNNING ? weight * weight : 0;
}

struct tg_state_times {
    double running, runnable, blocked, in_io; /* `blocked` leaves out what is `in_io`. */
    double error;                             /* Sampling may have moved this much between them. */
};

struct tg_state_times tg_estimate_states(const struct tg_state_sums *sums);

/* Returns how much blocked time each sampled nanosecond of it stands for. Looks miss many sleeps that are
 * shorter than it takes to wake the sampler, but the scheduler counts them. */
double tg_blocked_per_sampled(const struct tg_state_sums *sums, struct tg_state_times times);

#endif
