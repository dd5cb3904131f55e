#include "analysis/verdict/markers.h"

#include <math.h>

#include "analysis/verdict/statistics.h"

/* These limits bound the memory and the time. */
enum {
    MAX_KEYS = 4096,    /* of each way to tell calls apart */
    MAX_PROPOSALS = 16, /* likewise */
    MAX_SAMPLES = 256,
    MAX_COMPARED = 1024,
    MAX_MULTIPLE = 32,
};

#define NO_KEY UINT32_MAX

/* The ways to tell calls apart. They are bits, and all four combinations are tried. */
enum {
    BY_DETAIL = 1,
    BY_PREDECESSOR = 2,
    WAY_COUNT = 4,
};

struct proposal {
    struct tg_marker marker; /* It borrows its items. */
    double covered;          /* the time over which its calls keep coming */
};

struct proposals {
    struct proposal *items;
    size_t count, capacity;
};

double tg_work_before(const struct tg_calls *calls, const struct tg_marker *marker, size_t index)
{
    double work = 0;
    for (size_t call = marker->items[index - 1] + 1; call <= marker->items[index]; call++)
        work += calls->each.items[call].work;
    return work;
}

static double time_before(const struct tg_calls *calls, const struct tg_marker *marker, size_t index)
{
    return (double)tg_time_between(calls, marker->items[index - 1], marker->items[index]);
}

/* A plain median would follow many short intervals, and one that is weighted by time a few long ones. The
 * square root lies between. The samples are scattered, so that they do not fall in step with the program. */
static double usual(const struct tg_calls *calls, const struct tg_marker *marker,
                    double (*measure)(const struct tg_calls *calls, const struct tg_marker *marker,
                                      size_t index))
{
    struct tg_weighted room[MAX_SAMPLES];
    struct tg_weighted_values samples = {room};
    size_t stride = (marker->count - 2) / MAX_SAMPLES + 1;
    for (size_t first = 1; first + stride <= marker->count; first += stride) {
        double value = measure(calls, marker, first + tg_hash_mix(0, first) % stride);
        room[samples.count++] = (struct tg_weighted){value, sqrt(value + 1)};
    }
    return tg_quantile(&samples, 0.5);
}

double tg_usual_time(const struct tg_calls *calls, const struct tg_marker *marker)
{
    return usual(calls, marker, time_before);
}

double tg_usual_work(const struct tg_calls *calls, const struct tg_marker *marker)
{
    return usual(calls, marker, tg_work_before);
}

static uint64_t key_of(const struct tg_call *call, int way)
{
    return way & BY_DETAIL ? call->detail : call->shape;
}

/* Sorts the calls' indices by their keys into `indices`, and lists each key's part of it. */
static void sort_by_key(struct proposals *proposals, uint32_t *indices, const struct tg_calls *calls, int way)
{
    struct tg_map known = {0};
    TG_RESERVE(*proposals, 1);
    uint32_t *keys = tg_allocate(calls->each.count, sizeof *keys);
    for (size_t i = 0; i < calls->each.count; i++) {
        const struct tg_call *call = &calls->each.items[i];
        uint64_t key = key_of(call, way) | (way & BY_PREDECESSOR && i > 0 ? key_of(call - 1, way) << 32 : 0);
        uint64_t *entry = known.count < MAX_KEYS ? tg_map_add(&known, key) : tg_map_find(&known, key);
        if (entry && *entry == 0)
            *entry = TG_APPEND(*proposals, (struct proposal){0}) + 1;
        keys[i] = entry ? (uint32_t)*entry - 1 : NO_KEY;
        if (entry)
            proposals->items[keys[i]].marker.capacity++;
    }
    for (size_t key = 0; key < proposals->count; key++) {
        proposals->items[key].marker.items = indices;
        indices += proposals->items[key].marker.capacity;
    }
    for (size_t i = 0; i < calls->each.count; i++) {
        if (keys[i] != NO_KEY) {
            struct tg_marker *marker = &proposals->items[keys[i]].marker;
            marker->items[marker->count++] = (uint32_t)i;
        }
    }
    free(keys);
    tg_map_free(&known);
}

