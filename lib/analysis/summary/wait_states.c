#include "analysis/summary/wait_states.h"

struct post {
    int64_t time;
    uint32_t endpoint;
};

struct posts {
    struct post *items;
    size_t count, capacity;
};

int64_t tg_clock_bound_between(const struct tg_trace *trace, int a, int b)
{
    const struct tg_trace_rank *one = &trace->ranks[a], *other = &trace->ranks[b];
    /* Ranks on one clock are wrong by the same amount. An import does not know its ranks' clocks. */
    if (a == b || (one->note->clock_id != 0 && one->note->clock_id == other->note->clock_id))
        return 0;
    if (one->clock_error == TG_NONE || other->clock_error == TG_NONE)
        return TG_NONE;
    return one->clock_error + other->clock_error;
}

/* Whether `late` was posted before `own` completed, as far as the clocks can tell. */
static bool may_hold_up(const struct tg_matching *matching, const struct tg_endpoint *late,
                        const struct tg_endpoint *own)
{
    if (late->posted == TG_UNSEEN || own->left == TG_UNSEEN)
        return false;
    int64_t bound = tg_clock_bound_between(matching->trace, late->rank, own->rank);
    return bound == TG_NONE || late->posted - own->left <= bound;
}

static void list_posts(const struct tg_matching *matching, const struct tg_match *match, struct posts *posts)
{
    TG_RESERVE(*posts, match->count);
    for (uint32_t i = 0; i < match->count; i++) {
        uint32_t index = matching->matched_endpoints.items[match->first + i];
        if (matching->endpoints.items[index].posted != TG_UNSEEN)
            TG_APPEND(*posts, (struct post){matching->endpoints.items[index].posted, index});
    }
    TG_SORT(*posts, tg_compare_int64);
}

/* A rank that left before the last one came, as from a broadcast or a buffered send, can have waited only for
 * those that came earlier. `posts` is scratch space. */
static void find_awaited(struct tg_arrivals *arrivals, const struct tg_match *match, struct posts *posts)
{
    const struct tg_matching *matching = arrivals->matching;
    const uint32_t *members = matching->matched_endpoints.items + match->first;
    uint32_t last = members[0];
    for (uint32_t i = 1; i < match->count; i++)
        last = matching->endpoints.items[members[i]].posted == match->last_post ? members[i] : last;
    posts->count = 0;
    for (uint32_t i = 0; i < match->count; i++) {
        const struct tg_endpoint *own = &matching->endpoints.items[members[i]];
        if (may_hold_up(matching, &matching->endpoints.items[last], own)) {
            arrivals->awaited[members[i]] = last;
        } else if (match->count > 2 && own->left != TG_UNSEEN) {
            if (posts->count == 0)
                list_posts(matching, match, posts);
            size_t earlier = TG_COUNT_UP_TO(posts->items, posts->count, time, own->left);
            arrivals->awaited[members[i]] = earlier > 0 ? posts->items[earlier - 1].endpoint : TG_NO_ENDPOINT;
        }
    }
}

struct tg_arrivals tg_find_arrivals(const struct tg_matching *matching)
{
    struct tg_arrivals arrivals = {matching, tg_allocate(matching->endpoints.count, sizeof(uint32_t))};
    for (size_t i = 0; i < matching->endpoints.count; i++) {
        const struct tg_endpoint *endpoint = &matching->endpoints.items[i];
        arrivals.awaited[i] = TG_NO_ENDPOINT;
        if (tg_operation_class(endpoint->kind) != TG_CLASS_PROBE || endpoint->match == TG_NO_MATCH)
            continue;
        uint32_t send = matching->matched_endpoints.items[matching->matches.items[endpoint->match].first];
        if (may_hold_up(matching, &matching->endpoints.items[send], endpoint))
            arrivals.awaited[i] = send;
    }
    struct posts posts = {0};
    for (size_t i = 0; i < matching->matches.count; i++)
        find_awaited(&arrivals, &matching->matches.items[i], &posts);
    free(posts.items);
    return arrivals;
}

