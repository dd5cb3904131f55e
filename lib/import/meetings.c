#include "import/meetings.h"

#include <math.h>

#include "core/clock.h"

#define NOBODY UINT32_MAX

/* Sides that do not overlap may still be one operation, if they end this close, or as close as drift allows.
 */
#define TIMING_ERROR (50 * TG_MICROSECOND)
#define USUAL_DRIFT_PPM 50

enum {
    REACH = 6
};

/* A meeting, known by its first side, with times on the common clock. */
struct slot {
    int64_t start, end, scatter;
    const struct tg_moment *first;
    uint32_t id;
};

struct slots {
    struct slot *items;
    size_t count, capacity;
};

/* A possible pair, and the best chain of pairs in order that ends with it. */
struct candidate {
    uint32_t slot, moment, before;
    double weight;
};

struct matcher {
    const struct tg_offset_guess *guesses;
    int64_t tolerance;
    bool has_equal_counts; /* the series that is being paired has a side for each slot */
    struct slots slots, merged;
    TG_ARRAY(struct candidate) candidates;
    TG_ARRAY(uint32_t) best_chains; /* a Fenwick tree over slots */
    TG_ARRAY(uint32_t) slot_of;     /* by moment */
    TG_ARRAY(uint32_t) numbers;     /* by a slot's id */
    struct tg_map numbered;         /* slots by the files' own sequence numbers */
    struct tg_pairing pairing;
};

static struct slot slot_for(const struct matcher *matcher, const struct tg_moment *moment)
{
    const struct tg_offset_guess *guess = &matcher->guesses[moment->clock];
    return (struct slot){moment->start - guess->offset, moment->end - guess->offset, guess->scatter, moment};
}

static bool is_within_fences(const struct matcher *matcher, const struct tg_moment *fenced,
                             const struct slot *slot)
{
    int64_t end = slot->end + matcher->guesses[fenced->clock].offset;
    return end >= fenced->fence_before && end <= fenced->fence_after;
}

/* Rooted collectives need not overlap. A step bounds where their sides can be, and so do the collectives
 * around them. With neither, order is all there is, and it holds only if no rank lacks any. */
static bool are_in_one_round(const struct matcher *matcher, const struct slot *a, const struct slot *b)
{
    double by_steps = tg_step_evidence(a->first, b->first);
    if (by_steps != 0)
        return by_steps > 0;
    if (b->first->fence_before == INT64_MIN && b->first->fence_after == INT64_MAX &&
        !matcher->has_equal_counts)
        return false;
    return is_within_fences(matcher, a->first, b) && is_within_fences(matcher, b->first, a);
}

static bool may_pair(const struct matcher *matcher, const struct slot *a, const struct slot *b)
{
    int64_t tolerance = matcher->tolerance + a->scatter + b->scatter;
    bool a_may_wait = a->end + tolerance >= b->start, b_may_wait = b->end + tolerance >= a->start;
    if (!tg_moments_agree(a->first, b->first))
        return false;
    /* A send can be over before its receive begins, and so can the part of a root, or of all but the root. */
    enum tg_operation_kind kind = a->first->exchange->kind;
    if (tg_operation_pattern(kind) == TG_PATTERN_MESSAGE)
        return kind == TG_SEND ? b_may_wait : a_may_wait;
    if (tg_is_rooted(a->first) && are_in_one_round(matcher, a, b))
        return true;
    return (a->end >= b->start && b->end >= a->start) ||
           (a->end <= b->end + tolerance && b->end <= a->end + tolerance);
}

static double chain_weight(const struct matcher *matcher, uint32_t candidate)
{
    return candidate == NOBODY ? 0 : matcher->candidates.items[candidate].weight;
}

static uint32_t best_chain_before(const struct matcher *matcher, size_t slot)
{
    uint32_t best = NOBODY;
    for (; slot > 0; slot &= slot - 1)
        if (chain_weight(matcher, matcher->best_chains.items[slot - 1]) > chain_weight(matcher, best))
            best = matcher->best_chains.items[slot - 1];
    return best;
}

static void consider(struct matcher *matcher, const struct tg_series *series, uint32_t moment, size_t index)
{
    struct slot own = slot_for(matcher, &series->moments[moment]);
    if (index >= matcher->slots.count || !may_pair(matcher, &matcher->slots.items[index], &own))
        return;
    const struct slot *slot = &matcher->slots.items[index];
    int64_t distance = own.end / 2 - slot->end / 2;
    double weight = 10 + tg_step_evidence(slot->first, own.first) +
                    2 * fmax(tg_closeness(own.first, series->spacing / 2, distance) - 2, 0) +
                    (slot->end >= own.start && own.end >= slot->start) / 4.0;
    uint32_t before = best_chain_before(matcher, index);
    TG_APPEND(matcher->candidates,
              (struct candidate){(uint32_t)index, moment, before, weight + chain_weight(matcher, before)});
}

