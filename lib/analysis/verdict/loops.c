#include "analysis/verdict/loops.h"

#include <math.h>
#include <string.h>

#include "analysis/verdict/nesting.h"
#include "analysis/verdict/parameters.h"
#include "analysis/verdict/repetition.h"

enum {
    MIN_CALLS_OF_A_LOOP = 16, /* calls are as dense as a loop's if this many fit into the main loop's time */
};

struct search {
    const struct tg_calls *calls;
    struct tg_repetitions found;
};

/* Returns the time of all iterations. The markers span one fewer. */
static double length_of(const struct tg_calls *calls, const struct tg_marker *marker)
{
    return (double)tg_time_between(calls, marker->items[0], TG_LAST(*marker)) * (double)marker->count /
           (double)(marker->count - 1);
}

static void try_marker(void *context, const struct tg_marker *marker)
{
    struct search *search = context;
    tg_find_repetitions(&search->found, search->calls, marker);
}

static int best_first(const void *left, const void *right)
{
    const struct tg_repetition *a = left, *b = right;
    if (a->grade != b->grade)
        return TG_COMPARE(a->grade, b->grade);
    if (a->score != b->score)
        return TG_COMPARE(b->score, a->score);
    return a->marker.count != b->marker.count ? TG_COMPARE(a->marker.count, b->marker.count)
                                              : TG_COMPARE(TG_LAST(b->marker), TG_LAST(a->marker));
}

static int outermost_first(const void *left, const void *right)
{
    return TG_COMPARE(((const struct tg_repetition *)left)->marker.count,
                      ((const struct tg_repetition *)right)->marker.count);
}

static int support_for(const struct search *search, size_t count)
{
    int support = 0;
    for (size_t i = 0; i < search->found.count; i++)
        support += search->found.items[i].marker.count == count ? search->found.items[i].marker.support : 0;
    return support;
}

/* A set-up often makes some of an iteration's calls, which then seem to have an iteration more. So of nearly
 * equal counts, the one that most kinds of call have is moved to the front. */
static void prefer_the_common_count(struct search *search, size_t front)
{
    struct tg_repetition *found = search->found.items, first = found[front];
    size_t best = front;
    for (size_t i = front + 1; i < search->found.count && found[i].grade == first.grade &&
                               found[i].score + tg_count_tolerance(first.score) >= first.score;
         i++)
        if (found[i].marker.count < first.marker.count &&
            support_for(search, found[i].marker.count) > support_for(search, found[best].marker.count))
            best = i;
    struct tg_repetition chosen = found[best];
    memmove(found + front + 1, found + front, (best - front) * sizeof *found);
    found[front] = chosen;
}

static void drop(struct search *search, size_t index)
{
    struct tg_repetition *own = &search->found.items[index];
    free(own->marker.items);
    memmove(own, own + 1, (--search->found.count - index) * sizeof *own);
}

/* Keeps the repetitions that last about as long as the longest, and only the best of those with about the
 * same count. */
static void keep_levels(struct search *search)
{
    const double most = tg_default_parameters.most;
    struct tg_repetition *found = search->found.items;
    double longest = 0;
    for (size_t i = 0; i < search->found.count; i++)
        longest = fmax(longest, (double)tg_time_between(search->calls, found[i].marker.items[0],
                                                        TG_LAST(found[i].marker)));
    for (size_t i = search->found.count; i-- > 0;)
        if (length_of(search->calls, &found[i].marker) < most * longest)
            drop(search, i);
    TG_SORT(search->found, best_first);
    for (size_t level = 0; level < search->found.count; level++) {
        prefer_the_common_count(search, level);
        for (size_t i = search->found.count - 1; i > level; i--) {
            double ratio = (double)found[i].marker.count / (double)found[level].marker.count;
            if (ratio >= most && ratio * most <= 1)
                drop(search, i);
        }
    }
    TG_SORT(search->found, outermost_first);
    /* Bursts around an inner loop are no loop themselves. */
    bool has_inner = false;
    for (size_t i = search->found.count; i-- > 0;) {
        if (found[i].grade != TG_BURSTY_MARKER)
            has_inner = true;
        else if (has_inner)
            drop(search, i);
    }
}

