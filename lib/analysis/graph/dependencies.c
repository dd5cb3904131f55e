#include "analysis/graph/dependencies.h"

enum {
    EAGER_BYTES = 4096
};

struct arrival {
    int64_t time;
    uint32_t endpoint;
};

struct finder {
    const struct tg_matching *matching;
    struct tg_dependency *dependencies;
    TG_ARRAY(struct arrival) arrivals; /* Those of the current match, the earliest first. */
};

/* A framework's post of a collective only hands it to a worker thread, so the rank arrives when the worker
 * starts it. */
int64_t tg_arrival(const struct tg_matching *matching, const struct tg_endpoint *endpoint)
{
    bool is_handed_over =
        tg_library_of(matching, endpoint) == TG_LIBRARY_PROCESS_GROUP && endpoint->left != TG_UNSEEN &&
        (tg_operation_pattern(endpoint->kind) != TG_PATTERN_MESSAGE || endpoint->posted == TG_UNSEEN);
    return is_handed_over ? endpoint->entered : endpoint->posted;
}

bool tg_is_eager(const struct tg_matching *matching, const struct tg_endpoint *send)
{
    return tg_library_of(matching, send) == TG_LIBRARY_MPI && send->bytes <= EAGER_BYTES;
}

/* Returns TG_NOWHERE for NULL, and for an endpoint whose arrival was not seen. */
static uint32_t index_of(const struct finder *finder, const struct tg_endpoint *endpoint)
{
    return endpoint && tg_arrival(finder->matching, endpoint) != TG_UNSEEN
               ? (uint32_t)(endpoint - finder->matching->endpoints.items)
               : TG_NOWHERE;
}

static void find_for_message(struct finder *finder, const struct tg_match *match)
{
    const struct tg_endpoint *send = tg_match_endpoint(finder->matching, match, 0),
                             *receive = tg_match_endpoint(finder->matching, match, 1);
    struct tg_dependency *dependencies = finder->dependencies;
    dependencies[receive - finder->matching->endpoints.items] =
        (struct tg_dependency){index_of(finder, send), .is_certain = true};
    /* A send that ended before the receive began was buffered, and waited for nobody. */
    int64_t asked = tg_arrival(finder->matching, receive);
    if (asked < send->left && (!tg_is_eager(finder->matching, send) || asked > send->entered))
        dependencies[send - finder->matching->endpoints.items].late = index_of(finder, receive);
}

/* Returns the endpoint that this one waited for, given the one that the operation's semantics require. A tree
 * or a ring can make a rank wait for another member, and the members of a neighbourhood are not recorded.
 * Both show as a rank that leaves soon after some other rank has arrived. */
static uint32_t infer_awaited(const struct finder *finder, const struct tg_endpoint *endpoint,
                              uint32_t required)
{
    int64_t free_at =
        required == TG_NOWHERE
            ? endpoint->entered
            : TG_MAX(endpoint->entered,
                     tg_arrival(finder->matching, &finder->matching->endpoints.items[required]));
    size_t arrived = TG_COUNT_UP_TO(finder->arrivals.items, finder->arrivals.count, time, endpoint->left);
    const struct arrival *last = arrived > 0 ? &finder->arrivals.items[arrived - 1] : NULL;
    return last && last->time - free_at > endpoint->left - last->time ? last->endpoint : required;
}

static void find_for_prefix(struct finder *finder, const struct tg_match *match)
{
    const struct tg_membership *members =
        tg_members_of(finder->matching, tg_match_endpoint(finder->matching, match, 0));
    const struct tg_endpoint *latest = NULL;
    for (size_t i = 0; i < members->ranks.count; i++) {
        const struct tg_endpoint *endpoint =
            tg_match_endpoint_of(finder->matching, match, members->ranks.items[i]);
        if (!endpoint)
            continue;
        finder->dependencies[endpoint - finder->matching->endpoints.items].late = index_of(finder, latest);
        latest = !latest || endpoint->posted > latest->posted ? endpoint : latest;
    }
}

