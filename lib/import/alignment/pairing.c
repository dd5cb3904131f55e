#include "import/alignment/pairing.h"

#include <math.h>

#include "core/clock.h"

#define NO_INDEX UINT32_MAX

/* Endpoints that do not overlap may still match, if they end within this error and the usual drift over their
 * rank trace. The drift is no bound, as the driver's maximum is: a larger one would admit false matches. */
#define TIMING_ERROR (50 * TG_MICROSECOND)
#define USUAL_DRIFT_PPM 50

/* An endpoint tries this many candidates on each side of its own end. */
#define REACH 6

/* A candidate match is known by its first endpoint. Its times have the guessed offset removed. */
struct candidate {
    int64_t start, end, scatter;
    const struct tg_timed_endpoint *first;
    uint32_t id;
};

struct candidates {
    struct candidate *items;
    size_t count, capacity;
};

/* A possible pair of a candidate and an endpoint. `weight` is that of the best chain of pairs that keeps the
 * order of both and ends with this pair, and `before` is the pair before it in that chain. */
struct pair {
    uint32_t candidate, endpoint, before;
    double weight;
};

struct pairer {
    const struct tg_offset_guess *guesses;
    int64_t tolerance;
    bool has_equal_counts; /* The series in hand has as many endpoints as there are candidates. */
    struct candidates candidates, merged;
    TG_ARRAY(struct pair) pairs;
    TG_ARRAY(uint32_t) best_chains;  /* a Fenwick tree over the candidates */
    TG_ARRAY(uint32_t) candidate_of; /* by endpoint of the series in hand */
    TG_ARRAY(uint32_t) numbers;      /* the number of the match, by a candidate's id */
    struct tg_map numbered;          /* candidates by the files' own sequence numbers */
    struct tg_pairing pairing;
};

static struct candidate candidate_for(const struct pairer *pairer, const struct tg_timed_endpoint *endpoint)
{
    const struct tg_offset_guess *guess = &pairer->guesses[endpoint->rank_trace];
    return (struct candidate){endpoint->start - guess->offset, endpoint->end - guess->offset, guess->scatter,
                              endpoint};
}

static bool is_between_syncs(const struct pairer *pairer, const struct tg_timed_endpoint *rooted,
                             const struct candidate *candidate)
{
    int64_t end = candidate->end + pairer->guesses[rooted->rank_trace].offset;
    return end >= rooted->previous_sync && end <= rooted->next_sync;
}

/* The endpoints of a rooted collective need not overlap. Their step limits where they can be, and so do the
 * synchronising collectives around them. With neither, only their order is left, which holds only if no rank
 * lacks any. */
static bool are_in_one_round(const struct pairer *pairer, const struct candidate *a,
                             const struct candidate *b)
{
    double by_steps = tg_step_evidence(a->first, b->first);
    if (by_steps != 0)
        return by_steps > 0;
    if (b->first->previous_sync == INT64_MIN && b->first->next_sync == INT64_MAX && !pairer->has_equal_counts)
        return false;
    return is_between_syncs(pairer, a->first, b) && is_between_syncs(pairer, b->first, a);
}

static bool may_pair(const struct pairer *pairer, const struct candidate *a, const struct candidate *b)
{
    int64_t tolerance = pairer->tolerance + a->scatter + b->scatter;
    bool a_may_wait = a->end + tolerance >= b->start, b_may_wait = b->end + tolerance >= a->start;
    if (!tg_endpoints_agree(a->first, b->first))
        return false;
    /* A send can be over before its receive begins. */
    enum tg_operation_kind kind = a->first->operation->kind;
    if (tg_operation_pattern(kind) == TG_PATTERN_MESSAGE)
        return kind == TG_SEND ? b_may_wait : a_may_wait;
    if (tg_is_rooted(a->first) && are_in_one_round(pairer, a, b))
        return true;
    return (a->end >= b->start && b->end >= a->start) ||
           (a->end <= b->end + tolerance && b->end <= a->end + tolerance);
}

static double chain_weight(const struct pairer *pairer, uint32_t pair)
{
    return pair == NO_INDEX ? 0 : pairer->pairs.items[pair].weight;
}

static uint32_t best_chain_before(const struct pairer *pairer, size_t candidate)
{
    uint32_t best = NO_INDEX;
    for (; candidate > 0; candidate &= candidate - 1)
        if (chain_weight(pairer, pairer->best_chains.items[candidate - 1]) > chain_weight(pairer, best))
            best = pairer->best_chains.items[candidate - 1];
    return best;
}

