#include "analysis/peer_pairing.h"

#include "core/clock.h"

enum {
    FEWEST_VOTES = 3,
    SENDS_FOR_VOTE = 8, /* a route needs a vote from one in this many of its sender's messages */
    MOST_NEAR = 256,    /* with more sides ending at once, times say nothing */
};

struct ending {
    int64_t time;
    struct tg_side *side;
};

struct finder {
    struct tg_matching *matching;
    const struct ending *endings; /* of one communicator, by time */
    size_t count;
    struct tg_map votes; /* by route */
    struct tg_map sends; /* by rank */
    bool has_voted;
};

static int compare_endings(const void *left, const void *right)
{
    const struct ending *a = left, *b = right;
    return a->side->communicator != b->side->communicator
               ? TG_ORDER(a->side->communicator, b->side->communicator)
           : a->time != b->time ? TG_ORDER(a->time, b->time)
                                : TG_ORDER(a->side, b->side);
}

static uint64_t route_of(const struct tg_side *send, const struct tg_side *receive)
{
    return (uint64_t)send->rank << 32 | (uint32_t)receive->rank;
}

static bool may_be_route(struct finder *finder, const struct tg_side *send, const struct tg_side *receive)
{
    if (send->kind != TG_SEND || receive->kind != TG_RECEIVE || send->rank == receive->rank ||
        send->bytes != receive->bytes)
        return false;
    if (!finder->has_voted)
        return true;
    const uint64_t *votes = tg_map_find(&finder->votes, route_of(send, receive));
    return votes && *votes >= FEWEST_VOTES &&
           *votes * SENDS_FOR_VOTE >= *tg_map_add(&finder->sends, (uint64_t)send->rank);
}

/* The one side that can be the other end of this one's message, or NULL. */
static struct tg_side *only_candidate(struct finder *finder, const struct tg_side *side)
{
    size_t first = TG_COUNT_UP_TO(finder->endings, finder->count, time, side->left - TG_GPU_CLOCK_ERROR - 1);
    size_t end = TG_COUNT_UP_TO(finder->endings, finder->count, time, side->left + TG_GPU_CLOCK_ERROR);
    struct tg_side *found = NULL;
    for (size_t i = first; i < end && end - first <= MOST_NEAR; i++) {
        struct tg_side *other = finder->endings[i].side;
        if (!may_be_route(finder, side, other) && !may_be_route(finder, other, side))
            continue;
        if (found)
            return NULL;
        found = other;
    }
    return found;
}

static struct tg_side *receive_of(struct finder *finder, const struct tg_side *side)
{
    struct tg_side *receive = side->kind == TG_SEND ? only_candidate(finder, side) : NULL;
    return receive && only_candidate(finder, receive) == side ? receive : NULL;
}

static void pair_communicator(struct finder *finder)
{
    for (size_t i = 0; i < finder->count; i++) {
        const struct tg_side *send = finder->endings[i].side, *receive = receive_of(finder, send);
        if (send->kind == TG_SEND)
            ++*tg_map_add(&finder->sends, (uint64_t)send->rank);
        if (receive)
            ++*tg_map_add(&finder->votes, route_of(send, receive));
    }
    finder->has_voted = true;
    const struct tg_side *sides = finder->matching->sides.items;
    for (size_t i = 0; i < finder->count; i++) {
        struct tg_side *send = finder->endings[i].side, *receive = receive_of(finder, send);
        if (!receive)
            continue;
        send->peer = receive->rank;
        receive->peer = send->rank;
        tg_add_match(finder->matching, (uint32_t[]){(uint32_t)(send - sides), (uint32_t)(receive - sides)}, 2,
                     true);
    }
    tg_map_free(&finder->votes);
    tg_map_free(&finder->sends);
}

void tg_pair_peerless(struct tg_matching *matching, const uint32_t *sides, size_t count)
{
    struct ending *endings = tg_allocate(count, sizeof *endings);
    for (size_t i = 0; i < count; i++)
        endings[i] = (struct ending){matching->sides.items[sides[i]].left, &matching->sides.items[sides[i]]};
    tg_sort(endings, count, sizeof *endings, compare_endings);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && endings[end].side->communicator == endings[first].side->communicator)
            end++;
        pair_communicator(&(struct finder){matching, endings + first, end - first});
    }
    free(endings);
}
