#include "analysis/graph/mpi_progress.h"

enum {
    MAX_CALLS_SEARCHED = 64
};

/* A time that a rank spends in MPI. A call that only posts is treated as an instant. */
struct call {
    int64_t start, end;
    int64_t last_post; /* The last post, on any rank, of the operations that the call completes. */
    uint32_t point;
};

struct calls {
    struct call *items;
    size_t count, capacity;
};

struct finder {
    const struct tg_matching *matching;
    struct tg_dependency *dependencies;
    struct calls *calls; /* They are indexed by rank, and listed when first needed. */
};

static int by_start(const void *left, const void *right)
{
    const struct call *a = left, *b = right;
    return a->start != b->start ? TG_COMPARE(a->start, b->start) : TG_COMPARE(a->point, b->point);
}

static bool is_nonblocking(const struct tg_matching *matching, const struct tg_endpoint *endpoint)
{
    return tg_library_of(matching, endpoint) == TG_LIBRARY_MPI && endpoint->posted != TG_UNSEEN &&
           (endpoint->left == TG_UNSEEN || endpoint->posted < endpoint->entered);
}

static int64_t last_post_of(const struct tg_matching *matching, const struct tg_endpoint *endpoint)
{
    return endpoint->match == TG_NO_MATCH ? endpoint->entered
                                          : matching->matches.items[endpoint->match].last_post;
}

/* A call has an entry for each operation that it completes. This gives its last entry the latest post of all.
 */
static void share_last_posts(struct calls *calls)
{
    for (size_t i = 1; i < calls->count; i++)
        if (calls->items[i].start == calls->items[i - 1].start)
            calls->items[i].last_post = TG_MAX(calls->items[i].last_post, calls->items[i - 1].last_post);
}

static void list_calls(struct calls *calls, const struct tg_matching *matching, int rank)
{
    for (size_t i = matching->ranks.items[rank].first; i < matching->ranks.items[rank].end; i++) {
        const struct tg_endpoint *endpoint = &matching->endpoints.items[i];
        if (tg_library_of(matching, endpoint) != TG_LIBRARY_MPI)
            continue;
        if (is_nonblocking(matching, endpoint))
            TG_APPEND(*calls,
                      (struct call){endpoint->posted, endpoint->posted, endpoint->posted, (uint32_t)i});
        if (endpoint->left != TG_UNSEEN)
            TG_APPEND(*calls,
                      (struct call){endpoint->entered, endpoint->left, last_post_of(matching, endpoint),
                                    tg_entry_point(matching, endpoint)});
    }
    TG_SORT(*calls, by_start);
    share_last_posts(calls);
}

/* Returns the call that ends an absence from MPI which fills most of the time from `ready` to `left`, or
 * NULL. */
static const struct call *find_return(const struct calls *calls, int64_t ready, int64_t left)
{
    size_t first = TG_COUNT_UP_TO(calls->items, calls->count, start, ready);
    int64_t absent_since = first > 0 ? TG_MAX(calls->items[first - 1].end, ready) : ready;
    for (size_t i = first;
         i < TG_MIN(first + MAX_CALLS_SEARCHED, calls->count) && calls->items[i].start <= left; i++) {
        if (2 * (calls->items[i].start - absent_since) > left - ready)
            return &calls->items[i];
        absent_since = TG_MAX(absent_since, calls->items[i].end);
    }
    return NULL;
}

/* Of the endpoints whose ranks left MPI with the operation pending, returns the last to come back by this
 * time, or NULL. */
static const struct tg_endpoint *last_to_return(const struct tg_matching *matching,
                                                const struct tg_match *match, int64_t time)
{
    const struct tg_endpoint *last = NULL;
    for (uint32_t i = 0; i < match->count; i++) {
        const struct tg_endpoint *endpoint = tg_match_endpoint(matching, match, i);
        if (is_nonblocking(matching, endpoint) && endpoint->entered <= time &&
            (!last || endpoint->entered > last->entered))
            last = endpoint;
    }
    return last;
}

/* Returns the endpoint whose rank may have held up `own`, or NULL. `last` is the match's last to come back.
 */