static void consider(struct pairer *pairer, const struct tg_series *series, uint32_t endpoint, size_t index)
{
    struct candidate own = candidate_for(pairer, &series->endpoints[endpoint]);
    if (index >= pairer->candidates.count || !may_pair(pairer, &pairer->candidates.items[index], &own))
        return;
    const struct candidate *candidate = &pairer->candidates.items[index];
    int64_t distance = own.end / 2 - candidate->end / 2;
    bool overlap = candidate->end >= own.start && own.end >= candidate->start;
    /* The constant favours more pairs over better ones. An overlap only breaks ties. */
    double weight = 10 + tg_step_evidence(candidate->first, own.first) +
                    2 * fmax(tg_closeness(own.first, series->spacing / 2, distance) - 2, 0) +
                    (overlap ? 0.25 : 0);
    uint32_t before = best_chain_before(pairer, index);
    TG_APPEND(pairer->pairs,
              (struct pair){(uint32_t)index, endpoint, before, weight + chain_weight(pairer, before)});
}

static void add_pairs(struct pairer *pairer, const struct tg_series *series, uint32_t endpoint)
{
    struct candidate own = candidate_for(pairer, &series->endpoints[endpoint]);
    size_t first = pairer->pairs.count, count = pairer->candidates.count;
    size_t middle = TG_COUNT_UP_TO(pairer->candidates.items, count, end, own.end);
    size_t low = middle - TG_MIN(middle, REACH), high = middle + REACH;
    for (size_t index = low; index < high; index++)
        consider(pairer, series, endpoint, index);
    /* Many sends can be under way at once, so the partner may be far off in time. The candidates at the same
     * index from the front and from the back are tried too. */
    size_t in_order[] = {endpoint, count == series->count ? SIZE_MAX : endpoint + count - series->count};
    for (size_t i = 0; i < TG_COUNT(in_order); i++)
        if (in_order[i] < low || in_order[i] >= high)
            consider(pairer, series, endpoint, in_order[i]);
    for (size_t i = first; i < pairer->pairs.count; i++)
        for (size_t node = pairer->pairs.items[i].candidate + 1; node <= count; node += node & -node)
            if (pairer->pairs.items[i].weight > chain_weight(pairer, pairer->best_chains.items[node - 1]))
                pairer->best_chains.items[node - 1] = (uint32_t)i;
}

/* Chooses the heaviest chain of pairs that keeps the order of both the series and the candidates. */
static void pair_by_time(struct pairer *pairer, const struct tg_series *series)
{
    pairer->has_equal_counts = series->count == pairer->candidates.count;
    pairer->pairs.count = pairer->best_chains.count = 0;
    for (size_t i = 0; i < pairer->candidates.count; i++)
        TG_APPEND(pairer->best_chains, NO_INDEX);
    for (uint32_t endpoint = 0; endpoint < series->count; endpoint++)
        if (pairer->candidate_of.items[endpoint] == NO_INDEX)
            add_pairs(pairer, series, endpoint);
    for (uint32_t at = best_chain_before(pairer, pairer->candidates.count); at != NO_INDEX;
         at = pairer->pairs.items[at].before)
        pairer->candidate_of.items[pairer->pairs.items[at].endpoint] = pairer->pairs.items[at].candidate;
}

/* Returns false, and pairs nothing, unless every endpoint and every candidate has a sequence number. */
static bool pair_by_number(struct pairer *pairer, const struct tg_series *series)
{
    tg_map_clear(&pairer->numbered);
    for (size_t i = 0; i < pairer->candidates.count; i++)
        *tg_map_add(&pairer->numbered, (uint64_t)pairer->candidates.items[i].first->operation->number) = i;
    bool are_numbered = !tg_map_find(&pairer->numbered, (uint64_t)TG_NONE) &&
                        pairer->numbered.count == pairer->candidates.count;
    for (size_t i = 0; i < series->count; i++)
        are_numbered &= series->endpoints[i].operation->number != TG_NONE;
    for (size_t i = 0; are_numbered && i < series->count; i++) {
        uint64_t number = (uint64_t)series->endpoints[i].operation->number;
        const uint64_t *candidate = tg_map_find(&pairer->numbered, number);
        pairer->candidate_of.items[i] = candidate ? (uint32_t)*candidate : NO_INDEX;
        tg_map_remove(&pairer->numbered, number);
    }
    return are_numbered;
}

/* Endpoints with no partner become candidates, in an order that keeps both the series' and the candidates'.
 */
static void merge(struct pairer *pairer, const struct tg_series *series)
{
    const struct candidate *candidates = pairer->candidates.items;
    const uint32_t *candidate_of = pairer->candidate_of.items;
    size_t taken = 0, next_pair = 0;
    pairer->merged.count = 0;
    for (size_t i = 0; i < series->count; i++) {
        struct candidate own = candidate_for(pairer, &series->endpoints[i]);
        for (next_pair = TG_MAX(next_pair, i);
             next_pair < series->count && candidate_of[next_pair] == NO_INDEX;)
            next_pair++;
        size_t limit = next_pair < series->count ? candidate_of[next_pair] : pairer->candidates.count;
        while (candidate_of[i] == NO_INDEX ? taken < limit && candidates[taken].end <= own.end
                                           : taken <= limit)
            TG_APPEND(pairer->merged, candidates[taken++]);
        if (candidate_of[i] == NO_INDEX) {
            own.id = (uint32_t)pairer->numbers.count++;
            TG_APPEND(pairer->merged, own);
        }
        series->endpoints[i].match = candidate_of[i] == NO_INDEX ? own.id : candidates[candidate_of[i]].id;
        if (candidate_of[i] != NO_INDEX)
            pairer->pairing.pairs++;
    }
    while (taken < pairer->candidates.count)
        TG_APPEND(pairer->merged, candidates[taken++]);
    struct candidates spare = pairer->candidates;
    pairer->candidates = pairer->merged;
    pairer->merged = spare;
}

