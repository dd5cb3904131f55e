/* The endpoints of one window, sorted into the series that may match each other.
 *
 * A channel is a group's collectives of one kind, or its messages with one sender, receiver and tag. Only
 * endpoints on one channel can match. A series is one rank trace's endpoints on one channel, in their order:
 *
 *   channel "all-reduce in group 0"    series of rank 0    [--]   [---]  [--]
 *                                      series of rank 1   [---]    [--] [---]
 *
 * A tg_window owns its two arrays. They point into the job's rank traces. */
#ifndef TG_IMPORT_ALIGNMENT_SERIES_H
#define TG_IMPORT_ALIGNMENT_SERIES_H

#include "core/clock.h"
#include "import/rank_trace.h"

/* The endpoints of one operation end about this closely: on GPUs, and on CPUs, where threads wait for a core.
 */
#define TG_KERNEL_JITTER (10 * TG_MICROSECOND)
#define TG_HOST_JITTER TG_MILLISECOND

/* The times of an endpoint are on its file's clock. */
struct tg_timed_endpoint {
    int64_t start, end;
    struct tg_file_operation *operation;
    uint32_t rank_trace; /* This is an index into the window's rank traces. */
    uint32_t match;      /* tg_pair_window sets it. */
    uint64_t channel;    /* a hash */
    /* For a rooted collective, these are the ends of its group's nearest collectives in which all members
     * wait. They are INT64_MIN and INT64_MAX where there is none. */
    int64_t previous_sync, next_sync;
};

struct tg_series {
    struct tg_timed_endpoint *endpoints;
    size_t count;
    int64_t spacing; /* the mean time between two ends */
};

struct tg_window {
    struct tg_job *job;
    struct tg_rank_trace *rank_traces; /* by rank */
    size_t rank_trace_count;
    TG_ARRAY(struct tg_timed_endpoint) endpoints;
    TG_ARRAY(struct tg_series) series; /* by channel, and then by rank trace */
};

/* Fills in the endpoints and series of a window that has its job and its rank traces. */
void tg_window_collect(struct tg_window *window);

/* Rebuilds the series, after the channels of endpoints have changed. */
void tg_window_sort(struct tg_window *window);
void tg_window_free(struct tg_window *window);

/* Counts the series from this one on that share its channel. */
size_t tg_channel_series_count(const struct tg_window *window, const struct tg_series *first);

static inline const struct tg_group *tg_group_of(const struct tg_window *window,
                                                 const struct tg_timed_endpoint *endpoint)
{
    return &window->job->groups.items[endpoint->operation->group];
}

static inline bool tg_is_rooted(const struct tg_timed_endpoint *endpoint)
{
    enum tg_pattern pattern = tg_operation_pattern(endpoint->operation->kind);
    return pattern == TG_PATTERN_FROM_ROOT || pattern == TG_PATTERN_TO_ROOT;
}

/* Whether the sequence numbers and sizes of two endpoints allow them to match. */
bool tg_endpoints_agree(const struct tg_timed_endpoint *a, const struct tg_timed_endpoint *b);

/* Returns the logarithm of how much closer two ends are than they would be by chance. */
double tg_closeness(const struct tg_timed_endpoint *endpoint, int64_t spacing, int64_t distance);

/* Returns evidence on the same scale: positive for endpoints in one step, negative for those in two, and 0 if
 * either has no step. */
double tg_step_evidence(const struct tg_timed_endpoint *a, const struct tg_timed_endpoint *b);

#endif
