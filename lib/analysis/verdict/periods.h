/* Ranks are compared period by period. A period is a step or, in a trace without steps, a round of the
 * program's communication (rounds.h). Period 0 is the time before the first step, and is empty without steps.
 *
 * The periods follow from one pass over the communication, before the trace is cut into sections, so they do
 * not depend on those. */
#ifndef TG_ANALYSIS_VERDICT_PERIODS_H
#define TG_ANALYSIS_VERDICT_PERIODS_H

#include "analysis/graph/graph.h"
#include "analysis/verdict/rounds.h"

struct tg_periods {
    int world_size;
    bool are_steps;
    TG_ARRAY(int64_t) labels; /* by period: the number of its step or round */
    struct tg_map index;      /* from a label to its period plus one */
    int64_t *step_offsets;    /* by rank: how far its step numbers are ahead of the labels */
    struct tg_rounds rounds;
    /* The extent of each period's communication on all ranks, by start. Ranks that drift apart make periods
     * overlap, so each end is the latest so far. */
    TG_ARRAY(struct tg_interval) extents;
};

/* Takes a zeroed struct, which needs tg_periods_free even after a failure. */
bool tg_find_periods(struct tg_periods *periods, const struct tg_trace *trace,
                     const struct tg_selection *selection);
void tg_periods_free(struct tg_periods *periods);

/* The period of this rank's step or, without steps, of this time. A new step gets the next free number. */
uint32_t tg_period_at(struct tg_periods *periods, int rank, int64_t step, int64_t time);

/* The start of the last `count` periods that have ended by this time, or INT64_MIN if fewer precede those. */
int64_t tg_periods_before(const struct tg_periods *periods, int64_t time, size_t count);

/* Gives each of the graph's segments its period. */
void tg_periods_assign(struct tg_periods *periods, struct tg_job_graph *graph);

/* Renumbers the periods in the order of their labels. Returns the new number of each, for the caller to free.
 */
uint32_t *tg_periods_sort(struct tg_periods *periods);

/* The group's first period after period 0, or 0 if it has none. */
uint32_t tg_first_period(const struct tg_periods *periods, const struct tg_job_graph *graph,
                         struct tg_location_group group);

/* A cell is one rank in one period. Tables of cells are by period, then rank. */
static inline size_t tg_cell(const struct tg_periods *periods, size_t period, int rank)
{
    return period * (size_t)periods->world_size + (size_t)rank;
}

static inline size_t tg_cell_count(const struct tg_periods *periods)
{
    return tg_cell(periods, periods->labels.count, 0);
}

static inline uint32_t tg_period_of(const struct tg_periods *periods, size_t cell)
{
    return (uint32_t)(cell / (size_t)periods->world_size);
}

static inline int tg_rank_of(const struct tg_periods *periods, size_t cell)
{
    return (int)(cell % (size_t)periods->world_size);
}

#endif