static void find_for_collective(struct finder *finder, const struct tg_match *match, enum tg_pattern pattern)
{
    const struct tg_endpoint *root = NULL;
    for (uint32_t i = 0; i < match->count; i++) {
        const struct tg_endpoint *endpoint = tg_match_endpoint(finder->matching, match, i);
        root = endpoint->peer == endpoint->rank ? endpoint : root;
    }
    for (uint32_t i = 0; i < match->count; i++) {
        const struct tg_endpoint *endpoint = tg_match_endpoint(finder->matching, match, i);
        struct tg_dependency *dependency =
            &finder->dependencies[endpoint - finder->matching->endpoints.items];
        if (endpoint->left == TG_UNSEEN)
            continue;
        if (pattern == TG_PATTERN_ALL || (pattern == TG_PATTERN_TO_ROOT && endpoint == root)) {
            bool synchronises = tg_operation_synchronises(
                endpoint->kind, tg_library_of(finder->matching, endpoint), endpoint->bytes);
            *dependency =
                (struct tg_dependency){TG_LAST(finder->arrivals).endpoint, true, .is_certain = synchronises};
            continue;
        }
        uint32_t required = pattern == TG_PATTERN_FROM_ROOT ? index_of(finder, root) : TG_NOWHERE;
        dependency->late = infer_awaited(finder, endpoint, required);
        dependency->inferred = dependency->late != required;
    }
}

static int earliest_first(const void *a, const void *b)
{
    return TG_COMPARE(((const struct arrival *)a)->time, ((const struct arrival *)b)->time);
}

/* Returns the match's last endpoint to arrive, or TG_NOWHERE. */
static uint32_t find_for_match(struct finder *finder, const struct tg_match *match)
{
    finder->arrivals.count = 0;
    for (uint32_t i = 0; i < match->count; i++) {
        const struct tg_endpoint *endpoint = tg_match_endpoint(finder->matching, match, i);
        if (index_of(finder, endpoint) != TG_NOWHERE)
            TG_APPEND(finder->arrivals,
                      (struct arrival){tg_arrival(finder->matching, endpoint), index_of(finder, endpoint)});
    }
    if (finder->arrivals.count == 0)
        return TG_NOWHERE;
    TG_SORT(finder->arrivals, earliest_first);
    enum tg_operation_kind kind = tg_match_endpoint(finder->matching, match, 0)->kind;
    enum tg_pattern pattern = tg_operation_pattern(kind);
    if (pattern == TG_PATTERN_MESSAGE)
        find_for_message(finder, match);
    else if (pattern == TG_PATTERN_PREFIX)
        find_for_prefix(finder, match);
    else if (kind != TG_COMM_FREE)
        find_for_collective(finder, match, pattern);
    return TG_LAST(finder->arrivals).endpoint;
}

struct tg_dependency *tg_find_dependencies(struct tg_job_graph *graph)
{
    const struct tg_matching *matching = graph->matching;
    struct finder finder = {matching, tg_allocate(matching->endpoints.count, sizeof *finder.dependencies)};
    for (size_t i = 0; i < matching->endpoints.count; i++) {
        const struct tg_endpoint *endpoint = &matching->endpoints.items[i];
        bool found_a_message =
            tg_operation_class(endpoint->kind) == TG_CLASS_PROBE && endpoint->match != TG_NO_MATCH;
        finder.dependencies[i].late =
            found_a_message
                ? index_of(&finder, tg_match_endpoint(matching, &matching->matches.items[endpoint->match], 0))
                : TG_NOWHERE;
    }
    graph->last_to_arrive = tg_allocate(matching->matches.count, sizeof(uint32_t));
    for (size_t i = 0; i < matching->matches.count; i++)
        graph->last_to_arrive[i] = find_for_match(&finder, &matching->matches.items[i]);
    free(finder.arrivals.items);
    return finder.dependencies;
}
