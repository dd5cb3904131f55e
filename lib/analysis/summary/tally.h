/* Adds up durations by name, to find the names with the largest totals on each rank and in the whole job. The
 * caller adds one rank's events, ends the rank, and goes on to the next. A tally owns its names; the caller
 * frees the lists of top rows that it gets. */
#ifndef TG_ANALYSIS_SUMMARY_TALLY_H
#define TG_ANALYSIS_SUMMARY_TALLY_H

#include "core/model.h"
#include "core/names.h"

enum {
    TG_TOP_ROWS = 20
};

/* A zeroed struct is empty. */
struct tg_durations {
    int64_t count, total, min, max;
};

/* Adds an interval to a union that reaches `until`, and returns how much longer the union has become. The
 * intervals must come in the order of their beginnings. */
static inline int64_t tg_cover(int64_t *until, int64_t begin, int64_t end)
{
    int64_t added = TG_MAX(end - TG_MAX(begin, *until), 0);
    *until = TG_MAX(*until, end);
    return added;
}

/* Returns bytes a second, or TG_NONE if there were no bytes or no time. */
static inline int64_t tg_bandwidth(double bytes, int64_t time)
{
    if (bytes <= 0 || time <= 0)
        return TG_NONE;
    double rate = bytes * 1e9 / (double)time + 0.5;
    return rate < 9e18 ? (int64_t)rate : TG_NONE;
}

static inline void tg_durations_merge(struct tg_durations *into, const struct tg_durations *more)
{
    if (more->count == 0)
        return;
    into->min = into->count ? TG_MIN(into->min, more->min) : more->min;
    into->max = TG_MAX(into->max, more->max);
    into->total = tg_saturated_sum(into->total, more->total);
    into->count = tg_saturated_sum(into->count, more->count);
}

static inline void tg_durations_add(struct tg_durations *durations, int64_t duration)
{
    tg_durations_merge(durations, &(struct tg_durations){1, duration, duration, duration});
}

static inline int64_t tg_durations_mean(const struct tg_durations *durations)
{
    return durations->count ? durations->total / durations->count : 0;
}

struct tg_tally_row {
    const char *name; /* set by tg_tally_name_rows; it points into the tally */
    uint32_t name_id;
    struct tg_durations durations;
    int busiest_rank; /* the rank with the largest total */
    int64_t busiest_total;
};

/* In a top list the largest total comes first. */
struct tg_tally_rows {
    struct tg_tally_row *items;
    size_t count, capacity;
};

/* A zeroed struct is empty. */
struct tg_tally {
    struct tg_names names;
    struct tg_tally_rows job, rank; /* by name id */
    TG_ARRAY(uint32_t) seen;        /* the ids of the names that the current rank has used */
};

/* Returns the id under which to add this name's durations. */
uint32_t tg_tally_name(struct tg_tally *tally, const char *name);

/* Adds `count` slices that took `total` together. Each is taken to have lasted their mean. */
void tg_tally_add(struct tg_tally *tally, uint32_t id, int64_t count, int64_t total);

/* Each returns the TG_TOP_ROWS rows with the largest totals. Their `name` is not set yet. */
struct tg_tally_rows tg_tally_end_rank(struct tg_tally *tally, int rank);
struct tg_tally_rows tg_tally_end_job(struct tg_tally *tally);

/* Sets each row's `name`. Call it after the last name has been added, because adding a name moves the
 * others. */
void tg_tally_name_rows(const struct tg_tally *tally, struct tg_tally_rows *rows);

void tg_tally_free(struct tg_tally *tally);

#endif