static uint64_t bit_of(const struct tg_calls *calls, int64_t call)
{
    return UINT64_C(1) << calls->each.items[call].shape % 64;
}

/* Returns the indices of the loop's calls. The first iteration begins before its marker and the last ends
 * after it, by one iteration's calls together. The last may be of the longest kind, as where it writes
 * output. */
static struct tg_interval find_calls(const struct tg_calls *calls, const struct tg_marker *marker)
{
    const uint32_t *marks = marker->items;
    uint64_t in_first = 0, in_any = 0;
    int64_t longest = 0;
    for (size_t i = 1; i < marker->count; i++) {
        for (int64_t call = marks[i - 1] + 1; call <= marks[i]; call++)
            in_any |= bit_of(calls, call);
        in_first = i == 1 ? in_any : in_first;
        longest = TG_MAX(longest, marks[i] - marks[i - 1]);
    }
    struct tg_interval own = {marks[0], (int64_t)TG_LAST(*marker) + 1};
    int64_t taken = 1;
    for (; taken < marks[1] - marks[0] && own.first > 0 && in_first & bit_of(calls, own.first - 1); taken++)
        own.first--;
    for (; taken < longest && (size_t)own.end < calls->each.count && in_any & bit_of(calls, own.end); taken++)
        own.end++;
    return own;
}

static void measure_the_rest(struct tg_loop *loop, const struct tg_calls *calls, struct tg_interval own)
{
    int64_t dense = tg_time_between(calls, (size_t)own.first, (size_t)own.end - 1) / MIN_CALLS_OF_A_LOOP;
    loop->more_calls_follow = (int64_t)calls->each.count - own.end > own.end - own.first;
    for (size_t i = 1; i < calls->each.count; i++) {
        if ((int64_t)i > own.first && (int64_t)i < own.end)
            continue;
        int64_t time = tg_time_between(calls, i - 1, i);
        loop->other_work += (int64_t)calls->each.items[i].work;
        loop->other_loops += time < dense ? time : 0;
    }
}

static struct tg_loop describe(const struct tg_calls *calls, const struct tg_repetition *repetition,
                               size_t max_marks)
{
    const struct tg_marker *marker = &repetition->marker;
    struct tg_loop loop = {(int64_t)marker->count, repetition->usual_calls,
                           .stride = (int64_t)(marker->count / max_marks + 1),
                           .usual_time = llround(tg_usual_time(calls, marker))};
    for (size_t i = 0; i < marker->count; i++) {
        if (i % (size_t)loop.stride == 0 || i + 1 == marker->count)
            TG_APPEND(loop.marks, calls->each.items[marker->items[i]].end);
        if (i > 0)
            loop.longest_time =
                TG_MAX(loop.longest_time, tg_time_between(calls, marker->items[i - 1], marker->items[i]));
    }
    loop.is_uniform = TG_LAST(*marker) - marker->items[0] == (marker->count - 1) * loop.usual_calls;
    struct tg_interval own = find_calls(calls, marker);
    loop.bounds.first = own.first > 0 ? calls->each.items[own.first - 1].end : INT64_MIN;
    loop.bounds.end = (size_t)own.end < calls->each.count ? calls->each.items[own.end].end : INT64_MAX;
    measure_the_rest(&loop, calls, own);
    return loop;
}

void tg_find_loops(struct tg_loops *loops, const struct tg_calls *calls, size_t max_marks)
{
    struct search search = {calls};
    if (!calls->are_too_many)
        tg_for_each_marker(calls, try_marker, &search);
    keep_levels(&search);
    loops->first_call = calls->first_start;
    for (size_t i = 0; i < search.found.count; i++) {
        if (i > 0 &&
            tg_only_interrupts(calls, &search.found.items[loops->main].marker, &search.found.items[i].marker))
            loops->main = i;
        TG_APPEND(loops->each, describe(calls, &search.found.items[i], max_marks));
    }
    for (size_t i = 0; i < search.found.count; i++)
        free(search.found.items[i].marker.items);
    free(search.found.items);
}

void tg_loops_free(struct tg_loops *loops)
{
    for (size_t i = 0; i < loops->each.count; i++)
        free(loops->each.items[i].marks.items);
    free(loops->each.items);
}