int64_t tg_wait_end(const struct tg_arrivals *arrivals, uint32_t endpoint)
{
    const struct tg_endpoint *endpoints = arrivals->matching->endpoints.items, *own = &endpoints[endpoint];
    if (arrivals->awaited[endpoint] == TG_NO_ENDPOINT)
        return own->posted;
    return TG_MAX(own->posted, TG_MIN(endpoints[arrivals->awaited[endpoint]].posted, own->left));
}

static enum tg_wait_state state_of(const struct tg_endpoint *endpoint)
{
    if (tg_operation_pattern(endpoint->kind) != TG_PATTERN_MESSAGE ||
        tg_is_epoch_signal(endpoint->kind, endpoint->tag))
        return TG_LATE_MEMBER;
    return endpoint->kind == TG_SEND ? TG_LATE_RECEIVER : TG_LATE_SENDER;
}

static bool lacks_other_side(const struct tg_matching *matching, const struct tg_endpoint *endpoint)
{
    if (endpoint->match == TG_NO_MATCH)
        return true;
    const struct tg_membership *members = tg_members_of(matching, endpoint);
    return tg_operation_pattern(endpoint->kind) != TG_PATTERN_MESSAGE &&
           members->selected < members->ranks.count;
}

static void add_waits(struct tg_wait_pieces *waits, const struct tg_arrivals *arrivals, size_t index)
{
    const struct tg_matching *matching = arrivals->matching;
    const struct tg_endpoint *own = &matching->endpoints.items[index];
    if (own->left == TG_UNSEEN || tg_library_of(matching, own) != TG_LIBRARY_MPI ||
        !tg_has_counterpart(own->kind))
        return;
    if (lacks_other_side(matching, own))
        TG_APPEND(*waits, (struct tg_wait_piece){own->entered, own->left, TG_MAYBE_WAITING});
    if (arrivals->awaited[index] == TG_NO_ENDPOINT)
        return;
    const struct tg_endpoint *late = &matching->endpoints.items[arrivals->awaited[index]];
    int64_t bound = tg_clock_bound_between(matching->trace, own->rank, late->rank),
            end = bound == TG_NONE ? own->left : TG_MIN(late->posted, own->left);
    bool is_certain = bound != TG_NONE && end - own->entered > bound;
    if (end > own->entered)
        TG_APPEND(*waits,
                  (struct tg_wait_piece){own->entered, end, is_certain ? state_of(own) : TG_MAYBE_WAITING});
}

/* Gives each instant to the first state that any of the waits has then. */
static struct tg_wait_pieces remove_overlaps(const struct tg_wait_pieces *sorted)
{
    struct tg_wait_pieces pieces = {0};
    int64_t until[TG_WAIT_STATE_COUNT];
    for (int state = 0; state < TG_WAIT_STATE_COUNT; state++)
        until[state] = INT64_MIN;
    for (size_t i = 0; i < sorted->count; i++) {
        const struct tg_wait_piece *wait = &sorted->items[i];
        int64_t now = wait->begin, next = i + 1 < sorted->count ? wait[1].begin : INT64_MAX;
        until[wait->state] = TG_MAX(until[wait->state], wait->end);
        for (int state = 0; state < TG_WAIT_STATE_COUNT; state++) {
            int64_t end = TG_MIN(until[state], next);
            if (end > now)
                TG_APPEND(pieces, (struct tg_wait_piece){now, end, state});
            now = TG_MAX(now, end);
        }
    }
    return pieces;
}

struct tg_wait_pieces tg_waits_of_rank(const struct tg_arrivals *arrivals, int rank)
{
    const struct tg_rank_endpoints *own = &arrivals->matching->ranks.items[rank];
    struct tg_wait_pieces waits = {0};
    for (size_t i = own->first; i < own->end; i++)
        add_waits(&waits, arrivals, i);
    TG_SORT(waits, tg_compare_int64);
    struct tg_wait_pieces pieces = remove_overlaps(&waits);
    free(waits.items);
    return pieces;
}