static const struct tg_endpoint *find_absent_peer(const struct tg_matching *matching,
                                                  const struct tg_match *match, const struct tg_endpoint *own,
                                                  const struct tg_endpoint *last)
{
    if (match->count == 2)
        last = tg_match_endpoint(matching, match, own == tg_match_endpoint(matching, match, 0) ? 1 : 0);
    else if (last->entered > own->left)
        last = last_to_return(matching, match, own->left);
    return last && last->rank != own->rank && is_nonblocking(matching, last) ? last : NULL;
}

static const struct calls *calls_of(struct finder *finder, int rank)
{
    if (finder->calls[rank].count == 0)
        list_calls(&finder->calls[rank], finder->matching, rank);
    return &finder->calls[rank];
}

static void find_progress_wait(struct finder *finder, const struct tg_endpoint *own,
                               const struct tg_endpoint *other)
{
    const struct calls *own_calls = calls_of(finder, own->rank);
    size_t begun = TG_COUNT_UP_TO(own_calls->items, own_calls->count, start, own->entered);
    int64_t ready = TG_MAX(own->first_poll, own_calls->items[begun - 1].last_post);
    const struct call *call = find_return(calls_of(finder, other->rank), ready, own->left);
    if (call)
        finder->dependencies[own - finder->matching->endpoints.items].peer_return =
            (struct tg_peer_return){call->start, call->point, true};
}

static void find_in_match(struct finder *finder, const struct tg_match *match)
{
    const struct tg_endpoint *first = tg_match_endpoint(finder->matching, match, 0);
    if (tg_operation_pattern(first->kind) == TG_PATTERN_MESSAGE && tg_is_eager(finder->matching, first))
        return;
    const struct tg_endpoint *last = last_to_return(finder->matching, match, INT64_MAX);
    for (uint32_t i = 0; last && i < match->count; i++) {
        const struct tg_endpoint *own = tg_match_endpoint(finder->matching, match, i);
        const struct tg_endpoint *other =
            own->left == TG_UNSEEN ? NULL : find_absent_peer(finder->matching, match, own, last);
        if (other)
            find_progress_wait(finder, own, other);
    }
}

static void await_target(struct finder *finder, const struct tg_endpoint *own, int target)
{
    const struct call *call =
        target == own->rank ? NULL : find_return(calls_of(finder, target), own->entered, own->left);
    if (call)
        tg_await_peer_return(&finder->dependencies[own - finder->matching->endpoints.items], call->start,
                             call->point);
}

/* A passive target has to serve its origins from within MPI too. A large access may be slow by itself, so
 * only the others are explained so. A call for all members waits for the targets of the accesses before it.
 */
static void find_for_one_sided(struct finder *finder, size_t index)
{
    const struct tg_endpoint *all = finder->matching->endpoints.items, *own = &all[index];
    if (own->left == TG_UNSEEN || !tg_is_eager(finder->matching, own))
        return;
    if (own->peer != TG_NONE) {
        await_target(finder, own, own->peer);
        return;
    }
    for (size_t i = index; i-- > index - TG_MIN(index, MAX_CALLS_SEARCHED) && all[i].rank == own->rank;) {
        if (all[i].communicator != own->communicator)
            continue;
        if (all[i].peer == TG_NONE)
            break;
        await_target(finder, own, all[i].peer);
    }
}

void tg_find_progress_waits(const struct tg_job_graph *graph, struct tg_dependency *dependencies)
{
    size_t world_size = (size_t)graph->trace->world_size;
    struct finder finder = {graph->matching, dependencies, tg_allocate(world_size, sizeof *finder.calls)};
    for (size_t i = 0; i < finder.matching->matches.count; i++)
        find_in_match(&finder, &finder.matching->matches.items[i]);
    for (size_t i = 0; i < finder.matching->endpoints.count; i++)
        if (tg_operation_class(finder.matching->endpoints.items[i].kind) == TG_CLASS_ONE_SIDED)
            find_for_one_sided(&finder, i);
    for (size_t rank = 0; rank < world_size; rank++)
        free(finder.calls[rank].items);
    free(finder.calls);
}
