/* Ranks are compared period by period. A period is a step or, in a trace without steps, a round of the
 * program's communication. Period 0 is the time before the first. */
#ifndef TG_ANALYSIS_VERDICT_PERIODS_H
#define TG_ANALYSIS_VERDICT_PERIODS_H

#include "analysis/graph/graph.h"

struct tg_periods {
    int world_size;
    bool are_steps;
    size_t count;
    int64_t *steps;   /* by period, if they are steps */
    int64_t *lengths; /* tables are by period, then rank; 0 here means that it was not recorded */
    int64_t typical_length;
    double rounds_in_each; /* 0 if they are steps, or if the communication does not repeat itself */
};

/* Gives each of the graph's stretches its period. */
void tg_periods_build(struct tg_periods *periods, struct tg_job_graph *graph);
void tg_periods_free(struct tg_periods *periods);

static inline size_t tg_cell(const struct tg_periods *periods, size_t period, int rank)
{
    return period * (size_t)periods->world_size + (size_t)rank;
}

static inline size_t tg_cell_count(const struct tg_periods *periods)
{
    return tg_cell(periods, periods->count, 0);
}

/* Each is over the ranks that recorded it. Period 0 is left out of the first and the last. */
int64_t tg_typical_length(const struct tg_periods *periods);
double tg_mean_length(const struct tg_periods *periods, size_t period);
uint32_t tg_longest_period(const struct tg_periods *periods);

/* The cast's first period after period 0, or 0 if it has none. */
uint32_t tg_first_period(const struct tg_job_graph *graph, struct tg_cast cast);

#endif