static void add_candidates(struct matcher *matcher, const struct tg_series *series, uint32_t moment)
{
    struct slot own = slot_for(matcher, &series->moments[moment]);
    size_t first = matcher->candidates.count, count = matcher->slots.count;
    size_t middle = TG_COUNT_UP_TO(matcher->slots.items, count, end, own.end);
    size_t low = middle - TG_MIN(middle, REACH), high = middle + REACH;
    for (size_t index = low; index < high; index++)
        consider(matcher, series, moment, index);
    /* Many sends can be under way at once. */
    size_t in_order[] = {moment, count == series->count ? SIZE_MAX : moment + count - series->count};
    for (size_t i = 0; i < TG_COUNT(in_order); i++)
        if (in_order[i] < low || in_order[i] >= high)
            consider(matcher, series, moment, in_order[i]);
    for (size_t i = first; i < matcher->candidates.count; i++)
        for (size_t node = matcher->candidates.items[i].slot + 1; node <= count; node += node & -node)
            if (matcher->candidates.items[i].weight >
                chain_weight(matcher, matcher->best_chains.items[node - 1]))
                matcher->best_chains.items[node - 1] = (uint32_t)i;
}

/* The heaviest chain of pairs that keeps the order of both. */
static void pair_by_time(struct matcher *matcher, const struct tg_series *series)
{
    matcher->has_equal_counts = series->count == matcher->slots.count;
    matcher->candidates.count = matcher->best_chains.count = 0;
    for (size_t i = 0; i < matcher->slots.count; i++)
        TG_APPEND(matcher->best_chains, NOBODY);
    for (uint32_t moment = 0; moment < series->count; moment++)
        if (matcher->slot_of.items[moment] == NOBODY)
            add_candidates(matcher, series, moment);
    for (uint32_t at = best_chain_before(matcher, matcher->slots.count); at != NOBODY;
         at = matcher->candidates.items[at].before)
        matcher->slot_of.items[matcher->candidates.items[at].moment] = matcher->candidates.items[at].slot;
}

/* False unless every side has a number. */
static bool pair_by_number(struct matcher *matcher, const struct tg_series *series)
{
    tg_map_clear(&matcher->numbered);
    for (size_t i = 0; i < matcher->slots.count; i++)
        *tg_map_add(&matcher->numbered, (uint64_t)matcher->slots.items[i].first->exchange->number) = i;
    bool are_numbered = !tg_map_find(&matcher->numbered, (uint64_t)TG_NONE) &&
                        matcher->numbered.count == matcher->slots.count;
    for (size_t i = 0; i < series->count; i++)
        are_numbered &= series->moments[i].exchange->number != TG_NONE;
    for (size_t i = 0; are_numbered && i < series->count; i++) {
        uint64_t number = (uint64_t)series->moments[i].exchange->number;
        const uint64_t *slot = tg_map_find(&matcher->numbered, number);
        matcher->slot_of.items[i] = slot ? (uint32_t)*slot : NOBODY;
        tg_map_remove(&matcher->numbered, number);
    }
    return are_numbered;
}

/* Sides with no partner become slots, in an order that keeps both the series' and the slots'. */
static void merge(struct matcher *matcher, const struct tg_series *series)
{
    const struct slot *slots = matcher->slots.items;
    const uint32_t *slot_of = matcher->slot_of.items;
    size_t taken = 0, next_pair = 0;
    matcher->merged.count = 0;
    for (size_t i = 0; i < series->count; i++) {
        struct slot own = slot_for(matcher, &series->moments[i]);
        for (next_pair = TG_MAX(next_pair, i); next_pair < series->count && slot_of[next_pair] == NOBODY;)
            next_pair++;
        size_t limit = next_pair < series->count ? slot_of[next_pair] : matcher->slots.count;
        while (slot_of[i] == NOBODY ? taken < limit && slots[taken].end <= own.end : taken <= limit)
            TG_APPEND(matcher->merged, slots[taken++]);
        if (slot_of[i] == NOBODY) {
            own.id = (uint32_t)matcher->numbers.count++;
            TG_APPEND(matcher->merged, own);
        }
        series->moments[i].meeting = slot_of[i] == NOBODY ? own.id : slots[slot_of[i]].id;
        matcher->pairing.pairs += slot_of[i] != NOBODY;
    }
    while (taken < matcher->slots.count)
        TG_APPEND(matcher->merged, slots[taken++]);
    struct slots spare = matcher->slots;
    matcher->slots = matcher->merged;
    matcher->merged = spare;
}

