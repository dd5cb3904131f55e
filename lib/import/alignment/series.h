/* One window's exchanges, sorted into the series that may pair with each other. */
#ifndef TG_IMPORT_ALIGNMENT_SERIES_H
#define TG_IMPORT_ALIGNMENT_SERIES_H

#include "core/clock.h"
#include "import/recording.h"

/* How closely the sides of one operation end: on GPUs, and on hosts whose threads wait for cores. */
#define TG_KERNEL_JITTER (10 * TG_MICROSECOND)
#define TG_HOST_JITTER TG_MILLISECOND

/* An exchange, with its times on its file's clock. */
struct tg_timed_endpoint {
    int64_t start, end;
    struct tg_file_operation *operation;
    uint32_t recording; /* the index of its recording in the window */
    uint32_t match;
    uint64_t channel; /* a group's collectives of one kind, or its messages from one rank to another */
    /* For a rooted collective: when the nearest collectives of its group ended that hold up all members. */
    int64_t previous_sync, next_sync;
};

/* One clock's moments on one channel, in order. */
struct tg_series {
    struct tg_timed_endpoint *endpoints;
    size_t count;
    int64_t spacing; /* how far apart ends typically are */
};

struct tg_window {
    struct tg_job *job;
    struct tg_recording *recordings; /* by rank */
    size_t recording_count;
    TG_ARRAY(struct tg_timed_endpoint) endpoints;
    TG_ARRAY(struct tg_series) series; /* by channel, and then by clock */
};

/* Takes a window that has its recordings. */
void tg_window_collect(struct tg_window *window);

/* Makes the series anew, once the moments' channels have changed. */
void tg_window_sort(struct tg_window *window);
void tg_window_free(struct tg_window *window);

/* The series from this one on that share its channel. */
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

/* Whether nothing but their times speaks against pairing them. */
bool tg_endpoints_agree(const struct tg_timed_endpoint *a, const struct tg_timed_endpoint *b);

/* The logarithm of how much closer than by chance two ends are. */
double tg_closeness(const struct tg_timed_endpoint *endpoint, int64_t spacing, int64_t distance);

/* The same for being in one step, which is negative if they are in two. */
double tg_step_evidence(const struct tg_timed_endpoint *a, const struct tg_timed_endpoint *b);

#endif