/* Long pauses count for little, so that calls from the set-up add next to nothing. */
static double covered_time(const struct tg_calls *calls, const struct tg_marker *marker)
{
    if (marker->count < TG_MIN_ITERATIONS)
        return 0;
    double covered = 0, limit = 2 * tg_usual_time(calls, marker);
    for (size_t i = 1; i < marker->count; i++)
        covered += fmin(time_before(calls, marker, i), limit);
    return covered;
}

static int widest_first(const void *left, const void *right)
{
    const struct proposal *a = left, *b = right;
    return a->covered != b->covered ? TG_COMPARE(b->covered, a->covered)
                                    : TG_COMPARE(a->marker.items[0], b->marker.items[0]);
}

/* Whether two markers take turns, and so stand for the same iterations. */
static bool alternate(const struct tg_marker *a, const struct tg_marker *b)
{
    if (a->count != b->count)
        return false;
    for (size_t i = 1; i < a->count; i++)
        if (a->items[i - 1] >= b->items[i] || b->items[i - 1] >= a->items[i])
            return false;
    return true;
}

/* Keeps those that cover most time. Of markers that take turns it keeps the last, which ends the iteration.
 */
static void keep_the_best(struct proposals *proposals, const struct tg_calls *calls)
{
    for (size_t i = 0; i < proposals->count; i++)
        proposals->items[i].covered = covered_time(calls, &proposals->items[i].marker);
    TG_SORT(*proposals, widest_first);
    size_t kept = 0;
    for (size_t i = 0; i < proposals->count && proposals->items[i].covered > 0; i++) {
        struct proposal own = proposals->items[i];
        size_t twin = 0;
        while (twin < kept && !alternate(&proposals->items[twin].marker, &own.marker))
            twin++;
        own.marker.support = twin < kept ? ++proposals->items[twin].marker.support : 1;
        if (twin == kept && kept < MAX_PROPOSALS)
            proposals->items[kept++] = own;
        else if (twin < kept && own.marker.items[0] > proposals->items[twin].marker.items[0])
            proposals->items[twin] = own;
    }
    proposals->count = kept;
}

/* Some of a marker's calls from the middle of the run, to be compared with each other. */
struct excerpt {
    size_t count;
    uint32_t sizes[MAX_COMPARED];
    double works[MAX_COMPARED], usual_work;
};

static double sizes_differ(const struct excerpt *excerpt, size_t a, size_t b)
{
    return excerpt->sizes[a] == excerpt->sizes[b] ? 0 : 1;
}

/* Two short pieces of work count as alike, whatever their ratio. */
static double works_differ(const struct excerpt *excerpt, size_t a, size_t b)
{
    return fabs(excerpt->works[a] - excerpt->works[b]) /
           (fmax(fmax(excerpt->works[a], excerpt->works[b]), excerpt->usual_work / 4) + 1);
}

/* Returns the least distance at which the calls differ far less than neighbours do, or 1. */
static size_t find_multiple(const struct excerpt *excerpt,
                            double (*differ)(const struct excerpt *excerpt, size_t a, size_t b))
{
    static const double negligible = 0.05;
    double means[MAX_MULTIPLE + 1] = {0}, least = 1;
    size_t limit = TG_MIN(excerpt->count / TG_MIN_ITERATIONS, (size_t)MAX_MULTIPLE);
    for (size_t distance = 1; distance <= limit; distance++) {
        for (size_t i = distance; i < excerpt->count; i++)
            means[distance] += differ(excerpt, i - distance, i) / (double)(excerpt->count - distance);
        least = fmin(least, means[distance]);
        if (means[1] < negligible)
            return 1;
    }
    for (size_t distance = 2; distance <= limit; distance++)
        if (means[distance] <= fmin(means[1] / 2, 2 * least + negligible))
            return distance;
    return 1;
}

