/* The table of activity by period by rank, with the sums that go with it. It is all that detection sees of a
 * trace. Each section adds what it owns (tabulate.h), and the table is the same however the trace was cut. */
#ifndef TG_ANALYSIS_VERDICT_TABLE_H
#define TG_ANALYSIS_VERDICT_TABLE_H

#include "analysis/verdict/blame.h"

/* A subject is an activity, or one of these sums. */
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
    int32_t tasks;   /* the messages that the rank received */
    int64_t length;  /* on its main thread, waits included */
    int64_t instant; /* one that lies in it, if it has a length */
    int64_t work[2]; /* by class: on the host and on GPUs */
    int64_t cost;    /* the waiting that is charged to it */
};

/* One rank's sums for one activity. */
struct tg_usage {
    struct tg_effort effort;
    int64_t exposed;  /* its time on the rank's own critical path */
    int64_t critical; /* its time on the job's */
};

/* A rank that waited for another, and for how long. It is small, since a large job has millions. */
struct tg_waiter {
    int64_t time;
    int rank;
};

struct tg_rank_totals {
    bool is_selected, has_locations;
    bool has_queues; /* GPU streams, or a framework's workers */
    int64_t waited, caused, on_critical_path;
    int64_t time[TG_TIME_CLASS_COUNT]; /* along its own critical path */
    int64_t busy[2];                   /* by class: the time in which any of its locations worked */
    int64_t polled;
    int64_t stalled;    /* long times on that path in which a GPU could have started its work, and did not */
    int32_t device;     /* the lowest GPU that it used, or TG_NONE */
    int group;          /* the lowest rank that it is connected to by communication */
    int64_t sends;      /* that were matched */
    int64_t replies;    /* sends to the rank that it had last received from */
    int64_t first_sent; /* INT64_MAX if it never did */
    int64_t first_received;
    int first_source;
    TG_ARRAY(struct tg_waiter)
    waiters; /* that waited for it; the first `merged_waiters` are by rank, each once */
    size_t merged_waiters;
};

/* The messages of rank `from` to rank `to`. */
struct tg_pair {
    int from, to;
    int64_t messages, bytes;
    int64_t receiving, sending; /* the time of each end once both had arrived */
};

/* One rank in one unbroken recording. */
struct tg_recording_span {
    int rank;
    uint32_t recording, first_period;
    struct tg_interval times;
};

struct tg_activity_table {
    const struct tg_trace *trace;
    struct tg_names names;
    struct tg_periods periods;
    struct tg_activity_rows times, costs;
    TG_ARRAY(struct tg_table_cell) cells;
    struct tg_rank_totals *ranks;
    TG_ARRAY(struct tg_usage) usages;
    TG_ARRAY(struct tg_pair) pairs;
    TG_ARRAY(struct tg_recording_span) spans;
    struct tg_map usage_index, pair_index, span_index;
    struct tg_map uneven; /* see tg_job_graph */
    uint32_t prefetching; /* the activity of a loader that prefetches, or TG_NOWHERE */

    int64_t matched, unmatched, violations;
    int64_t unexplained[TG_UNEXPLAINED_COUNT];
    int64_t path_edges, inferred_path_edges; /* that the critical path follows */
    int64_t length;                          /* for each recording, that of the rank which takes longest */
};

/* Takes a zeroed struct. */
void tg_table_begin(struct tg_activity_table *table, const struct tg_trace *trace,
                    const struct tg_selection *selection);

/* Sorts the table once every section has been added. That renumbers the periods, so it does the same in the
 * graph that is still in memory. */
void tg_table_finish(struct tg_activity_table *table, struct tg_job_graph *graph);
void tg_table_free(struct tg_activity_table *table);

/* Each of these adds a zeroed entry if there is none. */
struct tg_usage *tg_table_usage(struct tg_activity_table *table, int rank, uint32_t activity);
struct tg_pair *tg_table_pair(struct tg_activity_table *table, int from, int to);

/* Zeroed if there is none. */
struct tg_usage tg_usage_of(const struct tg_activity_table *table, int rank, uint32_t activity);
bool tg_takes_part_in(const struct tg_activity_table *table, int rank, uint32_t activity);
struct tg_pair tg_pair_of(const struct tg_activity_table *table, int from, int to);

/* NULL if there is none. */
const struct tg_recording_span *tg_span_of(const struct tg_activity_table *table, int rank,
                                           uint32_t recording);

static inline uint64_t tg_span_key(int rank, uint32_t recording)
{
    return (uint64_t)rank << 32 | recording;
}

/* Adds up the waiters that were appended to any rank since the last call. */
void tg_table_merge_waiters(struct tg_activity_table *table);

/* Puts two ranks in one group. */
void tg_table_connect(struct tg_activity_table *table, int a, int b);

/* The activity's time or cost in one cell. */
int64_t tg_row_value(const struct tg_activity_rows *rows, uint32_t activity, size_t cell);

/* Each is over the ranks that recorded the period. The first leaves out period 0, and weighs rounds by their
 * lengths. */
int64_t tg_typical_length(const struct tg_activity_table *table);
double tg_mean_length(const struct tg_activity_table *table, size_t period);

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

static inline bool tg_is_part_of(uint32_t activity, uint32_t subject)
{
    if (tg_is_sum(subject))
        return activity != TG_BEFORE_WINDOW && tg_class_of(activity) == tg_subject_class(subject);
    return activity == subject;
}

#endif
