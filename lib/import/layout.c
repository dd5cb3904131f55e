#include "import/layout.h"

#include <inttypes.h>
#include <string.h>

#include "core/clock.h"
#include "core/log.h"
#include "import/json/numbers.h"
#include "import/ranks.h"
#include "import/report.h"

/* Kineto's base is the time rounded down to a quarter of a year. */
#define BASE_PERIOD (7889238 * TG_SECOND)

/* This is what tells one window from the next. */
enum criterion {
    BY_ITERATION,
    BY_STEPS,
    BY_ORDINAL, /* Each rank's k-th file is in window k. */
    BY_TIME,
};

/* A rank trace's first and last iteration, step or instant, depending on the criterion. */
struct extent {
    struct tg_rank_trace *rank_trace;
    int64_t first, last;
};

static void find_world_size(struct tg_job *job)
{
    const struct tg_rank_trace *stated = NULL;
    bool has_warned = false;
    for (size_t i = 0; i < job->rank_traces.count; i++) {
        const struct tg_rank_trace *rank_trace = &job->rank_traces.items[i];
        job->world_size = TG_MAX(job->world_size, TG_MAX(rank_trace->world_size, rank_trace->rank + 1));
        stated = stated || rank_trace->world_size <= 0 ? stated : rank_trace;
        if (!has_warned && rank_trace->world_size > 0 && rank_trace->world_size != stated->world_size) {
            tg_report(rank_trace->path, "warning: its job has %" PRId64 " ranks, but that of %s has %" PRId64,
                      rank_trace->world_size, stated->path, stated->world_size);
            has_warned = true;
        }
    }
}

/* Kineto may write its base after the events, so a file that is truncated loses it. It then gets another
 * file's. */
static void restore_bases(struct tg_job *job)
{
    const struct tg_rank_trace *with_base = NULL;
    for (size_t i = 0; !with_base && i < job->rank_traces.count; i++)
        with_base = job->rank_traces.items[i].has_base ? &job->rank_traces.items[i] : NULL;
    for (size_t i = 0; with_base && i < job->rank_traces.count; i++) {
        struct tg_rank_trace *rank_trace = &job->rank_traces.items[i];
        if (rank_trace->is_truncated && !rank_trace->has_base && rank_trace->begin >= 0 &&
            rank_trace->end < 2 * BASE_PERIOD && llabs(with_base->base) < TG_MAX_TIME - 2 * BASE_PERIOD)
            rank_trace->base = with_base->base;
    }
}

static int compare_extents(const void *left, const void *right)
{
    const struct extent *a = left, *b = right;
    return a->first != b->first ? TG_COMPARE(a->first, b->first) : TG_COMPARE(a->rank_trace, b->rank_trace);
}

static int by_rank_and_extent(const void *left, const void *right)
{
    const struct extent *a = left, *b = right;
    return a->rank_trace->rank != b->rank_trace->rank ? TG_COMPARE(a->rank_trace->rank, b->rank_trace->rank)
                                                      : compare_extents(left, right);
}

/* A process that makes a new profiler for each window counts the same steps in each. */
static bool repeats_steps(const struct tg_job *job)
{
    struct tg_map seen = {0};
    for (size_t i = 0; i < job->rank_traces.count; i++) {
        const struct tg_rank_trace *rank_trace = &job->rank_traces.items[i];
        int64_t key[] = {rank_trace->rank, rank_trace->stepping_process, rank_trace->first_step};
        tg_map_add(&seen, tg_hash_bytes(0, key, sizeof key));
    }
    bool repeats = seen.count < job->rank_traces.count;
    tg_map_free(&seen);
    return repeats;
}

static enum criterion choose_criterion(const struct tg_job *job)
{
    bool have_iterations = true, have_steps = true, are_even = true;
    struct tg_map counts = {0};
    for (size_t i = 0; i < job->rank_traces.count; i++) {
        const struct tg_rank_trace *rank_trace = &job->rank_traces.items[i];
        have_iterations &= rank_trace->iteration != TG_NONE;
        have_steps &= rank_trace->first_step != TG_NONE || rank_trace->events == 0;
        ++*tg_map_add(&counts, (uint64_t)rank_trace->rank);
    }
    for (size_t i = 0; i < counts.capacity; i++)
        are_even &= !counts.slots[i].used || counts.slots[i].value * counts.count == job->rank_traces.count;
    bool are_single = counts.count == job->rank_traces.count;
    tg_map_free(&counts);
    return have_iterations                                    ? BY_ITERATION
           : have_steps && !are_single && !repeats_steps(job) ? BY_STEPS
           : are_even                                         ? BY_ORDINAL
                                                              : BY_TIME;
}

