#include "export/chakra/order.h"

/* A side's post or its completion. */
struct point {
    int64_t time;
    uint32_t endpoint;
    bool posts;
};

struct rank {
    struct point *next, *end;
    int64_t passed; /* the time of the point before `next`, or of the latest due */
    uint32_t collectives;
    bool blocked;
};

struct replay {
    const struct tg_matching *matching;
    struct tg_turn *turns;
    struct rank *ranks;
    uint32_t *missing;   /* by match: the posts that it still needs */
    TG_ARRAY(int) ready; /* a heap of the ranks that can go on, the earliest first */
};

static bool is_earlier(const struct replay *replay, int a, int b)
{
    return replay->ranks[a].next->time < replay->ranks[b].next->time;
}

static void make_ready(struct replay *replay, int rank)
{
    replay->ranks[rank].blocked = false;
    if (replay->ranks[rank].next == replay->ranks[rank].end)
        return;
    size_t place = TG_APPEND(replay->ready, rank);
    int *heap = replay->ready.items;
    for (; place > 0 && is_earlier(replay, rank, heap[(place - 1) / 2]); place = (place - 1) / 2)
        heap[place] = heap[(place - 1) / 2];
    heap[place] = rank;
}

static int take_earliest(struct replay *replay)
{
    int *heap = replay->ready.items, first = heap[0], last = heap[--replay->ready.count];
    size_t place = 0;
    for (size_t child; (child = 2 * place + 1) < replay->ready.count; place = child) {
        child += child + 1 < replay->ready.count && is_earlier(replay, heap[child + 1], heap[child]);
        if (!is_earlier(replay, heap[child], last))
            break;
        heap[place] = heap[child];
    }
    heap[place] = last;
    return first;
}

/* The match has all that it needs, at `now` by the clock of the rank that posted last. */
static void release(struct replay *replay, const struct tg_match *match, int poster, int64_t now)
{
    for (uint32_t i = 0; i < match->count; i++) {
        const struct tg_endpoint *endpoint = tg_match_endpoint(replay->matching, match, i);
        struct tg_turn *turn = &replay->turns[endpoint - replay->matching->endpoints.items];
        struct rank *rank = &replay->ranks[endpoint->rank];
        if (endpoint->kind == TG_SEND)
            continue;
        int64_t next = rank->next < rank->end ? rank->next->time : INT64_MAX;
        turn->due = endpoint->rank == poster ? now : TG_MAX(TG_MIN(now, next), rank->passed + 1);
        if (endpoint->kind != TG_RECEIVE)
            turn->number = rank->collectives++;
        if (rank->blocked && &replay->turns[rank->next->endpoint] == turn)
            make_ready(replay, endpoint->rank);
    }
}

/* Whether the rank must wait, though its clock says that it left before the last post. */
static bool cannot_leave_early(const struct tg_endpoint *endpoint)
{
    return endpoint->kind == TG_RECEIVE || tg_operation_pattern(endpoint->kind) == TG_PATTERN_ALL;
}

static void step(struct replay *replay, int index)
{
    struct rank *rank = &replay->ranks[index];
    struct point point = *rank->next;
    const struct tg_endpoint *endpoint = &replay->matching->endpoints.items[point.endpoint];
    const struct tg_match *match = &replay->matching->matches.items[endpoint->match];
    struct tg_turn *turn = &replay->turns[point.endpoint];
    if (!point.posts && replay->missing[endpoint->match] > 0 && !turn->passes) {
        rank->blocked = cannot_leave_early(endpoint) || match->last_post <= endpoint->left;
        turn->passes = !rank->blocked;
        if (rank->blocked)
            return;
    }
    rank->next++;
    rank->passed = point.time;
    if (point.posts && --replay->missing[endpoint->match] == 0)
        release(replay, match, index, point.time);
    make_ready(replay, index);
}

/* When all ranks wait for each other, the earliest cannot really have waited. False if none waits. */
static bool break_deadlock(struct replay *replay, int world_size)
{
    int earliest = TG_NONE;
    for (int rank = 0; rank < world_size; rank++)
        if (replay->ranks[rank].blocked && (earliest == TG_NONE || is_earlier(replay, rank, earliest)))
            earliest = rank;
    if (earliest == TG_NONE)
        return false;
    replay->turns[replay->ranks[earliest].next->endpoint].passes = true;
    make_ready(replay, earliest);
    return true;
}

static int compare_points(const void *left, const void *right)
{
    const struct point *a = left, *b = right;
    return a->time != b->time     ? TG_COMPARE(a->time, b->time)
           : a->posts != b->posts ? TG_COMPARE(a->posts, b->posts)
                                  : TG_COMPARE(a->endpoint, b->endpoint);
}

/* Only posts that others wait for, and completions that may wait, matter. Returns the end of the points. */
static struct point *add_points(struct replay *replay, uint32_t index, struct point *next)
{
    const struct tg_endpoint *endpoint = &replay->matching->endpoints.items[index];
    int64_t posted = endpoint->posted == TG_UNSEEN ? endpoint->entered : endpoint->posted;
    if (endpoint->kind != TG_RECEIVE) {
        *next++ = (struct point){posted, index, true};
        replay->missing[endpoint->match]++;
    }
    if (endpoint->kind != TG_SEND && endpoint->left != TG_UNSEEN)
        *next++ = (struct point){TG_MAX(endpoint->left, posted + 1), index, false};
    return next;
}

struct tg_turn *tg_chakra_order(const struct tg_export *export, int64_t *waits_dropped)
{
    const struct tg_matching *matching = export->matching;
    int world_size = export->trace->world_size;
    struct replay replay = {matching, tg_allocate(matching->endpoints.count, sizeof *replay.turns),
                            tg_allocate((size_t)world_size, sizeof *replay.ranks),
                            tg_allocate(matching->matches.count, sizeof *replay.missing)};
    struct point *points = tg_allocate(2 * matching->endpoints.count, sizeof *points), *next = points;
    uint32_t index = 0;
    for (int rank = 0; rank < world_size; rank++) {
        struct point *first = next;
        for (; index < matching->endpoints.count && matching->endpoints.items[index].rank == rank; index++) {
            const struct tg_endpoint *endpoint = &matching->endpoints.items[index];
            replay.turns[index].due = INT64_MIN;
            if (endpoint->match != TG_NO_MATCH &&
                tg_chakra_role_of(export, endpoint) == TG_ROLE_COMMUNICATION)
                next = add_points(&replay, index, next);
        }
        tg_sort(first, (size_t)(next - first), sizeof *first, compare_points);
        replay.ranks[rank] = (struct rank){first, next, INT64_MIN};
        make_ready(&replay, rank);
    }
    for (;; ++*waits_dropped) {
        while (replay.ready.count > 0)
            step(&replay, take_earliest(&replay));
        if (!break_deadlock(&replay, world_size))
            break;
    }
    free(points);
    free(replay.ranks);
    free(replay.missing);
    free(replay.ready.items);
    return replay.turns;
}
