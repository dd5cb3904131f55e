#include "analysis/track_group.h"

#include <math.h>

#include "core/clock.h"

enum {
    REACH = 4,             /* This many visits before and after an end are tried as its counterpart. */
    SAMPLES = 32,          /* This many of a track's visits are used to find a partner's shift. */
    MIN_OVERLAPS = 3,      /* A group smaller than the job needs this many overlapping visits. */
    MIN_TO_SPLIT = 8,      /* Telling groups in lockstep apart needs this many. */
    OVERLAPS_PER_MISS = 8, /* A member may miss one operation in this many, because events can be lost. */
    MISSES_TRIED = 32,     /* After this many further misses, a rank is not followed any longer. */
    CLOSER = 4,            /* A rank ends this many times nearer to its own group than to another. */
};

static size_t first_ending_after(const struct tg_visits *visits, int64_t time)
{
    return TG_COUNT_UP_TO(visits->items, visits->count, end, time);
}

static bool sizes_agree(const struct tg_endpoint *a, const struct tg_endpoint *b)
{
    return a->kind != TG_ALL_REDUCE || a->bytes == 0 || b->bytes == 0 || a->bytes == b->bytes;
}

const struct tg_visit *tg_counterpart(const struct tg_partner *partner, const struct tg_visit *visit)
{
    const struct tg_visits *visits = partner->visits;
    int64_t start = visit->start + partner->shift, end = visit->end + partner->shift;
    size_t middle = first_ending_after(visits, end);
    const struct tg_visit *best = NULL;
    for (size_t i = middle - TG_MIN(middle, REACH); i < TG_MIN(middle + REACH, visits->count); i++) {
        const struct tg_visit *other = &visits->items[i];
        bool overlap = other->start - end <= partner->slack && start - other->end <= partner->slack;
        if (overlap && other->endpoint->match == TG_NO_MATCH &&
            sizes_agree(visit->endpoint, other->endpoint) &&
            (!best || llabs(other->end - end) < llabs(best->end - end)))
            best = other;
    }
    return best;
}

static void find_shift(struct tg_partner *partner, const struct tg_visits *track)
{
    struct tg_partner lenient = {partner->visits, 0, partner->slack + TG_GPU_CLOCK_ERROR};
    int64_t distances[SAMPLES];
    size_t count = 0, wanted = TG_MIN(track->count, TG_COUNT(distances));
    for (size_t i = 0; i < wanted; i++) {
        const struct tg_visit *visit = &track->items[i * track->count / wanted];
        const struct tg_visit *other = tg_counterpart(&lenient, visit);
        if (other)
            distances[count++] = other->end - visit->end;
    }
    if (count < MIN_OVERLAPS)
        return;
    int64_t shift = tg_median(distances, count);
    partner->shift = llabs(shift) <= lenient.slack ? shift : 0;
    /* The bound of a clock can be far wider than its error, and the shift has taken up most of that. */
    partner->slack = TG_MIN(partner->slack, TG_GPU_CLOCK_ERROR);
}

/* Ranks open and close their windows at different times, so an operation near either end of one proves
 * nothing. */
static bool was_recording(const struct tg_visits *visits, int64_t time)
{
    size_t next = first_ending_after(visits, time);
    return next > 0 && next < visits->count &&
           visits->items[next - 1].timed->window == visits->items[next].timed->window;
}

/* Compares the partner's visits with the track's, and fills in the partner's counts. */
static void follow(struct tg_partner *partner, const struct tg_visits *track)
{
    /* It follows the last visit that overlapped the track. */
    const struct tg_visit *next = partner->visits->items;
    int64_t last_distance = 0;
    size_t overlaps = 0, missed = 0;
    bool is_missing = false;
    for (const struct tg_visit *visit = track->items;
         visit < track->items + track->count && missed <= MISSES_TRIED + overlaps / OVERLAPS_PER_MISS;
         visit++) {
        const struct tg_visit *other = tg_counterpart(partner, visit);
        /* One long wait overlaps many operations of another group, but can match only one of them. */
        if (other && other + 1 != next) {
            int64_t distance = other->end - visit->end;
            partner->scatter += overlaps++ > 0 ? fabs((double)distance - (double)last_distance) : 0;
            if (is_missing && other > next)
                partner->conflicts++;
            is_missing = false;
            next = other + 1;
            last_distance = distance;
        } else if (was_recording(partner->visits, visit->end + partner->shift)) {
            if (missed++ == 0)
                partner->first_missed = visit;
            is_missing = true;
        }
    }
    if (is_missing)
        partner->conflicts++;
    partner->scatter /= (double)TG_MAX(overlaps, 1);
    /* A rank whose recording barely overlaps the track's may have coincided with it by chance. */
    bool is_enough = 2 * overlaps >= TG_MIN(track->count, partner->visits->count);
    partner->overlaps = is_enough && missed * OVERLAPS_PER_MISS <= overlaps ? overlaps : 0;
}

/* Says whether the partner really belongs with this outsider. A rank that waits for a late outsider stays in
 * its operation for so long that it overlaps the track's too. */
static bool waits_for(const struct tg_partner *partner, const struct tg_partner *outsider)
{
    const struct tg_visit *missed = outsider->first_missed;
    const struct tg_visit *waiting = missed ? tg_counterpart(partner, missed) : NULL;
    if (!waiting)
        return false;
    const struct tg_visit *late =
        &outsider->visits->items[first_ending_after(outsider->visits, missed->end + outsider->shift)];
    if (waiting->end - partner->shift + partner->slack < late->start - outsider->shift)
        return false;
    struct tg_partner between = {outsider->visits, outsider->shift - partner->shift, partner->slack};
    follow(&between, partner->visits);
    return between.overlaps > 0 && CLOSER * between.scatter < partner->scatter;
}

