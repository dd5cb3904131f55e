#include "analysis/verdict/repetition.h"

#include <math.h>
#include <string.h>

#include "analysis/verdict/parameters.h"

enum {
    SET_BITS = 64,
    MAX_SAMPLES = 256,
    MAX_LENGTH_RATIO = 4, /* iterations are alike in length up to this ratio */
    IDLE_RATIO = 64,      /* a rank is idle if it works for less than this fraction of the time */
    EMPTY_RATIO = 8,      /* an iteration has more than this fraction of the usual time or work */
};

/* The calls after one of the marker's, up to and with the next. A set of calls has a bit for each hash. */
struct lap {
    uint64_t shapes, details;
    bool is_alike;
};

struct laps {
    const struct tg_calls *calls;
    const struct tg_marker *marker;
    struct lap *each; /* by the index of the marker's call that ends it; the first is unused */
};

static void read_laps(struct laps *laps)
{
    const uint32_t *ends = laps->marker->items;
    for (size_t i = 1; i < laps->marker->count; i++) {
        struct lap lap = {0};
        for (const struct tg_call *call = laps->calls->each.items + ends[i - 1] + 1;
             call <= laps->calls->each.items + ends[i]; call++) {
            lap.shapes |= UINT64_C(1) << call->shape % SET_BITS;
            lap.details |= UINT64_C(1) << call->detail % SET_BITS;
        }
        laps->each[i] = lap;
    }
}

static int64_t time_of(const struct laps *laps, size_t index)
{
    return tg_time_between(laps->calls, laps->marker->items[index - 1], laps->marker->items[index]);
}

/* Returns the laps in the middle half of the marker's run, which is taken to be free of set-up and wrap-up.
 * They are weighted as in tg_usual_time. */
static struct tg_interval find_middle(const struct laps *laps)
{
    double all = 0, sum = 0;
    for (size_t i = 1; i < laps->marker->count; i++)
        all += sqrt((double)time_of(laps, i) + 1);
    struct tg_interval middle = {1, 1};
    for (size_t i = 1; i < laps->marker->count && sum <= 3 * all / 4; i++) {
        middle = (struct tg_interval){sum <= all / 4 ? (int64_t)i : middle.first, (int64_t)i + 1};
        sum += sqrt((double)time_of(laps, i) + 1);
    }
    return middle;
}

static size_t stride_for(struct tg_interval range)
{
    /* An odd stride seldom falls in step with the program. */
    return (size_t)(range.end - range.first) / MAX_SAMPLES | 1;
}

/* Returns the set of calls that most of these laps have. */
static uint64_t find_usual_details(const struct laps *laps, struct tg_interval range)
{
    double counts[SET_BITS] = {0}, all = 0;
    for (size_t i = (size_t)range.first; i < (size_t)range.end; i += stride_for(range)) {
        for (uint64_t rest = laps->each[i].details; rest; rest &= rest - 1)
            counts[__builtin_ctzll(rest)]++;
        all++;
    }
    uint64_t usual = 0;
    for (int bit = 0; bit < SET_BITS; bit++)
        usual |= counts[bit] >= tg_default_parameters.most * all ? UINT64_C(1) << bit : 0;
    return usual;
}

static void find_alike(struct laps *laps, struct tg_interval middle)
{
    uint64_t usual = find_usual_details(laps, middle);
    double needed = tg_default_parameters.most * __builtin_popcountll(usual);
    for (size_t i = 1; i < laps->marker->count; i++)
        laps->each[i].is_alike = __builtin_popcountll(laps->each[i].details & usual) >= needed;
}

/* Returns the consecutive laps in which those that belong to the loop outnumber the others by most. A lap
 * with a call that the middle lacks may hold set-up or wrap-up. */
static struct tg_interval find_extent(const struct laps *laps, struct tg_interval middle)
{
    uint64_t known = 0;
    for (int64_t i = middle.first; i < middle.end; i++)
        known |= laps->each[i].shapes;
    struct tg_interval best = {0};
    for (int64_t i = 1, first = 1, lead = 0, best_lead = 0; (size_t)i < laps->marker->count; i++) {
        if (lead <= 0) {
            lead = 0;
            first = i;
        }
        lead += laps->each[i].is_alike && !(laps->each[i].shapes & ~known) ? 1 : -1;
        if (lead > best_lead) {
            best_lead = lead;
            best = (struct tg_interval){first, i + 1};
        }
    }
    return best;
}

/* A first or last lap that is far longer than all the others holds set-up or wrap-up without calls. */
static struct tg_interval without_long_ends(const struct laps *laps, struct tg_interval extent)
{
    int64_t longest = 0;
    for (int64_t i = extent.first + 1; i + 1 < extent.end; i++)
        longest = TG_MAX(longest, time_of(laps, (size_t)i));
    if (time_of(laps, (size_t)extent.first) / MAX_LENGTH_RATIO > longest)
        extent.first++;
    if (time_of(laps, (size_t)extent.end - 1) / MAX_LENGTH_RATIO > longest)
        extent.end--;
    return extent;
}

static size_t calls_in(const struct laps *laps, size_t index)
{
    return laps->marker->items[index] - laps->marker->items[index - 1];
}

static size_t median_calls(const struct laps *laps, struct tg_interval extent)
{
    TG_ARRAY(int64_t) counts = {0};
    for (size_t i = (size_t)extent.first; i < (size_t)extent.end; i += stride_for(extent))
        TG_APPEND(counts, (int64_t)calls_in(laps, i));
    size_t median = (size_t)tg_low_median(counts.items, counts.count);
    free(counts.items);
    return median;
}

