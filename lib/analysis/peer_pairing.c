#include "analysis/peer_pairing.h"

#include "core/clock.h"

enum {
    MIN_VOTES = 3,
    SENDS_FOR_VOTE = 8, /* A route needs a vote from one in this many of its sender's messages. */
    MAX_NEAR = 256,     /* If more endpoints than this end at once, their times say nothing. */
};

struct ending {
    int64_t time;
    struct tg_endpoint *endpoint;
};

struct finder {
    struct tg_matching *matching;
    const struct ending *endings; /* They belong to one communicator, and are sorted by time. */
    size_t count;
    struct tg_map votes; /* It counts the votes for each route. */
    struct tg_map sends; /* It counts the sends of each rank. */
    bool has_voted;
};

static int compare_endings(const void *left, const void *right)
{
    const struct ending *a = left, *b = right;
    return a->endpoint->communicator != b->endpoint->communicator
               ? TG_COMPARE(a->endpoint->communicator, b->endpoint->communicator)
           : a->time != b->time ? TG_COMPARE(a->time, b->time)
                                : TG_COMPARE(a->endpoint, b->endpoint);
}

static uint64_t route_of(const struct tg_endpoint *send, const struct tg_endpoint *receive)
{
    return (uint64_t)send->rank << 32 | (uint32_t)receive->rank;
}

static bool may_be_route(struct finder *finder, const struct tg_endpoint *send,
                         const struct tg_endpoint *receive)
{
    if (send->kind != TG_SEND || receive->kind != TG_RECEIVE || send->rank == receive->rank ||
        send->bytes != receive->bytes)
        return false;
    if (!finder->has_voted)
        return true;
    const uint64_t *votes = tg_map_find(&finder->votes, route_of(send, receive));
    return votes && *votes >= MIN_VOTES &&
           *votes * SENDS_FOR_VOTE >= *tg_map_add(&finder->sends, (uint64_t)send->rank);
}

/* Returns the other end of this endpoint's message if there is exactly one candidate, or else NULL. */
static struct tg_endpoint *only_candidate(struct finder *finder, const struct tg_endpoint *endpoint)
{
    size_t first =
        TG_COUNT_UP_TO(finder->endings, finder->count, time, endpoint->left - TG_GPU_CLOCK_ERROR - 1);
    size_t end = TG_COUNT_UP_TO(finder->endings, finder->count, time, endpoint->left + TG_GPU_CLOCK_ERROR);
    struct tg_endpoint *found = NULL;
    for (size_t i = first; i < end && end - first <= MAX_NEAR; i++) {
        struct tg_endpoint *other = finder->endings[i].endpoint;
        if (!may_be_route(finder, endpoint, other) && !may_be_route(finder, other, endpoint))
            continue;
        if (found)
            return NULL;
        found = other;
    }
    return found;
}

static struct tg_endpoint *receive_of(struct finder *finder, const struct tg_endpoint *endpoint)
{
    struct tg_endpoint *receive = endpoint->kind == TG_SEND ? only_candidate(finder, endpoint) : NULL;
    return receive && only_candidate(finder, receive) == endpoint ? receive : NULL;
}

static void pair_communicator(struct finder *finder)
{
    for (size_t i = 0; i < finder->count; i++) {
        const struct tg_endpoint *send = finder->endings[i].endpoint, *receive = receive_of(finder, send);
        if (send->kind == TG_SEND)
            ++*tg_map_add(&finder->sends, (uint64_t)send->rank);
        if (receive)
            ++*tg_map_add(&finder->votes, route_of(send, receive));
    }
    finder->has_voted = true;
    const struct tg_endpoint *endpoints = finder->matching->endpoints.items;
    for (size_t i = 0; i < finder->count; i++) {
        struct tg_endpoint *send = finder->endings[i].endpoint, *receive = receive_of(finder, send);
        if (!receive)
            continue;
        send->peer = receive->rank;
        receive->peer = send->rank;
        tg_add_match(finder->matching,
                     (uint32_t[]){(uint32_t)(send - endpoints), (uint32_t)(receive - endpoints)}, 2, true);
    }
    tg_map_free(&finder->votes);
    tg_map_free(&finder->sends);
}

void tg_pair_peerless(struct tg_matching *matching, const uint32_t *endpoints, size_t count)
{
    struct ending *endings = tg_allocate(count, sizeof *endings);
    for (size_t i = 0; i < count; i++)
        endings[i] = (struct ending){matching->endpoints.items[endpoints[i]].left,
                                     &matching->endpoints.items[endpoints[i]]};
    tg_sort(endings, count, sizeof *endings, compare_endings);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && endings[end].endpoint->communicator == endings[first].endpoint->communicator)
            end++;
        pair_communicator(&(struct finder){matching, endings + first, end - first});
    }
    free(endings);
}
