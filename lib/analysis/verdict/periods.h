/* Divides the run into the periods in which ranks are compared. A period is a step or, in a trace without
 * steps, a stretch between two points at which the ranks meet (stretches.h). Period 0 is the time before the
 * first step, and is empty in a trace without steps.
 *
 * A cell is one rank in one period. Arrays of cells are ordered by period, then by rank:
 *
 *     [ period 0: rank 0, rank 1, ... ][ period 1: rank 0, rank 1, ... ] ...
 *
 * The periods are found in one pass over the communication, before the trace is divided into sections, so
 * they do not depend on the sections. The activity table (table.h) owns them. */
#ifndef TG_ANALYSIS_VERDICT_PERIODS_H
#define TG_ANALYSIS_VERDICT_PERIODS_H

#include "analysis/graph/graph.h"
#include "analysis/verdict/stretches.h"

struct tg_periods {
    int world_size;
    bool are_steps;
    TG_ARRAY(int64_t) numbers; /* by period: the number of its step or stretch */
    struct tg_map index;       /* from a number to its period plus one */
    int64_t *step_offsets;     /* by rank: how far its step numbers are ahead of `numbers` */
    /* by period: how many step summaries of a rank it holds, from its number on; empty for events */
    TG_ARRAY(int64_t) repeats;
    struct tg_stretches stretches;
    struct tg_controller
        controller; /* its barriers count as communication here; it is sought only with steps */
    /* When each period's communication begins and ends over all ranks, sorted by start. Periods overlap where
     * ranks drift apart, so each end is raised to the latest so far, which keeps the ends sorted too. */
    TG_ARRAY(struct tg_interval) extents;
};

/* Takes a zeroed struct, which needs tg_periods_free even after a failure. */
bool tg_find_periods(struct tg_periods *periods, const struct tg_trace *trace,
                     const struct tg_selection *selection);
void tg_periods_free(struct tg_periods *periods);

/* These are for a caller that knows the periods itself. A number that is new gets the next free period. */
void tg_periods_begin(struct tg_periods *periods, int world_size, bool are_steps);
uint32_t tg_period_of_number(struct tg_periods *periods, int64_t number);

/* Returns the period of this rank's step or, without steps, of this time. A step that has not been seen
 * before gets the next free period. */
uint32_t tg_period_at(struct tg_periods *periods, int rank, int64_t step, int64_t time);

/* Returns the same without adding a period, or 0 for a step that has none. */
uint32_t tg_known_period_at(const struct tg_periods *periods, int rank, int64_t step, int64_t time);

/* Of the periods that have ended by this time, returns the start of the `count`th from the last. Returns
 * INT64_MIN if no more than `count` have ended. */
int64_t tg_periods_before(const struct tg_periods *periods, int64_t time, size_t count);

/* Gives each of the graph's segments its period. */
void tg_periods_assign(struct tg_periods *periods, struct tg_job_graph *graph);

/* Sorts the periods in the order of their numbers. Returns the new indices, indexed by the old; the caller
 * frees them. */
uint32_t *tg_periods_sort(struct tg_periods *periods);

/* Returns the first period after period 0 in which these locations have a segment, or 0 if there is none. */
uint32_t tg_first_period(const struct tg_periods *periods, const struct tg_job_graph *graph,
                         struct tg_rank_locations of_rank);

static inline size_t tg_cell(const struct tg_periods *periods, size_t period, int rank)
{
    return period * (size_t)periods->world_size + (size_t)rank;
}

static inline size_t tg_cell_count(const struct tg_periods *periods)
{
    return tg_cell(periods, periods->numbers.count, 0);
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