/* Returns the index of the call that comes after the longest time, of those from `first` up to `end`. */
static size_t after_the_longest(const struct tg_calls *calls, const struct tg_marker *marker, size_t first,
                                size_t end)
{
    size_t best = first;
    for (size_t i = first + 1; i < TG_MIN(end, marker->count); i++)
        best = time_before(calls, marker, i) > time_before(calls, marker, best) ? i : best;
    return best;
}

static bool comes_after(const struct tg_calls *calls, const struct tg_marker *marker, size_t index,
                        double time)
{
    return index < marker->count && time_before(calls, marker, index) >= time;
}

/* Takes every `multiple`th call. Some iterations have a call more or less, so it keeps in step by taking the
 * nearest that comes after a long time. The caller frees the result's items. */
static struct tg_marker thin_out(const struct tg_calls *calls, const struct tg_marker *marker,
                                 size_t multiple)
{
    struct tg_marker thinned = {0};
    double long_time = tg_usual_time(calls, marker) / 4;
    for (size_t due = after_the_longest(calls, marker, 1, multiple + 1) % multiple; due < marker->count;) {
        TG_APPEND(thinned, marker->items[due]);
        due += multiple;
        for (size_t offset = 0; offset < multiple; offset++) {
            bool is_later = comes_after(calls, marker, due + offset, long_time);
            if (is_later || comes_after(calls, marker, due - offset, long_time)) {
                due = is_later ? due + offset : due - offset;
                break;
            }
        }
    }
    return thinned;
}

static void visit_with_multiples(const struct tg_calls *calls, const struct tg_marker *marker,
                                 void (*visit)(void *context, const struct tg_marker *marker), void *context)
{
    visit(context, marker);
    if (marker->count <= 2 * (size_t)TG_MIN_ITERATIONS)
        return;
    struct excerpt excerpt = {TG_MIN(marker->count - 1, (size_t)MAX_COMPARED),
                              .usual_work = tg_usual_work(calls, marker)};
    size_t first = (marker->count + 1 - excerpt.count) / 2;
    for (size_t i = 0; i < excerpt.count; i++) {
        excerpt.sizes[i] = calls->each.items[marker->items[first + i]].size;
        excerpt.works[i] = tg_work_before(calls, marker, first + i);
    }
    size_t multiples[] = {1, find_multiple(&excerpt, sizes_differ), find_multiple(&excerpt, works_differ)};
    for (size_t i = 1; i < TG_COUNT(multiples); i++) {
        if (multiples[i] == 1 || multiples[i] == multiples[i - 1])
            continue;
        struct tg_marker thinned = thin_out(calls, marker, multiples[i]);
        if (thinned.count >= TG_MIN_ITERATIONS)
            visit(context, &thinned);
        free(thinned.items);
    }
}

/* Returns whether the marker is new. Several ways often lead to the same one. */
static bool add_if_new(struct tg_map *seen, const struct tg_marker *marker)
{
    uint64_t *visits =
        tg_map_add(seen, tg_hash_mix(marker->count, (uint64_t)marker->items[0] << 32 | TG_LAST(*marker)));
    return (*visits)++ == 0;
}

void tg_for_each_marker(const struct tg_calls *calls,
                        void (*visit)(void *context, const struct tg_marker *marker), void *context)
{
    uint32_t *indices = tg_allocate(calls->each.count, sizeof *indices);
    struct proposals proposals = {0};
    struct tg_map seen = {0};
    for (int way = 0; way < WAY_COUNT; way++) {
        proposals.count = 0;
        sort_by_key(&proposals, indices, calls, way);
        keep_the_best(&proposals, calls);
        for (size_t i = 0; i < proposals.count; i++) {
            struct tg_marker *marker = &proposals.items[i].marker;
            marker->support = way & BY_PREDECESSOR ? 0 : marker->support;
            if (add_if_new(&seen, marker))
                visit_with_multiples(calls, marker, visit, context);
        }
    }
    tg_map_free(&seen);
    free(proposals.items);
    free(indices);
}
