/* Whom each side of an operation had to wait for. */
#include "analysis/graph/builder.h"

enum {
    EAGER_BYTES = 4096
};

struct arrival {
    int64_t time;
    uint32_t side;
};

struct finder {
    struct tg_graph_builder *builder;
    const struct tg_matching *matching;
    TG_ARRAY(struct arrival) arrivals; /* of one match, the earliest first */
};

/* A framework's post of a collective only hands it to a worker. */
int64_t tg_arrival(const struct tg_matching *matching, const struct tg_side *side)
{
    bool is_handed_over =
        tg_library_of(matching, side) == TG_LIBRARY_PROCESS_GROUP && side->left != TG_UNSEEN &&
        (tg_operation_pattern(side->kind) != TG_PATTERN_MESSAGE || side->posted == TG_UNSEEN);
    return is_handed_over ? side->entered : side->posted;
}

bool tg_is_eager(const struct tg_matching *matching, const struct tg_side *send)
{
    return tg_library_of(matching, send) == TG_LIBRARY_MPI && send->bytes <= EAGER_BYTES;
}

static uint32_t index_of(const struct finder *finder, const struct tg_side *side)
{
    return side && tg_arrival(finder->matching, side) != TG_UNSEEN
               ? (uint32_t)(side - finder->matching->sides.items)
               : TG_NOWHERE;
}

static void release_message(struct finder *finder, const struct tg_match *match)
{
    const struct tg_side *send = tg_match_side(finder->matching, match, 0),
                         *receive = tg_match_side(finder->matching, match, 1);
    struct tg_release *releases = finder->builder->releases;
    releases[receive - finder->matching->sides.items] =
        (struct tg_release){index_of(finder, send), .binding = true};
    /* A send that ended before the receive began was buffered, and waited for nobody. */
    int64_t asked = tg_arrival(finder->matching, receive);
    if (asked < send->left && (!tg_is_eager(finder->matching, send) || asked > send->entered))
        releases[send - finder->matching->sides.items].late = index_of(finder, receive);
}

/* A tree or a ring can make a rank wait for a member that the operation's meaning does not, and a
 * neighbourhood's members are not recorded. Both show as a rank that leaves soon after somebody has come. */
static uint32_t hidden_release(const struct finder *finder, const struct tg_side *side, uint32_t formal)
{
    int64_t free_at =
        formal == TG_NOWHERE
            ? side->entered
            : TG_MAX(side->entered, tg_arrival(finder->matching, &finder->matching->sides.items[formal]));
    size_t came = TG_COUNT_UP_TO(finder->arrivals.items, finder->arrivals.count, time, side->left);
    const struct arrival *last = came > 0 ? &finder->arrivals.items[came - 1] : NULL;
    return last && last->time - free_at > side->left - last->time ? last->side : formal;
}

static bool needs_everybody(const struct tg_side *side)
{
    return side->kind == TG_BARRIER ||
           (side->bytes > 0 && (side->kind == TG_ALL_REDUCE || side->kind == TG_REDUCE_SCATTER));
}

static void release_prefix(struct finder *finder, const struct tg_match *match)
{
    const struct tg_membership *members =
        tg_members_of(finder->matching, tg_match_side(finder->matching, match, 0));
    const struct tg_side *latest = NULL;
    for (size_t i = 0; i < members->ranks.count; i++) {
        const struct tg_side *side = tg_match_side_of(finder->matching, match, members->ranks.items[i]);
        if (!side)
            continue;
        finder->builder->releases[side - finder->matching->sides.items].late = index_of(finder, latest);
        latest = !latest || side->posted > latest->posted ? side : latest;
    }
}

static void release_collective(struct finder *finder, const struct tg_match *match, enum tg_pattern pattern)
{
    const struct tg_side *root = NULL;
    for (uint32_t i = 0; i < match->count; i++) {
        const struct tg_side *side = tg_match_side(finder->matching, match, i);
        root = side->peer == side->rank ? side : root;
    }
    for (uint32_t i = 0; i < match->count; i++) {
        const struct tg_side *side = tg_match_side(finder->matching, match, i);
        struct tg_release *release = &finder->builder->releases[side - finder->matching->sides.items];
        if (side->left == TG_UNSEEN)
            continue;
        if (pattern == TG_PATTERN_ALL || (pattern == TG_PATTERN_TO_ROOT && side == root)) {
            *release =
                (struct tg_release){TG_LAST(finder->arrivals).side, true, .binding = needs_everybody(side)};
            continue;
        }
        uint32_t formal = pattern == TG_PATTERN_FROM_ROOT ? index_of(finder, root) : TG_NOWHERE;
        release->late = hidden_release(finder, side, formal);
        release->inferred = release->late != formal;
    }
}

static int earliest_first(const void *a, const void *b)
{
    return TG_ORDER(((const struct arrival *)a)->time, ((const struct arrival *)b)->time);
}

static uint32_t release_match(struct finder *finder, const struct tg_match *match)
{
    finder->arrivals.count = 0;
    for (uint32_t i = 0; i < match->count; i++) {
        const struct tg_side *side = tg_match_side(finder->matching, match, i);
        if (index_of(finder, side) != TG_NOWHERE)
            TG_APPEND(finder->arrivals,
                      (struct arrival){tg_arrival(finder->matching, side), index_of(finder, side)});
    }
    if (finder->arrivals.count == 0)
        return TG_NOWHERE;
    TG_SORT(finder->arrivals, earliest_first);
    enum tg_operation_kind kind = tg_match_side(finder->matching, match, 0)->kind;
    enum tg_pattern pattern = tg_operation_pattern(kind);
    if (pattern == TG_PATTERN_MESSAGE)
        release_message(finder, match);
    else if (pattern == TG_PATTERN_PREFIX)
        release_prefix(finder, match);
    else if (kind != TG_COMM_FREE)
        release_collective(finder, match, pattern);
    return TG_LAST(finder->arrivals).side;
}

void tg_find_releases(struct tg_graph_builder *builder)
{
    const struct tg_matching *matching = builder->graph->matching;
    struct finder finder = {builder, matching};
    builder->releases = tg_allocate(matching->sides.count, sizeof *builder->releases);
    for (size_t i = 0; i < matching->sides.count; i++) {
        const struct tg_side *side = &matching->sides.items[i];
        bool found_a_message = side->kind == TG_PROBE && side->match != TG_NO_MATCH;
        builder->releases[i].late =
            found_a_message
                ? index_of(&finder, tg_match_side(matching, &matching->matches.items[side->match], 0))
                : TG_NOWHERE;
    }
    builder->graph->last_to_arrive = tg_allocate(matching->matches.count, sizeof(uint32_t));
    for (size_t i = 0; i < matching->matches.count; i++)
        builder->graph->last_to_arrive[i] = release_match(&finder, &matching->matches.items[i]);
    free(finder.arrivals.items);
}