/* Whether most laps are alike in their calls and in the number of those, and no lap has most of all calls. */
static bool is_regular(struct tg_repetition *repetition, const struct laps *laps, struct tg_interval extent)
{
    size_t usual = repetition->usual_calls = median_calls(laps, extent), most_calls = 0, all_calls = 0;
    double regular = 0;
    for (size_t i = (size_t)extent.first; i < (size_t)extent.end; i++) {
        size_t own = calls_in(laps, i);
        repetition->score += laps->each[i].is_alike ? 1 : -1;
        if (laps->each[i].is_alike && own <= MAX_LENGTH_RATIO * usual && MAX_LENGTH_RATIO * own >= usual)
            regular++;
        most_calls = TG_MAX(most_calls, own);
        all_calls += own;
    }
    return regular >= tg_default_parameters.explains * (double)(extent.end - extent.first) &&
           2 * most_calls <= all_calls;
}

static bool has_enough(struct tg_interval extent)
{
    return extent.end - extent.first + 1 >= TG_MIN_ITERATIONS;
}

static bool find_loop(struct tg_repetition *repetition, const struct tg_calls *calls,
                      const struct tg_marker *marker)
{
    *repetition = (struct tg_repetition){.marker.support = marker->support};
    struct laps laps = {calls, marker, tg_allocate(marker->count, sizeof *laps.each)};
    read_laps(&laps);
    struct tg_interval middle = find_middle(&laps);
    find_alike(&laps, middle);
    struct tg_interval extent = find_extent(&laps, middle);
    if (has_enough(extent))
        extent = without_long_ends(&laps, extent);
    bool found = has_enough(extent) && is_regular(repetition, &laps, extent);
    if (found) {
        struct tg_marker *own = &repetition->marker;
        own->count = (size_t)(extent.end - extent.first) + 1;
        TG_RESERVE(*own, own->count);
        memcpy(own->items, marker->items + extent.first - 1, own->count * sizeof *own->items);
    }
    free(laps.each);
    return found;
}

/* Leaves out the calls that follow the one before with next to no time or work between. The caller frees the
 * result's items. */
static struct tg_marker without_bursts(const struct tg_calls *calls, const struct tg_marker *marker)
{
    double least_time = tg_usual_time(calls, marker) / EMPTY_RATIO,
           least_work = tg_usual_work(calls, marker) / EMPTY_RATIO;
    /* Waits for another rank's stalls swell the usual time, so the usual work will do too, if there is any.
     */
    bool is_idle = IDLE_RATIO * least_work < least_time;
    struct tg_marker kept = {.support = marker->support};
    for (size_t i = 0; i < marker->count; i++)
        if (i == 0 || (double)tg_time_between(calls, marker->items[i - 1], marker->items[i]) >= least_time ||
            (!is_idle && tg_work_before(calls, marker, i) >= least_work))
            TG_APPEND(kept, marker->items[i]);
    return kept;
}

/* A rank that is interrupted within a burst seems to begin an iteration there. Joins two laps that together
 * have the calls of each of their neighbours. */
static void join_split_laps(struct tg_marker *marker)
{
    uint32_t *items = marker->items;
    size_t kept = TG_MIN(marker->count, 2);
    for (size_t i = 2; i < marker->count; i++) {
        uint32_t before = items[kept - 1] - items[kept - 2];
        if (i + 2 >= marker->count || items[i + 1] - items[kept - 1] != before ||
            items[i + 2] - items[i + 1] != before)
            items[kept++] = items[i];
    }
    marker->count = kept;
}

/* Whether most laps have as many calls as the one before, as bursts do and stalls do not. */
static bool is_steady(const struct tg_marker *marker)
{
    double steady = 0;
    for (size_t i = 2; i < marker->count; i++)
        steady +=
            marker->items[i] - marker->items[i - 1] == marker->items[i - 1] - marker->items[i - 2] ? 1 : 0;
    return steady >= tg_default_parameters.most * (double)(marker->count - 2);
}

static size_t count_within(const struct tg_marker *marker, const struct tg_marker *range)
{
    size_t count = 0;
    for (size_t i = 0; i < marker->count; i++)
        count += marker->items[i] >= range->items[0] && marker->items[i] <= TG_LAST(*range) ? 1 : 0;
    return count;
}

void tg_find_repetitions(struct tg_repetitions *found, const struct tg_calls *calls,
                         const struct tg_marker *marker)
{
    struct tg_marker cleaned = without_bursts(calls, marker);
    if (cleaned.count < marker->count)
        join_split_laps(&cleaned);
    struct tg_repetition own;
    bool is_settled = cleaned.count == marker->count;
    if (cleaned.count >= TG_MIN_ITERATIONS && find_loop(&own, calls, &cleaned)) {
        size_t all = count_within(marker, &own.marker);
        is_settled = (double)own.marker.count >= tg_default_parameters.explains * (double)all;
        own.grade = is_settled && marker->support > 0 ? TG_PLAIN_MARKER : TG_DERIVED_MARKER;
        if (own.grade == TG_PLAIN_MARKER)
            own.score -= (int64_t)(all - own.marker.count);
        else
            own.marker.support = 0;
        if (is_settled || is_steady(&own.marker))
            TG_APPEND(*found, own);
        else
            free(own.marker.items);
    }
    free(cleaned.items);
    if (!is_settled && find_loop(&own, calls, marker)) {
        own.grade = TG_BURSTY_MARKER;
        TG_APPEND(*found, own);
    }
}
