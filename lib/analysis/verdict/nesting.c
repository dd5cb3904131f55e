#include "analysis/verdict/nesting.h"

#include <math.h>

#include "analysis/verdict/parameters.h"

enum {
    /* A fixed count below this is more likely the directions of a halo, the stages of a scheme or the
     * microbatches of a step than the interval of some output. */
    MIN_INTERVAL = 10,
    MAX_COMPARED = 4096,
};

/* A cycle is one iteration of the outer loop. */
struct cycles {
    const struct tg_calls *calls;
    const struct tg_marker *inner;
    /* The inner iterations that lie wholly in each, by the indices of the marker's calls that end them. */
    TG_ARRAY(struct tg_interval) plain;
    TG_ARRAY(int64_t) counts; /* of all inner iterations in each */
};

static void list_cycles(struct cycles *cycles, const struct tg_marker *outer)
{
    for (size_t cycle = 0, first = 0, end = 0; cycle < outer->count; cycle++, first = end) {
        while (end < cycles->inner->count && cycles->inner->items[end] <= outer->items[cycle])
            end++;
        if (cycle > 0)
            TG_APPEND(cycles->counts, (int64_t)(end - first));
        /* The first and the last may hold calls of the outer loop. */
        if (cycle > 0 && end - first >= 4)
            TG_APPEND(cycles->plain, (struct tg_interval){(int64_t)first + 1, (int64_t)end - 1});
    }
}

static uint32_t sizes_in(const struct cycles *cycles, int64_t index)
{
    uint32_t sum = 0;
    for (size_t call = cycles->inner->items[index - 1] + 1; call <= cycles->inner->items[index]; call++)
        sum += cycles->calls->each.items[call].size;
    return sum;
}

static bool is_most(double part, size_t whole)
{
    return part >= tg_default_parameters.most * (double)whole;
}

/* Whether the cycles have one length, or lengths that a person would choose, as where two schedules overlap.
 */
static bool is_scheduled(struct cycles *cycles)
{
    int64_t usual = tg_median(cycles->counts.items, cycles->counts.count);
    double equal = 0, round = 0;
    for (size_t i = 0; i < cycles->counts.count; i++) {
        equal += cycles->counts.items[i] == usual ? 1 : 0;
        round += cycles->counts.items[i] % MIN_INTERVAL == 0 ? 1 : 0;
    }
    return usual >= MIN_INTERVAL && is_most(fmax(equal, round), cycles->counts.count);
}

/* Whether the messages keep their sizes within a cycle, and have new ones in the next. */
static bool resizes(const struct cycles *cycles)
{
    double resized = 0;
    uint32_t before = 0;
    for (size_t i = 0; i < cycles->plain.count; i++) {
        int64_t middle = (cycles->plain.items[i].first + cycles->plain.items[i].end) / 2;
        uint32_t sizes = sizes_in(cycles, middle);
        resized += i > 0 && sizes != before && sizes == sizes_in(cycles, middle - 1) ? 1 : 0;
        before = sizes;
    }
    return is_most(resized, cycles->counts.count - 1);
}

static bool work_is_alike(const struct cycles *cycles, int64_t a, int64_t b, double ratio)
{
    double first = tg_work_before(cycles->calls, cycles->inner, (size_t)a),
           second = tg_work_before(cycles->calls, cycles->inner, (size_t)b);
    return fmax(first, second) <= ratio * fmin(first, second);
}

/* Whether the inner iterations are more like those at the same place in the cycle before than like their
 * neighbours. They are then the different parts of one step. */
static bool differ_by_place(const struct cycles *cycles)
{
    double all = 0, by_size = 0, by_work = 0;
    for (size_t i = 1; i < cycles->plain.count && all < MAX_COMPARED; i++) {
        struct tg_interval own = cycles->plain.items[i], before = cycles->plain.items[i - 1];
        for (int64_t at = own.first + 1, twin = before.first + 1;
             at < own.end && twin < before.end && all < MAX_COMPARED; at++, twin++) {
            uint32_t sizes = sizes_in(cycles, at);
            by_size +=
                (sizes == sizes_in(cycles, twin) ? 1 : 0) - (sizes == sizes_in(cycles, at - 1) ? 1 : 0);
            by_work +=
                (work_is_alike(cycles, at, twin, 2) ? 1 : 0) - (work_is_alike(cycles, at, at - 1, 2) ? 1 : 0);
            all++;
        }
    }
    return fmax(by_size, by_work) > tg_default_parameters.comparable * all;
}

/* Returns the share of the time that the inner loop would take without the outer. */
static double share_of_inner(const struct cycles *cycles, const struct tg_marker *outer)
{
    const uint32_t *marks = cycles->inner->items;
    double time = 0, plain = 0, all = 0;
    for (size_t i = 0; i < cycles->plain.count; i++) {
        struct tg_interval own = cycles->plain.items[i];
        time += (double)tg_time_between(cycles->calls, marks[own.first - 1], marks[own.end - 1]);
        plain += (double)(own.end - own.first);
    }
    for (size_t i = 0; i < cycles->counts.count; i++)
        all += (double)cycles->counts.items[i];
    return time / fmax(plain, 1) * all /
           (double)TG_MAX(tg_time_between(cycles->calls, outer->items[0], TG_LAST(*outer)), 1);
}

/* Whether most inner iterations have as many calls as the one before. */
static bool is_steady(const struct cycles *cycles)
{
    const uint32_t *marks = cycles->inner->items;
    size_t all = 0, steady = 0;
    for (size_t i = 0; i < cycles->plain.count; i++)
        for (int64_t at = cycles->plain.items[i].first + 1; at < cycles->plain.items[i].end; at++, all++)
            steady += marks[at] - marks[at - 1] == marks[at - 1] - marks[at - 2] ? 1 : 0;
    return is_most((double)steady, all);
}

bool tg_only_interrupts(const struct tg_calls *calls, const struct tg_marker *outer,
                        const struct tg_marker *inner)
{
    struct cycles cycles = {calls, inner};
    list_cycles(&cycles, outer);
    double share = share_of_inner(&cycles, outer);
    bool takes_nearly_all = share >= tg_default_parameters.explains;
    /* Inner iterations that vary may be the parts of a solver, so they must take nearly all of the time. */
    bool is_event = (is_scheduled(&cycles) || resizes(&cycles)) &&
                    (takes_nearly_all || (share >= 0.5 && is_steady(&cycles)));
    /* One kind of call that comes a few times, and brings no work, shows no loop of its own. */
    bool is_chance = outer->support <= 1 && outer->count < MIN_INTERVAL &&
                     inner->count >= MIN_INTERVAL * outer->count && takes_nearly_all;
    bool interrupts = (is_event || is_chance) && !differ_by_place(&cycles);
    free(cycles.plain.items);
    free(cycles.counts.items);
    return interrupts;
}
