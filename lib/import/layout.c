#include "import/layout.h"

#include <inttypes.h>
#include <string.h>

#include "core/clock.h"
#include "core/log.h"
#include "import/json/numbers.h"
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

/* A recording's first and last iteration, step or instant, depending on the criterion. */
struct extent {
    struct tg_recording *recording;
    int64_t first, last;
};

/* TensorBoard's names are WORKER.TIME.pt.trace.json, so one worker's files share a rank. */
static uint64_t worker_of(const char *path)
{
    const char *end = strstr(path, ".pt.trace.json");
    while (end && end > path && end[-1] >= '0' && end[-1] <= '9')
        end--;
    return tg_hash_bytes(0, path, end && end > path && end[-1] == '.' ? (size_t)(end - path) : strlen(path));
}

static void assign_ranks(struct tg_job *job)
{
    struct tg_map taken = {0}, workers = {0};
    for (size_t i = 0; i < job->recordings.count; i++)
        tg_map_add(&taken, (uint64_t)job->recordings.items[i].rank);
    uint64_t next = 0;
    for (size_t i = 0; i < job->recordings.count; i++) {
        struct tg_recording *recording = &job->recordings.items[i];
        if (recording->rank != TG_NONE)
            continue;
        uint64_t *rank_plus_one =
            tg_map_add(&workers, worker_of(recording->iteration == TG_NONE ? recording->path
                                                                           : basename(recording->path)));
        while (*rank_plus_one == 0 && tg_map_find(&taken, next))
            next++;
        *rank_plus_one = *rank_plus_one ? *rank_plus_one : ++next;
        recording->rank = (int64_t)*rank_plus_one - 1;
        if (job->recordings.count > 1)
            tg_report(recording->path,
                      "warning: neither it nor its name gives a rank, so it is taken for rank %" PRId64,
                      recording->rank);
    }
    tg_map_free(&taken);
    tg_map_free(&workers);
}

static void find_world_size(struct tg_job *job)
{
    const struct tg_recording *stated = NULL;
    bool has_warned = false;
    for (size_t i = 0; i < job->recordings.count; i++) {
        const struct tg_recording *recording = &job->recordings.items[i];
        job->world_size = TG_MAX(job->world_size, TG_MAX(recording->world_size, recording->rank + 1));
        stated = stated || recording->world_size <= 0 ? stated : recording;
        if (!has_warned && recording->world_size > 0 && recording->world_size != stated->world_size) {
            tg_report(recording->path, "warning: its job has %" PRId64 " ranks, but that of %s has %" PRId64,
                      recording->world_size, stated->path, stated->world_size);
            has_warned = true;
        }
    }
}

/* Kineto may write its base after the events, so a file that is cut short loses it. It then gets another
 * file's. */
static void restore_bases(struct tg_job *job)
{
    const struct tg_recording *with_base = NULL;
    for (size_t i = 0; !with_base && i < job->recordings.count; i++)
        with_base = job->recordings.items[i].has_base ? &job->recordings.items[i] : NULL;
    for (size_t i = 0; with_base && i < job->recordings.count; i++) {
        struct tg_recording *recording = &job->recordings.items[i];
        if (recording->is_cut && !recording->has_base && recording->begin >= 0 &&
            recording->end < 2 * BASE_PERIOD && llabs(with_base->base) < TG_MAX_TIME - 2 * BASE_PERIOD)
            recording->base = with_base->base;
    }
}

static int compare_extents(const void *left, const void *right)
{
    const struct extent *a = left, *b = right;
    return a->first != b->first ? TG_COMPARE(a->first, b->first) : TG_COMPARE(a->recording, b->recording);
}

static int by_rank_and_extent(const void *left, const void *right)
{
    const struct extent *a = left, *b = right;
    return a->recording->rank != b->recording->rank ? TG_COMPARE(a->recording->rank, b->recording->rank)
                                                    : compare_extents(left, right);
}

/* A process that makes a new profiler for each window counts the same steps in each. */
static bool repeats_steps(const struct tg_job *job)
{
    struct tg_map seen = {0};
    for (size_t i = 0; i < job->recordings.count; i++) {
        const struct tg_recording *recording = &job->recordings.items[i];
        int64_t key[] = {recording->rank, recording->stepping_process, recording->first_step};
        tg_map_add(&seen, tg_hash_bytes(0, key, sizeof key));
    }
    bool repeats = seen.count < job->recordings.count;
    tg_map_free(&seen);
    return repeats;
}

