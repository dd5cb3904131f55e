#include "export/chakra/order.h"

#include "export/chakra/treatment.h"

/* An endpoint's post or its completion. */
struct point {
    int64_t time;
    uint32_t endpoint;
    bool posts;
};

struct rank {
    struct point *next, *end;
    int64_t passed; /* The time of the point before `next`. */
    uint32_t collectives;
    bool blocked;
};

struct simulation {
    const struct tg_matching *matching;
    struct tg_ordered_endpoint *ordered;
    struct rank *ranks;
    uint32_t *missing;   /* It counts the posts that each match still lacks. */
    TG_ARRAY(int) ready; /* A heap of the ranks that can go on, with the earliest on top. */
};

static bool is_earlier(const struct simulation *simulation, int a, int b)
{
    return simulation->ranks[a].next->time < simulation->ranks[b].next->time;
}

static void make_ready(struct simulation *simulation, int rank)
{
    simulation->ranks[rank].blocked = false;
    if (simulation->ranks[rank].next == simulation->ranks[rank].end)
        return;
    size_t position = TG_APPEND(simulation->ready, rank);
    int *heap = simulation->ready.items;
    for (; position > 0 && is_earlier(simulation, rank, heap[(position - 1) / 2]);
         position = (position - 1) / 2)
        heap[position] = heap[(position - 1) / 2];
    heap[position] = rank;
}

static int take_earliest(struct simulation *simulation)
{
    int *heap = simulation->ready.items, first = heap[0], last = heap[--simulation->ready.count];
    size_t position = 0;
    for (size_t child; (child = 2 * position + 1) < simulation->ready.count; position = child) {
        if (child + 1 < simulation->ready.count && is_earlier(simulation, heap[child + 1], heap[child]))
            child++;
        if (!is_earlier(simulation, heap[child], last))
            break;
        heap[position] = heap[child];
    }
    heap[position] = last;
    return first;
}

/* Sets when the match's endpoints are due, and wakes their ranks. Its last post was at `now`, by the clock of
 * `poster`. */
static void complete_match(struct simulation *simulation, const struct tg_match *match, int poster,
                           int64_t now)
{
    for (uint32_t i = 0; i < match->count; i++) {
        const struct tg_endpoint *endpoint = tg_match_endpoint(simulation->matching, match, i);
        struct tg_ordered_endpoint *ordered =
            &simulation->ordered[endpoint - simulation->matching->endpoints.items];
        struct rank *rank = &simulation->ranks[endpoint->rank];
        if (endpoint->kind == TG_SEND)
            continue;
        int64_t next = rank->next < rank->end ? rank->next->time : INT64_MAX;
        ordered->due = endpoint->rank == poster ? now : TG_MAX(TG_MIN(now, next), rank->passed + 1);
        if (endpoint->kind != TG_RECEIVE)
            ordered->number = rank->collectives++;
        if (rank->blocked && &simulation->ordered[rank->next->endpoint] == ordered)
            make_ready(simulation, endpoint->rank);
    }
}

/* Says whether the rank must wait for the last post, even if its clock says that it left before. */
static bool cannot_leave_early(const struct tg_endpoint *endpoint)
{
    return endpoint->kind == TG_RECEIVE ||
           (tg_operation_pattern(endpoint->kind) == TG_PATTERN_ALL && !tg_chakra_only_meets(endpoint->kind));
}

static void advance_rank(struct simulation *simulation, int index)
{
    struct rank *rank = &simulation->ranks[index];
    struct point point = *rank->next;
    const struct tg_endpoint *endpoint = &simulation->matching->endpoints.items[point.endpoint];
    const struct tg_match *match = &simulation->matching->matches.items[endpoint->match];
    struct tg_ordered_endpoint *ordered = &simulation->ordered[point.endpoint];
    if (!point.posts && simulation->missing[endpoint->match] > 0 && !ordered->skips_wait) {
        rank->blocked = cannot_leave_early(endpoint) || match->last_post <= endpoint->left;
        ordered->skips_wait = !rank->blocked;
        if (rank->blocked)
            return;
    }
    rank->next++;
    rank->passed = point.time;
    if (point.posts && --simulation->missing[endpoint->match] == 0)
        complete_match(simulation, match, index, point.time);
    make_ready(simulation, index);
}

/* When all ranks wait for each other, the earliest cannot really have waited, so it goes on. Returns false if
 * no rank waits. */
static bool break_deadlock(struct simulation *simulation, int world_size)
{
    int earliest = TG_NONE;
    for (int rank = 0; rank < world_size; rank++)
        if (simulation->ranks[rank].blocked &&
            (earliest == TG_NONE || is_earlier(simulation, rank, earliest)))
            earliest = rank;
    if (earliest == TG_NONE)
        return false;
    simulation->ordered[simulation->ranks[earliest].next->endpoint].skips_wait = true;
    make_ready(simulation, earliest);
    return true;
}

static int compare_points(const void *left, const void *right)
{
    const struct point *a = left, *b = right;
    return a->time != b->time     ? TG_COMPARE(a->time, b->time)
           : a->posts != b->posts ? TG_COMPARE(a->posts, b->posts)
                                  : TG_COMPARE(a->endpoint, b->endpoint);
}

/* Adds the endpoint's post if others wait for it, and its completion if that may wait. Returns the new end of
 * the points. */
static struct point *add_points(struct simulation *simulation, uint32_t index, struct point *next)
{
    const struct tg_endpoint *endpoint = &simulation->matching->endpoints.items[index];
    int64_t posted = endpoint->posted == TG_UNSEEN ? endpoint->entered : endpoint->posted;
    if (endpoint->kind != TG_RECEIVE) {
        *next++ = (struct point){posted, index, true};
        simulation->missing[endpoint->match]++;
    }
    if (endpoint->kind != TG_SEND && endpoint->left != TG_UNSEEN)
        *next++ = (struct point){TG_MAX(endpoint->left, posted + 1), index, false};
    return next;
}

struct tg_ordered_endpoint *tg_chakra_order(const struct tg_export *export, int64_t *waits_dropped)
{
    const struct tg_matching *matching = export->matching;
    int world_size = export->trace->world_size;
    struct simulation simulation = {matching,
                                    tg_allocate(matching->endpoints.count, sizeof *simulation.ordered),
                                    tg_allocate((size_t)world_size, sizeof *simulation.ranks),
                                    tg_allocate(matching->matches.count, sizeof *simulation.missing)};
    struct point *points = tg_allocate(2 * matching->endpoints.count, sizeof *points), *next = points;
    for (int rank = 0; rank < world_size; rank++) {
        struct point *first = next;
        for (size_t index = matching->ranks.items[rank].first; index < matching->ranks.items[rank].end;
             index++) {
            const struct tg_endpoint *endpoint = &matching->endpoints.items[index];
            simulation.ordered[index].due = INT64_MIN;
            if (endpoint->match != TG_NO_MATCH &&
                tg_chakra_treatment_of(export, endpoint) == TG_BECOMES_COMMUNICATION)
                next = add_points(&simulation, (uint32_t)index, next);
        }
        tg_sort(first, (size_t)(next - first), sizeof *first, compare_points);
        simulation.ranks[rank] = (struct rank){first, next, INT64_MIN};
        make_ready(&simulation, rank);
    }
    for (;; ++*waits_dropped) {
        while (simulation.ready.count > 0)
            advance_rank(&simulation, take_earliest(&simulation));
        if (!break_deadlock(&simulation, world_size))
            break;
    }
    free(points);
    free(simulation.ranks);
    free(simulation.missing);
    free(simulation.ready.items);
    return simulation.ordered;
}
