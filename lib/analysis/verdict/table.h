/* The table of activity by period by rank, with the sums that go with it. It is all that detection sees of a
 * trace. An activity is a named use of time, such as a range or a kernel (graph/graph.h), and a cell is one
 * rank in one period (periods.h).
 *
 *     times, costs   by activity and cell   the time spent; the waiting that it caused on other ranks
 *     cells          by cell                sums over the activities
 *     usages         by rank and activity   sums over the periods
 *     ranks          by rank                sums over both
 *     pairs          by sender and receiver
 *
 * Each section adds what it owns (tabulate.h), so the table is the same however the trace was divided. Step
 * summaries fill it too (summed/sums.h). The table owns all its arrays, the names, the periods and the
 * rounds. */
#ifndef TG_ANALYSIS_VERDICT_TABLE_H
#define TG_ANALYSIS_VERDICT_TABLE_H

#include "analysis/verdict/blame.h"
#include "analysis/verdict/rounds.h"
#include "analysis/verdict/summed/sums.h"

/* A subject is what ranks are compared in: one activity, or one of these two sums of activities. */
#define TG_ALL_HOST_WORK (UINT32_MAX - 1)
#define TG_ALL_GPU_WORK (UINT32_MAX - 2)

struct tg_row {
    int64_t time;
    uint32_t activity, cell;
};

struct tg_activity_rows {
    TG_ARRAY(struct tg_row) each; /* by activity, then cell */
    size_t *first;                /* by activity, and one more */
};

struct tg_table_cell {
    bool is_recorded;
    int32_t farm_tasks; /* the messages received, which in a task farm (peers.h) are tasks */
    int64_t length;     /* the period's length on the rank's main thread, waits included */
    int64_t instant;    /* a time within the cell, if it has a length */
    int64_t work[2];    /* by class: on the host and on GPUs */
    int64_t cost;       /* the other ranks' waiting that is charged to the cell */
};

/* One rank's sums for one activity. A rank's own critical path is the chain of work and waits that leads to
 * its end, across its own threads and streams. Time off that path is overlapped, and costs nothing. */
struct tg_usage {
    struct tg_effort effort;
    int64_t exposed;  /* its time on the rank's own critical path */
    int64_t critical; /* its time on the job's critical path */
};

/* A rank that waited for another, and for how long. The struct is kept small, since a large job has
 * millions. */
struct tg_waiter {
    int64_t time;
    int rank;
};

struct tg_rank_totals {
    bool is_selected, has_locations;
    bool lacks_gpu_work; /* of its kernels, only NCCL's were recorded */
    bool has_queues;     /* it has GPU streams, or a framework's worker threads */
    int64_t waited, caused, on_critical_path;
    int64_t time[TG_TIME_CLASS_COUNT]; /* by class, along its own critical path */
    int64_t busy[2];                   /* by class: the time in which any of its locations worked */
    /* `polled` is the time between tests for a message that had not been sent, which may be waiting. */
    int64_t polled;
    int64_t stalled; /* the time on its own path in long gaps before GPU work that was ready */
    int32_t device;  /* a GPU that it used, or TG_NONE */
    bool has_several_gpus;
    int component;      /* the lowest of the ranks that communication connects it to */
    int lowest_partner; /* the lowest rank that shares a collective with it in which all wait */
    int64_t sends;      /* how many of its sends were matched */
    int64_t replies;    /* how many of those went to the rank that it had last received from */
    int64_t first_sent; /* INT64_MAX if it never sent */
    int64_t first_received;
    int first_sender;
    /* These ranks waited for it. The first `merged_waiters` entries are sorted by rank, with each rank
     * once. */
    TG_ARRAY(struct tg_waiter) waiters;
    size_t merged_waiters;
};

/* The messages of rank `from` to rank `to`. */
struct tg_pair {
    int from, to;
    int64_t messages, bytes;
    int64_t receiving, sending; /* each end's time in the calls, after both ends had arrived */
};

/* When one rank began and ended one recording. A recording is a window, or the whole trace if its windows
 * have no gaps. */
struct tg_recording_extent {
    int rank;
    uint32_t recording, first_period;
    struct tg_interval times;
};

struct tg_activity_table {
    const struct tg_trace *trace;
    struct tg_names names;
    struct tg_periods periods;
    struct tg_rounds rounds;
    struct tg_activity_rows times, costs;
    TG_ARRAY(struct tg_table_cell) cells;
    struct tg_rank_totals *ranks;
    TG_ARRAY(struct tg_usage) usages;
    TG_ARRAY(struct tg_pair) pairs;
    TG_ARRAY(struct tg_recording_extent) extents;
    struct tg_map usage_index, pair_index, extent_index;
    struct tg_map uneven; /* see tg_job_graph */
    bool loads_ahead;     /* as in the graph, of any section */
    uint32_t prefetching; /* the activity of a data loader that prefetches, or TG_NOWHERE */

