#include "import/alignment/guesses.h"

#include <math.h>

#include "core/clock.h"
#include "import/json/numbers.h"

/* The largest shift reaches from 1970 to 2034, and leaves room to add three offsets and a time. */
#define MAX_SHIFT (TG_MAX_TIME / 8 * 7)

enum {
    MAX_SAMPLES = 64, /* A shift is scored on at most this many endpoints, */
    ANCHORS = 6,      /* of which this many propose shifts. */
    NEAR = 2,         /* An anchor tries this many endpoints on each side of its likely partner, */
    FAR = 256,        /* or this many, if no near one fits well. */
    MIN_SAMPLES = 6,  /* Fewer endpoints say no more than chance does. */
    STEADIER = 8,     /* Within a group, the ranks' ends are this many times steadier than their starts. */
};

/* These are two rank traces' series on one channel. */
struct series_pair {
    const struct tg_series *a, *b;
};

struct sample {
    struct series_pair series_pair;
    size_t index; /* in a */
};

/* A link is the best shift between two rank traces. */
struct link {
    uint32_t a, b;
    int64_t shift, scatter; /* The shift is how far b's clock is ahead of a's. */
    double evidence;
};

struct search {
    struct sample samples[MAX_SAMPLES];
    int64_t distances[MAX_SAMPLES]; /* between the ends that coincide under the last shift */
    size_t count, coinciding;
    int64_t best;
    double best_score;
};

static size_t first_ending_after(const struct tg_series *series, int64_t time)
{
    return TG_COUNT_UP_TO(series->endpoints, series->count, end, time);
}

/* Returns the evidence that the sample has a partner under this shift, and notes how far that one is off. */
static double score_sample(struct search *search, const struct sample *sample, int64_t shift)
{
    const struct tg_timed_endpoint *a = &sample->series_pair.a->endpoints[sample->index];
    const struct tg_series *others = sample->series_pair.b;
    size_t middle = first_ending_after(others, a->end + shift);
    double best = 0;
    for (size_t i = middle - TG_MIN(middle, NEAR); i < TG_MIN(middle + NEAR, others->count); i++) {
        const struct tg_timed_endpoint *b = &others->endpoints[i];
        int64_t distance = b->end - shift - a->end;
        bool overlap = b->start - shift <= a->end && a->start <= b->end - shift;
        if (!tg_endpoints_agree(a, b) || tg_step_evidence(a, b) < 0 ||
            (!overlap && llabs(distance) > TG_MILLISECOND))
            continue;
        double score = tg_closeness(a, sample->series_pair.a->spacing, distance);
        if (overlap || score > 1)
            score += 1 + tg_step_evidence(a, b) + (a->operation->number != TG_NONE ? 20 : 0);
        if (score > best)
            search->distances[search->coinciding] = distance;
        best = fmax(best, score);
    }
    if (best > 0)
        search->coinciding++;
    return best;
}

/* Any shift can make one pair of ends coincide, so a shift other than 0 starts with a penalty. */
static double score(struct search *search, int64_t shift)
{
    double total = shift ? -2 - log1p(fabs((double)shift) / (10 * TG_MICROSECOND)) : 0;
    search->coinciding = 0;
    for (size_t i = 0; i < search->count; i++)
        total += score_sample(search, &search->samples[i], shift);
    return total;
}

static void try_shift(struct search *search, int64_t shift)
{
    if (llabs(shift) > MAX_SHIFT || (shift == search->best && shift != 0))
        return;
    double found = score(search, shift);
    if (found > search->best_score) {
        search->best_score = found;
        search->best = shift;
    }
}

static void try_around(struct search *search, const struct sample *anchor, int64_t middle, int64_t reach)
{
    const struct tg_timed_endpoint *a = &anchor->series_pair.a->endpoints[anchor->index];
    const struct tg_series *others = anchor->series_pair.b;
    for (int64_t i = TG_MAX(middle - reach, 0); i <= middle + reach && i < (int64_t)others->count; i++)
        if (tg_endpoints_agree(a, &others->endpoints[i]) && tg_step_evidence(a, &others->endpoints[i]) >= 0)
            try_shift(search, others->endpoints[i].end - a->end);
}

/* Returns the index at which the series reaches the operation's sequence number, or else its step. */
static int64_t index_reaching(const struct tg_series *series, const struct tg_file_operation *wanted)
{
    size_t low = 0;
    for (size_t high = series->count; low < high;) {
        const struct tg_file_operation *middle = series->endpoints[low + (high - low) / 2].operation;
        if (wanted->number != TG_NONE ? middle->number < wanted->number : middle->step < wanted->step)
            low += (high - low) / 2 + 1;
        else
            high = low + (high - low) / 2;
    }
    return (int64_t)low;
}