static enum criterion choose_criterion(const struct tg_job *job)
{
    bool have_iterations = true, have_steps = true, are_even = true;
    struct tg_map counts = {0};
    for (size_t i = 0; i < job->recordings.count; i++) {
        const struct tg_recording *recording = &job->recordings.items[i];
        have_iterations &= recording->iteration != TG_NONE;
        have_steps &= recording->first_step != TG_NONE || recording->events == 0;
        ++*tg_map_add(&counts, (uint64_t)recording->rank);
    }
    for (size_t i = 0; i < counts.capacity; i++)
        are_even &= !counts.slots[i].used || counts.slots[i].value * counts.count == job->recordings.count;
    bool are_single = counts.count == job->recordings.count;
    tg_map_free(&counts);
    return have_iterations                                    ? BY_ITERATION
           : have_steps && !are_single && !repeats_steps(job) ? BY_STEPS
           : are_even                                         ? BY_ORDINAL
                                                              : BY_TIME;
}

static struct extent extent_of(struct tg_recording *recording, enum criterion criterion)
{
    if (criterion == BY_ITERATION)
        return (struct extent){recording, recording->iteration, recording->iteration};
    if (recording->events == 0)
        return (struct extent){recording, INT64_MAX, INT64_MAX};
    if (criterion == BY_STEPS)
        return (struct extent){recording, recording->first_step, recording->last_step};
    return (struct extent){recording, recording->base + recording->begin,
                           recording->base + recording->end - 1};
}

/* Returns false, after logging why, if two files of one rank overlap. */
static bool check_overlaps(struct extent *extents, size_t count, enum criterion criterion)
{
    tg_sort(extents, count, sizeof *extents, by_rank_and_extent);
    for (size_t i = 1; i < count; i++) {
        if (extents[i].recording->rank == extents[i - 1].recording->rank &&
            (extents[i].first <= extents[i - 1].last || extents[i].first == extents[i - 1].first)) {
            tg_report(extents[i - 1].recording->path, "it and %s are both rank %" PRId64 " %s; leave one out",
                      extents[i].recording->path, extents[i].recording->rank,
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
        bool is_same_rank = i > 0 && extents[i].recording->rank == extents[i - 1].recording->rank;
        extents[i].first = extents[i].last = is_same_rank ? extents[i - 1].first + 1 : 0;
    }
}

/* A window takes every recording that overlaps it, until a rank occurs a second time. */
static void assign_windows(struct tg_job *job, struct extent *extents)
{
    struct tg_map present = {0};
    int64_t last = INT64_MIN;
    tg_sort(extents, job->recordings.count, sizeof *extents, compare_extents);
    for (struct extent *extent = extents; extent < extents + job->recordings.count; extent++) {
        if (extent == extents || (extent->first > last && extent->first != INT64_MAX) ||
            tg_map_find(&present, (uint64_t)extent->recording->rank)) {
            tg_map_clear(&present);
            job->window_count++;
            last = extent->last;
        }
        tg_map_add(&present, (uint64_t)extent->recording->rank);
        last = TG_MAX(last, extent->last);
        extent->recording->window = job->window_count - 1;
    }
    tg_map_free(&present);
}

static int by_window_and_rank(const void *left, const void *right)
{
    const struct tg_recording *a = left, *b = right;
    return a->window != b->window     ? TG_COMPARE(a->window, b->window)
           : !a->events != !b->events ? TG_COMPARE(b->events, a->events)
                                      : TG_COMPARE(a->rank, b->rank);
}

bool tg_lay_out(struct tg_job *job)
{
    assign_ranks(job);
    find_world_size(job);
    restore_bases(job);
    enum criterion criterion = choose_criterion(job);
    struct extent *extents = tg_allocate(job->recordings.count, sizeof *extents);
    for (size_t i = 0; i < job->recordings.count; i++)
        extents[i] = extent_of(&job->recordings.items[i], criterion);
    bool valid = check_overlaps(extents, job->recordings.count, criterion);
    if (valid && criterion == BY_ORDINAL)
        count_ordinals(extents, job->recordings.count);
    if (valid)
        assign_windows(job, extents);
    free(extents);
    TG_SORT(job->recordings, by_window_and_rank);
    return valid;
}