static void pair_channel(struct pairer *pairer, const struct tg_series *first, size_t size)
{
    size_t longest = 0;
    pairer->candidates.count = pairer->numbers.count = 0;
    for (const struct tg_series *series = first; series < first + size; series++) {
        pairer->candidate_of.count = 0;
        for (size_t i = 0; i < series->count; i++)
            TG_APPEND(pairer->candidate_of, NO_INDEX);
        if (series > first && !pair_by_number(pairer, series))
            pair_by_time(pairer, series);
        merge(pairer, series);
        pairer->pairing.max_pairs += series->count;
        longest = TG_MAX(longest, series->count);
    }
    pairer->pairing.max_pairs -= longest;
    TG_RESERVE(pairer->numbers, pairer->candidates.count);
    for (size_t i = 0; i < pairer->candidates.count; i++)
        pairer->numbers.items[pairer->candidates.items[i].id] = pairer->pairing.match_count++;
    for (const struct tg_series *series = first; series < first + size; series++)
        for (size_t i = 0; i < series->count; i++)
            series->endpoints[i].match = pairer->numbers.items[series->endpoints[i].match];
}

struct tg_pairing tg_pair_window(struct tg_window *window, const struct tg_offset_guess *guesses)
{
    struct pairer pairer = {guesses};
    for (size_t first = 0, size; first < window->series.count; first += size) {
        const struct tg_series *series = &window->series.items[first];
        const struct tg_rank_trace *rank_trace = &window->rank_traces[series->endpoints->rank_trace];
        pairer.tolerance = TIMING_ERROR + tg_drift(rank_trace->end - rank_trace->begin, USUAL_DRIFT_PPM);
        size = tg_channel_series_count(window, series);
        pair_channel(&pairer, series, size);
    }
    free(pairer.candidates.items);
    free(pairer.merged.items);
    free(pairer.pairs.items);
    free(pairer.best_chains.items);
    free(pairer.candidate_of.items);
    free(pairer.numbers.items);
    tg_map_free(&pairer.numbered);
    return pairer.pairing;
}

struct numbering {
    uint64_t counter;
    int64_t last_post;
    uint32_t match;
};

static int compare_numberings(const void *left, const void *right)
{
    const struct numbering *a = left, *b = right;
    return a->last_post != b->last_post ? TG_COMPARE(a->last_post, b->last_post)
                                        : TG_COMPARE(a->match, b->match);
}

/* Messages are numbered on their channel, in its order. Collectives are numbered in their group, by their
 * last post. */
void tg_number_window(struct tg_window *window, const struct tg_offset_guess *guesses, uint32_t match_count,
                      struct tg_map *counters)
{
    struct numbering *numberings = tg_allocate(match_count, sizeof *numberings);
    int64_t *sequences = tg_allocate(match_count, sizeof *sequences);
    for (uint32_t i = 0; i < match_count; i++)
        numberings[i] = (struct numbering){0, INT64_MIN, i};
    for (size_t i = 0; i < window->endpoints.count; i++) {
        const struct tg_timed_endpoint *endpoint = &window->endpoints.items[i];
        struct numbering *numbering = &numberings[endpoint->match];
        bool is_message = tg_operation_pattern(endpoint->operation->kind) == TG_PATTERN_MESSAGE;
        int64_t posted = window->rank_traces[endpoint->rank_trace].base + endpoint->operation->posted -
                         guesses[endpoint->rank_trace].offset;
        numbering->counter = is_message ? endpoint->channel : endpoint->operation->group;
        numbering->last_post = is_message ? INT64_MIN : TG_MAX(numbering->last_post, posted);
    }
    tg_sort(numberings, match_count, sizeof *numberings, compare_numberings);
    for (uint32_t i = 0; i < match_count; i++)
        sequences[numberings[i].match] = (int64_t)(*tg_map_add(counters, numberings[i].counter))++;
    for (size_t i = 0; i < window->endpoints.count; i++) {
        const struct tg_timed_endpoint *endpoint = &window->endpoints.items[i];
        const struct tg_group *group = tg_group_of(window, endpoint);
        if (!group->is_exported && !tg_group_is_unnamed(group))
            endpoint->operation->sequence = sequences[endpoint->match];
    }
    free(numberings);
    free(sequences);
}
