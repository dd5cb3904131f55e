#include "analysis/lane_group.h"

#include <math.h>

#include "core/clock.h"

enum {
    REACH = 4,             /* how many sides before and after an end are tried */
    SAMPLES = 256,         /* of a lane's operations, for its statistics */
    FEWEST_MEETINGS = 3,   /* that make a group of less than the whole job */
    FEWEST_TO_SPLIT = 8,   /* meetings, that tell groups in step apart */
    MEETINGS_FOR_MISS = 8, /* a member may miss one operation in this many, since events can be lost */
};

static size_t first_ending_after(const struct tg_visits *visits, int64_t time)
{
    return TG_COUNT_UP_TO(visits->items, visits->count, end, time);
}

static bool sizes_agree(const struct tg_side *a, const struct tg_side *b)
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
        if (overlap && other->side->match == TG_NO_MATCH && sizes_agree(visit->side, other->side) &&
            (!best || llabs(other->end - end) < llabs(best->end - end)))
            best = other;
    }
    return best;
}

static void find_shift(struct tg_partner *partner, const struct tg_visits *lane)
{
    struct tg_partner lenient = {partner->visits, 0, partner->slack + TG_GPU_CLOCK_ERROR};
    int64_t distances[SAMPLES / 8];
    size_t count = 0, wanted = TG_MIN(lane->count, TG_COUNT(distances));
    for (size_t i = 0; i < wanted; i++) {
        const struct tg_visit *visit = &lane->items[i * lane->count / wanted];
        const struct tg_visit *other = tg_counterpart(&lenient, visit);
        if (other)
            distances[count++] = other->end - visit->end;
    }
    int64_t shift = tg_median(distances, count);
    partner->shift = count >= FEWEST_MEETINGS && llabs(shift) <= TG_GPU_CLOCK_ERROR ? shift : 0;
}

/* Ranks open and close their windows at different times, so an operation at an edge proves nothing. */
static bool was_recording(const struct tg_visits *visits, int64_t time)
{
    size_t next = first_ending_after(visits, time);
    return next > 0 && next < visits->count &&
           visits->items[next - 1].timed->window == visits->items[next].timed->window;
}

/* Returns how often the partner met the lane, or 0 if it missed too much to be a member. */
static size_t follow(struct tg_partner *partner, const struct tg_visits *lane)
{
    const struct tg_visit *last = NULL;
    int64_t last_distance = 0;
    size_t met = 0;
    for (const struct tg_visit *visit = lane->items; visit < lane->items + lane->count; visit++) {
        const struct tg_visit *other = tg_counterpart(partner, visit);
        /* One long wait runs together with many operations of another group, but can be only one of them. */
        if (other && other != last) {
            int64_t distance = other->end - visit->end;
            partner->scatter += last ? fabs((double)distance - (double)last_distance) : 0;
            last = other;
            last_distance = distance;
            met++;
        } else if (was_recording(partner->visits, visit->end + partner->shift) &&
                   ++partner->missed > SAMPLES / 8 + met / MEETINGS_FOR_MISS) {
            return 0;
        }
    }
    partner->scatter /= (double)TG_MAX(met, 1);
    return partner->missed * MEETINGS_FOR_MISS <= met ? met : 0;
}

static int closest_first(const void *left, const void *right)
{
    const struct tg_partner *a = left, *b = right;
    return a->scatter != b->scatter ? TG_ORDER(a->scatter, b->scatter) : TG_ORDER(a->visits, b->visits);
}

/* The last arrival and the last end among some ranks, in one meeting. */
struct latest {
    double start, end;
};

static struct latest later(struct latest a, struct latest b)
{
    return (struct latest){fmax(a.start, b.start), fmax(a.end, b.end)};
}

/* A way to cut the partners in two: those before it, with the lane, and the rest. Changes from one meeting to
 * the next are summed, because the clocks' errors cancel in them. */
struct cut {
    struct latest own, rest; /* the partner just after the cut, and all from it on */
    struct latest lead;      /* of the rest, in the previous meeting */
    double arrivals_moved;   /* how far the two parts' last arrivals moved against each other */
    double ends_strayed;     /* how far their ends failed to move with them */
};

static bool add_meeting(struct cut *cuts, const struct tg_partners *partners, const struct tg_visit *visit,
                        bool is_first)
{
    for (size_t i = partners->count; i-- > 0;) {
        const struct tg_partner *partner = &partners->items[i];
        const struct tg_visit *other = tg_counterpart(partner, visit);
        if (!other)
            return false;
        int64_t origin = visit->end + partner->shift;
        cuts[i].own = (struct latest){(double)(other->start - origin), (double)(other->end - origin)};
        cuts[i].rest = i + 1 < partners->count ? later(cuts[i].own, cuts[i + 1].rest) : cuts[i].own;
    }
    struct latest before = {(double)(visit->start - visit->end), 0};
    for (struct cut *cut = cuts; cut < cuts + partners->count; cut++) {
        struct latest lead = {cut->rest.start - before.start, cut->rest.end - before.end};
        if (!is_first) {
            cut->arrivals_moved += fabs(lead.start - cut->lead.start);
            cut->ends_strayed += fabs((lead.end - cut->lead.end) - (lead.start - cut->lead.start));
        }
        cut->lead = lead;
        before = later(before, cut->own);
    }
    return true;
}

/* In one group all end together whoever comes last. Between two groups, the ends move as the arrivals do. */
static void drop_groups_in_step(struct tg_partners *partners, const struct tg_visits *lane)
{
    TG_SORT(*partners, closest_first);
    struct cut *cuts = tg_allocate(partners->count, sizeof *cuts);
    size_t meetings = 0;
    for (size_t i = 0; i < lane->count && meetings < SAMPLES; i++)
        if (add_meeting(cuts, partners, &lane->items[i], meetings == 0))
            meetings++;
    for (size_t i = 1; meetings >= FEWEST_TO_SPLIT && i + 1 < partners->count; i++)
        if (2 * cuts[i].ends_strayed < cuts[i].arrivals_moved)
            partners->count = i;
    free(cuts);
}

/* A rank that misses more than another does is in a group that only keeps step for most of the time. */
static void keep_most_faithful(struct tg_partners *partners)
{
    size_t fewest = SIZE_MAX, kept = 0;
    for (size_t i = 0; i < partners->count; i++)
        fewest = TG_MIN(fewest, partners->items[i].missed);
    for (size_t i = 0; i < partners->count; i++)
        if (partners->items[i].missed == fewest)
            partners->items[kept++] = partners->items[i];
    partners->count = kept;
}

void tg_keep_lane_group(struct tg_partners *partners, const struct tg_visits *lane, size_t world)
{
    size_t kept = 0, fewest_meetings = SIZE_MAX;
    for (size_t i = 0; i < partners->count; i++) {
        struct tg_partner partner = partners->items[i];
        if (!lane->items->timed->on_host)
            find_shift(&partner, lane);
        size_t met = follow(&partner, lane);
        /* A rank whose recording barely overlaps the lane's may have met it by chance. */
        if (met < TG_MIN(FEWEST_MEETINGS, (lane->count + 1) / 2))
            continue;
        fewest_meetings = TG_MIN(fewest_meetings, met);
        partners->items[kept++] = partner;
    }
    partners->count = kept;
    keep_most_faithful(partners);
    drop_groups_in_step(partners, lane);
    if (partners->count + 1 < world && fewest_meetings < FEWEST_MEETINGS)
        partners->count = 0;
}