static void pair_channel(struct matcher *matcher, const struct tg_series *first, size_t size)
{
    size_t longest = 0;
    matcher->slots.count = matcher->numbers.count = 0;
    for (const struct tg_series *series = first; series < first + size; series++) {
        matcher->slot_of.count = 0;
        for (size_t i = 0; i < series->count; i++)
            TG_APPEND(matcher->slot_of, NOBODY);
        if (series > first && !pair_by_number(matcher, series))
            pair_by_time(matcher, series);
        merge(matcher, series);
        matcher->pairing.most_pairs += series->count;
        longest = TG_MAX(longest, series->count);
    }
    matcher->pairing.most_pairs -= longest;
    TG_RESERVE(matcher->numbers, matcher->slots.count);
    for (size_t i = 0; i < matcher->slots.count; i++)
        matcher->numbers.items[matcher->slots.items[i].id] = matcher->pairing.meeting_count++;
    for (const struct tg_series *series = first; series < first + size; series++)
        for (size_t i = 0; i < series->count; i++)
            series->moments[i].meeting = matcher->numbers.items[series->moments[i].meeting];
}

struct tg_pairing tg_pair_window(struct tg_window *window, const struct tg_offset_guess *guesses)
{
    struct matcher matcher = {guesses};
    for (size_t first = 0, size; first < window->series.count; first += size) {
        const struct tg_series *series = &window->series.items[first];
        const struct tg_recording *recording = &window->recordings[series->moments->clock];
        matcher.tolerance = TIMING_ERROR + tg_drift(recording->end - recording->begin, USUAL_DRIFT_PPM);
        size = tg_channel_size(window, series);
        pair_channel(&matcher, series, size);
    }
    free(matcher.slots.items);
    free(matcher.merged.items);
    free(matcher.candidates.items);
    free(matcher.best_chains.items);
    free(matcher.slot_of.items);
    free(matcher.numbers.items);
    tg_map_free(&matcher.numbered);
    return matcher.pairing;
}

struct turn {
    uint64_t counter;
    int64_t last_post;
    uint32_t meeting;
};

static int compare_turns(const void *left, const void *right)
{
    const struct turn *a = left, *b = right;
    return a->last_post != b->last_post ? TG_COMPARE(a->last_post, b->last_post)
                                        : TG_COMPARE(a->meeting, b->meeting);
}

/* Messages count on their channel, in its order. Collectives count in their group, as they were posted. */
void tg_number_window(struct tg_window *window, const struct tg_offset_guess *guesses, uint32_t meeting_count,
                      struct tg_map *counters)
{
    struct turn *turns = tg_allocate(meeting_count, sizeof *turns);
    int64_t *sequences = tg_allocate(meeting_count, sizeof *sequences);
    for (uint32_t i = 0; i < meeting_count; i++)
        turns[i] = (struct turn){0, INT64_MIN, i};
    for (size_t i = 0; i < window->moments.count; i++) {
        const struct tg_moment *moment = &window->moments.items[i];
        struct turn *turn = &turns[moment->meeting];
        bool is_message = tg_operation_pattern(moment->exchange->kind) == TG_PATTERN_MESSAGE;
        int64_t posted =
            window->recordings[moment->clock].base + moment->exchange->posted - guesses[moment->clock].offset;
        turn->counter = is_message ? moment->channel : moment->exchange->group;
        turn->last_post = is_message ? INT64_MIN : TG_MAX(turn->last_post, posted);
    }
    tg_sort(turns, meeting_count, sizeof *turns, compare_turns);
    for (uint32_t i = 0; i < meeting_count; i++)
        sequences[turns[i].meeting] = (int64_t)(*tg_map_add(counters, turns[i].counter))++;
    for (size_t i = 0; i < window->moments.count; i++) {
        const struct tg_moment *moment = &window->moments.items[i];
        const struct tg_group *group = tg_group_of(window, moment);
        if (!group->is_exported && !tg_group_is_unnamed(group))
            moment->exchange->sequence = sequences[moment->meeting];
    }
    free(turns);
    free(sequences);
}