/* The anchor's partner is likely at the same index from the front, or from the back, or by sequence number or
 * step, or else at the same time. */
static void try_anchor(struct search *search, const struct sample *anchor, int64_t reach)
{
    const struct tg_series *a = anchor->series_pair.a, *b = anchor->series_pair.b;
    const struct tg_timed_endpoint *endpoint = &a->endpoints[anchor->index];
    int64_t index = (int64_t)anchor->index;
    int64_t indices[] = {index, index + (int64_t)b->count - (int64_t)a->count,
                         index + index_reaching(b, endpoint->operation) -
                             index_reaching(a, endpoint->operation),
                         (int64_t)first_ending_after(b, endpoint->end)};
    for (size_t i = 0; i < TG_COUNT(indices); i++) {
        bool is_new = true;
        for (size_t k = 0; k < i; k++)
            is_new &= llabs(indices[i] - indices[k]) > reach / 2;
        if (is_new)
            try_around(search, anchor, indices[i], reach);
    }
}

/* The samples are spread evenly over all the pairs' first series. */
static void choose_samples(struct search *search, const struct series_pair *pairs, size_t count)
{
    size_t total = 0, passed = 0;
    for (size_t i = 0; i < count; i++)
        total += pairs[i].a->count;
    search->count = TG_MIN(total, MAX_SAMPLES);
    for (size_t i = 0; i < search->count; i++) {
        size_t position = i * (total - 1) / TG_MAX(search->count - 1, 1);
        for (; position - passed >= pairs->a->count; pairs++)
            passed += pairs->a->count;
        search->samples[i] = (struct sample){*pairs, position - passed};
    }
}

static struct link find_link(const struct series_pair *pairs, size_t count)
{
    struct search search = {0};
    choose_samples(&search, pairs, count);
    try_shift(&search, 0);
    size_t anchors = TG_MIN(search.count, ANCHORS);
    for (size_t i = 0; i < anchors; i++)
        try_anchor(&search, &search.samples[(2 * i + 1) * search.count / (2 * anchors)], NEAR);
    /* An exact fit scores several points for each sample. Anything less is worth a wider search. */
    for (size_t i = 1; i <= 2 && anchors > 0 && search.best_score < 4.0 * (double)search.count; i++)
        try_anchor(&search, &search.samples[i * search.count / 3], FAR);
    score(&search, search.best);
    int64_t centre = tg_median(search.distances, search.coinciding);
    for (size_t i = 0; i < search.coinciding; i++)
        search.distances[i] = llabs(search.distances[i] - centre);
    int64_t scatter = TG_MIN(tg_median(search.distances, search.coinciding), TG_SECOND);
    return (struct link){pairs->a->endpoints->rank_trace, pairs->b->endpoints->rank_trace,
                         search.best ? search.best + centre : 0, 3 * scatter, search.best_score};
}

static const struct tg_timed_endpoint *nearest_end(const struct tg_series *series, int64_t time)
{
    size_t next = TG_MIN(first_ending_after(series, time), series->count - 1);
    const struct tg_timed_endpoint *after = &series->endpoints[next];
    return next > 0 && time - after[-1].end < after->end - time ? after - 1 : after;
}

/* Some shift also brings two groups' ends together, if they run the same program. But only within a group do
 * the ends stay together while the starts move against each other. */
static bool share_group_under(const struct tg_series *a, const struct tg_series *b, int64_t shift)
{
    int64_t starts_moved[MAX_SAMPLES], ends_moved[MAX_SAMPLES], start_lead = 0, end_lead = 0;
    size_t samples = TG_MIN(a->count, MAX_SAMPLES), coinciding = 0;
    for (size_t i = 0; i < samples; i++) {
        const struct tg_timed_endpoint *own = &a->endpoints[i * a->count / samples];
        const struct tg_timed_endpoint *other = nearest_end(b, own->end + shift);
        if (other->start - shift > own->end + TG_GPU_CLOCK_ERROR ||
            own->start > other->end - shift + TG_GPU_CLOCK_ERROR)
            continue;
        starts_moved[coinciding] = llabs(other->start - shift - own->start - start_lead);
        ends_moved[coinciding++] = llabs(other->end - shift - own->end - end_lead);
        start_lead = other->start - shift - own->start;
        end_lead = other->end - shift - own->end;
    }
    int64_t jitter = tg_median(ends_moved, coinciding);
    return coinciding > MIN_SAMPLES && 4 * coinciding >= 3 * samples && jitter <= TG_KERNEL_JITTER &&
           jitter < tg_median(starts_moved, coinciding) / STEADIER;
}