static int closest_first(const void *left, const void *right)
{
    const struct tg_partner *a = left, *b = right;
    return a->scatter != b->scatter ? TG_COMPARE(a->scatter, b->scatter) : TG_COMPARE(a->visits, b->visits);
}

/* Says whether the two partners end much nearer to each other than to the track. */
static bool go_together(const struct tg_partner *a, const struct tg_partner *b, const struct tg_visits *track)
{
    double scatter = 0, last = 0;
    size_t overlaps = 0;
    for (const struct tg_visit *visit = track->items; visit < track->items + track->count; visit++) {
        const struct tg_visit *first = tg_counterpart(a, visit), *second = tg_counterpart(b, visit);
        if (!first || !second)
            continue;
        double distance = (double)(first->end - second->end);
        scatter += overlaps++ > 0 ? fabs(distance - last) : 0;
        last = distance;
    }
    return 2 * scatter < a->scatter * (double)overlaps;
}

/* The last arrival and the last end among some ranks, counted from the end of the track's visit. */
struct latest {
    double start, end;
};

static bool find_latest(struct latest *latest, const struct tg_partner *partners, size_t count,
                        const struct tg_visit *visit)
{
    for (const struct tg_partner *partner = partners; partner < partners + count; partner++) {
        const struct tg_visit *other = tg_counterpart(partner, visit);
        if (!other)
            return false;
        latest->start = fmax(latest->start, (double)(other->start - partner->shift - visit->end));
        latest->end = fmax(latest->end, (double)(other->end - partner->shift - visit->end));
    }
    return true;
}

/* Says whether `near` and `far` are two groups. Within one group, the distance between the ranks' ends does
 * not depend on who arrives last. Between two groups it moves as their last arrivals do. Changes from one
 * operation to the next are compared, because the clocks' errors cancel in them. */
static bool are_independent(const struct tg_partners *near, const struct tg_partners *far,
                            const struct tg_visits *track)
{
    double arrivals_moved = 0, ends_strayed = 0;
    struct latest last_lead = {0};
    size_t overlaps = 0;
    for (const struct tg_visit *visit = track->items; visit < track->items + track->count; visit++) {
        struct latest own = {(double)(visit->start - visit->end), 0}, other = {-INFINITY, -INFINITY};
        if (!find_latest(&own, near->items, near->count, visit) ||
            !find_latest(&other, far->items, far->count, visit))
            continue;
        struct latest lead = {other.start - own.start, other.end - own.end};
        if (overlaps++ > 0) {
            arrivals_moved += fabs(lead.start - last_lead.start);
            ends_strayed += fabs((lead.end - last_lead.end) - (lead.start - last_lead.start));
        }
        last_lead = lead;
    }
    return overlaps >= MIN_TO_SPLIT && 2 * ends_strayed < arrivals_moved;
}

/* Ranks whose ends scatter much more than the nearest ones' are either another group, or this group's members
 * on another node. This removes them if they are another group. */
static void drop_lockstep_groups(struct tg_partners *partners, const struct tg_visits *track)
{
    TG_SORT(*partners, closest_first);
    struct tg_partners far = {0};
    for (size_t i = 1; i + 1 < partners->count; i++) {
        const struct tg_partner *first = &partners->items[i];
        if (first->scatter <= 2 * first[-1].scatter)
            continue;
        far.count = 0;
        for (const struct tg_partner *other = first; other <= &TG_LAST(*partners); other++)
            if (go_together(first, other, track))
                TG_APPEND(far, *other);
        if (far.count > 1 && are_independent(&(struct tg_partners){partners->items, i}, &far, track))
            partners->count = i;
    }
    free(far.items);
}

/* A rank with more conflicts than another is in a different group, which is in lockstep most of the time. */
static void drop_outsiders(struct tg_partners *partners)
{
    size_t fewest = SIZE_MAX, kept = 0;
    for (size_t i = 0; i < partners->count; i++)
        if (partners->items[i].overlaps > 0)
            fewest = TG_MIN(fewest, partners->items[i].conflicts);
    struct tg_partners outsiders = {0};
    for (size_t i = 0; i < partners->count; i++) {
        if (partners->items[i].overlaps > 0 && partners->items[i].conflicts == fewest)
            partners->items[kept++] = partners->items[i];
        else
            TG_APPEND(outsiders, partners->items[i]);
    }
    partners->count = 0;
    for (size_t i = 0; i < kept; i++) {
        bool is_outsider = false;
        for (size_t k = 0; !is_outsider && k < outsiders.count; k++)
            is_outsider = waits_for(&partners->items[i], &outsiders.items[k]);
        if (!is_outsider)
            partners->items[partners->count++] = partners->items[i];
    }
    free(outsiders.items);
}

void tg_keep_track_group(struct tg_partners *partners, const struct tg_visits *track, size_t selected_ranks)
{
    for (size_t i = 0; i < partners->count; i++) {
        if (!track->items->timed->on_host)
            find_shift(&partners->items[i], track);
        follow(&partners->items[i], track);
    }
    drop_outsiders(partners);
    drop_lockstep_groups(partners, track);
    for (size_t i = 0; i < partners->count; i++)
        if (partners->count + 1 < selected_ranks && partners->items[i].overlaps < MIN_OVERLAPS)
            partners->count = 0;
}