static struct extent extent_of(struct tg_rank_trace *rank_trace, enum criterion criterion)
{
    if (criterion == BY_ITERATION)
        return (struct extent){rank_trace, rank_trace->iteration, rank_trace->iteration};
    if (rank_trace->events == 0)
        return (struct extent){rank_trace, INT64_MAX, INT64_MAX};
    if (criterion == BY_STEPS)
        return (struct extent){rank_trace, rank_trace->first_step, rank_trace->last_step};
    return (struct extent){rank_trace, rank_trace->base + rank_trace->begin,
                           rank_trace->base + rank_trace->end - 1};
}

/* Returns false, after logging why, if two files of one rank overlap. */
static bool check_overlaps(struct extent *extents, size_t count, enum criterion criterion)
{
    tg_sort(extents, count, sizeof *extents, by_rank_and_extent);
    for (size_t i = 1; i < count; i++) {
        if (extents[i].rank_trace->rank == extents[i - 1].rank_trace->rank &&
            (extents[i].first <= extents[i - 1].last || extents[i].first == extents[i - 1].first)) {
            tg_report(extents[i - 1].rank_trace->path,
                      "it and %s are both rank %" PRId64
                      " %s; leave one out, or if they are of two replicas, put each replica's files in a "
                      "folder of its own, named replica0, replica1 and so on",
                      extents[i].rank_trace->path, extents[i].rank_trace->rank,
                      criterion == BY_ITERATION ? "in one iteration"
                      : criterion == BY_STEPS   ? "in the same steps"
                                                : "at the same time");
            return false;
        }
    }
    return true;
}

/* Replaces each extent by its ordinal among its rank's. They must be sorted by rank. */
static void count_ordinals(struct extent *extents, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        bool is_same_rank = i > 0 && extents[i].rank_trace->rank == extents[i - 1].rank_trace->rank;
        extents[i].first = extents[i].last = is_same_rank ? extents[i - 1].first + 1 : 0;
    }
}

/* A window takes every rank trace that overlaps it, until a rank occurs a second time. */
static void assign_windows(struct tg_job *job, struct extent *extents)
{
    struct tg_map present = {0};
    int64_t last = INT64_MIN;
    tg_sort(extents, job->rank_traces.count, sizeof *extents, compare_extents);
    for (struct extent *extent = extents; extent < extents + job->rank_traces.count; extent++) {
        if (extent == extents || (extent->first > last && extent->first != INT64_MAX) ||
            tg_map_find(&present, (uint64_t)extent->rank_trace->rank)) {
            tg_map_clear(&present);
            job->window_count++;
            last = extent->last;
        }
        tg_map_add(&present, (uint64_t)extent->rank_trace->rank);
        last = TG_MAX(last, extent->last);
        extent->rank_trace->window = job->window_count - 1;
    }
    tg_map_free(&present);
}

static int by_window_and_rank(const void *left, const void *right)
{
    const struct tg_rank_trace *a = left, *b = right;
    return a->window != b->window     ? TG_COMPARE(a->window, b->window)
           : !a->events != !b->events ? TG_COMPARE(b->events, a->events)
                                      : TG_COMPARE(a->rank, b->rank);
}

bool tg_lay_out(struct tg_job *job)
{
    if (!tg_assign_ranks(job))
        return false;
    find_world_size(job);
    restore_bases(job);
    enum criterion criterion = choose_criterion(job);
    struct extent *extents = tg_allocate(job->rank_traces.count, sizeof *extents);
    for (size_t i = 0; i < job->rank_traces.count; i++)
        extents[i] = extent_of(&job->rank_traces.items[i], criterion);
    bool valid = check_overlaps(extents, job->rank_traces.count, criterion);
    if (valid && criterion == BY_ORDINAL)
        count_ordinals(extents, job->rank_traces.count);
    if (valid)
        assign_windows(job, extents);
    free(extents);
    TG_SORT(job->rank_traces, by_window_and_rank);
    return valid;
}