bool tg_series_share_group(const struct tg_series *a, const struct tg_series *b)
{
    return TG_MIN(a->count, b->count) > MIN_SAMPLES &&
           share_group_under(a, b, find_link(&(struct series_pair){a, b}, 1).shift);
}

/* A rank that comes late to a rooted collective also leaves it late, just as if its clock were ahead. So
 * rooted collectives are left out if enough others remain. Returns how many pairs of series are kept. */
static size_t drop_rooted(struct series_pair *pairs, size_t count)
{
    size_t others = 0, kept = 0;
    for (size_t i = 0; i < count; i++)
        others += tg_is_rooted(pairs[i].a->endpoints) ? 0 : pairs[i].a->count;
    for (size_t i = 0; i < count; i++)
        if (others < MIN_SAMPLES || !tg_is_rooted(pairs[i].a->endpoints))
            pairs[kept++] = pairs[i];
    return kept;
}

static int compare_pairs(const void *left, const void *right)
{
    const struct series_pair *x = left, *y = right;
    uint32_t xa = x->a->endpoints->rank_trace, ya = y->a->endpoints->rank_trace,
             xb = x->b->endpoints->rank_trace, yb = y->b->endpoints->rank_trace;
    return xa != ya ? TG_COMPARE(xa, ya) : xb != yb ? TG_COMPARE(xb, yb) : TG_COMPARE(x->a, y->a);
}

static int strongest_first(const void *left, const void *right)
{
    const struct link *x = left, *y = right;
    return x->evidence != y->evidence ? TG_COMPARE(y->evidence, x->evidence)
           : x->a != y->a             ? TG_COMPARE(x->a, y->a)
                                      : TG_COMPARE(x->b, y->b);
}

/* This is Kruskal's algorithm: a link that connects two sets of rank traces shifts the later set. `first`
 * holds the first rank trace of each one's set. */
static void follow_links(const struct link *links, size_t count, size_t rank_trace_count,
                         struct tg_offset_guess *guesses)
{
    uint32_t *first = tg_allocate(rank_trace_count, sizeof *first);
    for (uint32_t clock = 0; clock < rank_trace_count; clock++)
        first[clock] = clock;
    for (const struct link *link = links; count > 0; link++, count--) {
        if (first[link->a] == first[link->b] || link->evidence <= 0)
            continue;
        uint32_t stays = TG_MIN(first[link->a], first[link->b]),
                 moves = TG_MAX(first[link->a], first[link->b]);
        int64_t error = guesses[link->a].offset + link->shift - guesses[link->b].offset;
        int64_t move = moves == first[link->b] ? error : -error;
        for (size_t clock = moves; clock < rank_trace_count; clock++) {
            if (first[clock] != moves)
                continue;
            first[clock] = stays;
            guesses[clock].offset = TG_MAX(TG_MIN(guesses[clock].offset + move, MAX_SHIFT), -MAX_SHIFT);
            guesses[clock].scatter = TG_MAX(guesses[clock].scatter, link->scatter);
        }
    }
    free(first);
}

void tg_guess_offsets(const struct tg_window *window, struct tg_offset_guess *guesses)
{
    TG_ARRAY(struct series_pair) pairs = {0};
    TG_ARRAY(struct link) links = {0};
    for (size_t first = 0, size; first < window->series.count; first += size) {
        const struct tg_series *series = &window->series.items[first];
        const struct tg_group *group = tg_group_of(window, series->endpoints);
        size = tg_channel_series_count(window, series);
        for (size_t i = 1; i < size && !group->is_assumed && !group->is_exported; i++) {
            TG_APPEND(pairs, (struct series_pair){series, series + i});
            if (i > 1)
                TG_APPEND(pairs, (struct series_pair){series + i - 1, series + i});
        }
    }
    TG_SORT(pairs, compare_pairs);
    for (size_t first = 0, end = 0; first < pairs.count; first = end) {
        struct series_pair *series_pair = &pairs.items[first];
        while (end < pairs.count &&
               pairs.items[end].a->endpoints->rank_trace == series_pair->a->endpoints->rank_trace &&
               pairs.items[end].b->endpoints->rank_trace == series_pair->b->endpoints->rank_trace)
            end++;
        TG_APPEND(links, find_link(series_pair, drop_rooted(series_pair, end - first)));
    }
    TG_SORT(links, strongest_first);
    follow_links(links.items, links.count, window->rank_trace_count, guesses);
    free(pairs.items);
    free(links.items);
}