    struct tg_sums *sums; /* NULL unless it is filled from step summaries */

    int64_t matched, unmatched, violations;
    int64_t lone_endpoints, peerless_endpoints; /* The latter are those unmatched ones that name no peer. */
    int64_t inferred_barriers; /* how often a controller waits for all ranks (controller.h) */
    bool end_is_matched;       /* see tg_matching */
    int64_t unexplained[TG_UNEXPLAINED_COUNT];
    int64_t stream_waits[TG_EVIDENCE_COUNT]; /* see tg_job_graph */
    int64_t path_edges, inferred_path_edges; /* the edges that the critical path follows */
    int64_t length;                          /* the sum over the recordings of the longest rank's time */
};

/* Takes a zeroed struct. */
void tg_table_begin(struct tg_activity_table *table, const struct tg_trace *trace,
                    const struct tg_selection *selection);

/* Sorts the table once every section has been added. Sorting renumbers the periods, so they are also
 * renumbered in the graph that is still in memory. */
void tg_table_finish(struct tg_activity_table *table, struct tg_job_graph *graph);
void tg_table_free(struct tg_activity_table *table);

/* These return an entry to update. They add a zeroed one if there is none. */
struct tg_usage *tg_table_usage(struct tg_activity_table *table, int rank, uint32_t activity);
struct tg_pair *tg_table_pair(struct tg_activity_table *table, int from, int to);

/* These only read. They return zeroes, or false, if there is no entry. */
struct tg_usage tg_usage_of(const struct tg_activity_table *table, int rank, uint32_t activity);
bool tg_takes_part_in(const struct tg_activity_table *table, int rank, uint32_t activity);
struct tg_pair tg_pair_of(const struct tg_activity_table *table, int from, int to);

/* Returns NULL if the rank has no part in that recording. */
const struct tg_recording_extent *tg_extent_of(const struct tg_activity_table *table, int rank,
                                               uint32_t recording);

static inline uint64_t tg_extent_key(int rank, uint32_t recording)
{
    return (uint64_t)rank << 32 | recording;
}

/* Sorts each rank's `waiters`, and adds up the entries of the same waiter. */
void tg_table_merge_waiters(struct tg_activity_table *table);

/* Notes that two ranks communicate, which puts them in one component. Returns whether they were in two. */
bool tg_table_connect(struct tg_activity_table *table, int a, int b);

/* Gives every rank its final `component`. */
void tg_table_settle_components(struct tg_activity_table *table);

/* Makes `first` anew, for rows that are in order. */
void tg_index_rows(struct tg_activity_rows *rows, const struct tg_names *names);

/* Returns the activity's time or cost in one cell, or 0. The table must be finished. */
int64_t tg_row_value(const struct tg_activity_rows *rows, uint32_t activity, size_t cell);

/* Returns the median length of a rank's round. Rounds that are only stretches are weighted by their lengths.
 */
int64_t tg_typical_length(const struct tg_activity_table *table);
/* Returns the period's mean length over the ranks that recorded it. */
double tg_mean_length(const struct tg_activity_table *table, size_t period);
/* Returns the sum of that over the round's periods. */
double tg_round_length(const struct tg_activity_table *table, const struct tg_round *round);

/* Whether the graph or the summaries join any ranks, so that waits between them can be seen. */
static inline bool tg_joins_ranks(const struct tg_activity_table *table)
{
    if (table->sums)
        return table->sums->has_partners && table->sums->gpu_operations == 0 && table->sums->kept > 0;
    return table->matched > 0 || table->end_is_matched || table->inferred_barriers > 0;
}

/* Returns a cell's time outside communication, in a table of summaries. */
static inline int64_t tg_busy_time(const struct tg_activity_table *table, size_t cell)
{
    return table->cells.items[cell].work[TG_HOST_WORK] + table->sums->cells.items[cell].tracer;
}

static inline bool tg_is_work_class(enum tg_time_class time_class)
{
    return time_class == TG_HOST_WORK || time_class == TG_GPU_WORK;
}

static inline bool tg_is_sum(uint32_t subject)
{
    return subject == TG_ALL_HOST_WORK || subject == TG_ALL_GPU_WORK;
}

static inline uint32_t tg_sum_of(enum tg_time_class time_class)
{
    return time_class == TG_GPU_WORK ? TG_ALL_GPU_WORK : TG_ALL_HOST_WORK;
}

static inline enum tg_time_class tg_subject_class(uint32_t subject)
{
    if (tg_is_sum(subject))
        return subject == TG_ALL_GPU_WORK ? TG_GPU_WORK : TG_HOST_WORK;
    return tg_class_of(subject);
}

static inline bool tg_belongs_to(uint32_t activity, uint32_t subject)
{
    if (tg_is_sum(subject))
        return activity != TG_BEFORE_WINDOW && tg_class_of(activity) == tg_subject_class(subject);
    return activity == subject;
}

#endif
