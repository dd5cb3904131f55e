/* Whom each side of an operation had to wait for. */
#include "analysis/graph/builder.h"

enum {
    EAGER_BYTES = 4096
};

struct arrival {
    int64_t time;
    uint32_t endpoint;
};

struct finder {
    struct tg_graph_builder *builder;
    const struct tg_matching *matching;
    TG_ARRAY(struct arrival) arrivals; /* of one match, the earliest first */
};

/* A framework's post of a collective only hands it to a worker. */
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

static uint32_t index_of(const struct finder *finder, const struct tg_endpoint *endpoint)
{
    return endpoint && tg_arrival(finder->matching, endpoint) != TG_UNSEEN
               ? (uint32_t)(endpoint - finder->matching->endpoints.items)
               : TG_NOWHERE;
}

static void release_message(struct finder *finder, const struct tg_match *match)
{
    const struct tg_endpoint *send = tg_match_endpoint(finder->matching, match, 0),
                             *receive = tg_match_endpoint(finder->matching, match, 1);
    struct tg_release *releases = finder->builder->releases;
    releases[receive - finder->matching->endpoints.items] =
        (struct tg_release){index_of(finder, send), .binding = true};
    /* A send that ended before the receive began was buffered, and waited for nobody. */
    int64_t asked = tg_arrival(finder->matching, receive);
    if (asked < send->left && (!tg_is_eager(finder->matching, send) || asked > send->entered))
        releases[send - finder->matching->endpoints.items].late = index_of(finder, receive);
}

/* A tree or a ring can make a rank wait for a member that the operation's meaning does not, and a
 * neighbourhood's members are not recorded. Both show as a rank that leaves soon after somebody has come. */
static uint32_t hidden_release(const struct finder *finder, const struct tg_endpoint *endpoint,
                               uint32_t formal)
{
    int64_t free_at = formal == TG_NOWHERE
                          ? endpoint->entered
                          : TG_MAX(endpoint->entered,
                                   tg_arrival(finder->matching, &finder->matching->endpoints.items[formal]));
    size_t came = TG_COUNT_UP_TO(finder->arrivals.items, finder->arrivals.count, time, endpoint->left);
    const struct arrival *last = came > 0 ? &finder->arrivals.items[came - 1] : NULL;
    return last && last->time - free_at > endpoint->left - last->time ? last->endpoint : formal;
}

static bool needs_everybody(const struct tg_endpoint *endpoint)
{
    return endpoint->kind == TG_BARRIER ||
           (endpoint->bytes > 0 && (endpoint->kind == TG_ALL_REDUCE || endpoint->kind == TG_REDUCE_SCATTER));
}

static void release_prefix(struct finder *finder, const struct tg_match *match)
{
    const struct tg_membership *members =
        tg_members_of(finder->matching, tg_match_endpoint(finder->matching, match, 0));
    const struct tg_endpoint *latest = NULL;
    for (size_t i = 0; i < members->ranks.count; i++) {
        const struct tg_endpoint *endpoint =
            tg_match_endpoint_of(finder->matching, match, members->ranks.items[i]);
        if (!endpoint)
            continue;
        finder->builder->releases[endpoint - finder->matching->endpoints.items].late =
            index_of(finder, latest);
        latest = !latest || endpoint->posted > latest->posted ? endpoint : latest;
    }
}

static void release_collective(struct finder *finder, const struct tg_match *match, enum tg_pattern pattern)
{
    const struct tg_endpoint *root = NULL;
    for (uint32_t i = 0; i < match->count; i++) {
        const struct tg_endpoint *endpoint = tg_match_endpoint(finder->matching, match, i);
        root = endpoint->peer == endpoint->rank ? endpoint : root;
    }
    for (uint32_t i = 0; i < match->count; i++) {
        const struct tg_endpoint *endpoint = tg_match_endpoint(finder->matching, match, i);
        struct tg_release *release = &finder->builder->releases[endpoint - finder->matching->endpoints.items];
        if (endpoint->left == TG_UNSEEN)
            continue;
        if (pattern == TG_PATTERN_ALL || (pattern == TG_PATTERN_TO_ROOT && endpoint == root)) {
            *release = (struct tg_release){TG_LAST(finder->arrivals).endpoint, true,
                                           .binding = needs_everybody(endpoint)};
            continue;
        }
        uint32_t formal = pattern == TG_PATTERN_FROM_ROOT ? index_of(finder, root) : TG_NOWHERE;
        release->late = hidden_release(finder, endpoint, formal);
        release->inferred = release->late != formal;
    }
}

static int earliest_first(const void *a, const void *b)
{
    return TG_COMPARE(((const struct arrival *)a)->time, ((const struct arrival *)b)->time);
}

static uint32_t release_match(struct finder *finder, const struct tg_match *match)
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
        release_message(finder, match);
    else if (pattern == TG_PATTERN_PREFIX)
        release_prefix(finder, match);
    else if (kind != TG_COMM_FREE)
        release_collective(finder, match, pattern);
    return TG_LAST(finder->arrivals).endpoint;
}

void tg_find_releases(struct tg_graph_builder *builder)
{
    const struct tg_matching *matching = builder->graph->matching;
    struct finder finder = {builder, matching};
    builder->releases = tg_allocate(matching->endpoints.count, sizeof *builder->releases);
    for (size_t i = 0; i < matching->endpoints.count; i++) {
        const struct tg_endpoint *endpoint = &matching->endpoints.items[i];
        bool found_a_message = endpoint->kind == TG_PROBE && endpoint->match != TG_NO_MATCH;
        builder->releases[i].late =
            found_a_message
                ? index_of(&finder, tg_match_endpoint(matching, &matching->matches.items[endpoint->match], 0))
                : TG_NOWHERE;
    }
    builder->graph->last_to_arrive = tg_allocate(matching->matches.count, sizeof(uint32_t));
    for (size_t i = 0; i < matching->matches.count; i++)
        builder->graph->last_to_arrive[i] = release_match(&finder, &matching->matches.items[i]);
    free(finder.arrivals.items);
}
