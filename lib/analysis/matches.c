#include "analysis/matches.h"

#include <assert.h>

static size_t batch_index(const struct tg_matching *matching, const struct tg_batch_row *batch)
{
    const struct tg_trace_rank *rank = &matching->trace->ranks[batch->rank];
    assert(batch >= rank->batches && batch < rank->batches + rank->batch_count);
    return (size_t)(batch - rank->batches);
}

/* Returns the endpoint of each row of the batch's operations table, or NULL if no row was selected. */
static const uint32_t *endpoints_of_batch(const struct tg_matching *matching,
                                          const struct tg_batch_row *batch)
{
    const struct tg_rank_endpoints *rank = &matching->ranks.items[batch->rank];
    return rank->by_operation ? rank->by_operation[batch_index(matching, batch)] : NULL;
}

uint32_t tg_endpoint_index(const struct tg_matching *matching, struct tg_operation_id id)
{
    const uint32_t *endpoints = endpoints_of_batch(matching, id.batch);
    return endpoints ? endpoints[id.row] : TG_NO_ENDPOINT;
}

const uint32_t *tg_endpoints_of_event(const struct tg_matching *matching, const struct tg_item *item)
{
    if (item->event->operation_count == 0)
        return NULL;
    /* An event's operations are consecutive rows of its batch. */
    struct tg_operation_id first = tg_operation_id_of(item, 0);
    assert(tg_endpoint_index(matching, first) != TG_NO_ENDPOINT);
    return endpoints_of_batch(matching, first.batch) + first.row;
}

void tg_set_endpoint_index(struct tg_matching *matching, const struct tg_item *item, uint32_t operation,
                           uint32_t endpoint)
{
    struct tg_operation_id id = tg_operation_id_of(item, operation);
    struct tg_rank_endpoints *rank = &matching->ranks.items[id.batch->rank];
    if (!rank->by_operation) {
        rank->batch_count = matching->trace->ranks[id.batch->rank].batch_count;
        rank->by_operation = tg_allocate(rank->batch_count, sizeof *rank->by_operation);
    }
    uint32_t **endpoints = &rank->by_operation[batch_index(matching, id.batch)];
    if (!*endpoints) {
        *endpoints = tg_allocate(item->batch->operations.count, sizeof **endpoints);
        for (size_t row = 0; row < item->batch->operations.count; row++)
            (*endpoints)[row] = TG_NO_ENDPOINT;
    }
    assert((*endpoints)[id.row] == TG_NO_ENDPOINT);
    (*endpoints)[id.row] = endpoint;
}

void tg_add_match(struct tg_matching *matching, const uint32_t *endpoints, size_t count, bool inferred)
{
    struct tg_match match = {(uint32_t)matching->matched_endpoints.count, (uint32_t)count, TG_UNSEEN, 0,
                             inferred};
    for (size_t i = 0; i < count; i++) {
        struct tg_endpoint *endpoint = &matching->endpoints.items[endpoints[i]];
        endpoint->match = (uint32_t)matching->matches.count;
        match.last_post = TG_MAX(match.last_post, endpoint->posted);
        match.max_bytes = TG_MAX(match.max_bytes, endpoint->bytes);
        TG_APPEND(matching->matched_endpoints, endpoints[i]);
    }
    TG_APPEND(matching->matches, match);
    const struct tg_endpoint *first = &matching->endpoints.items[endpoints[0]];
    if (tg_operation_class(first->kind) != TG_CLASS_MANAGEMENT && tg_is_counted(matching, first))
        matching->matched++;
    matching->end_is_matched |= first->kind == TG_FINALIZE;
}

const struct tg_endpoint *tg_match_endpoint_of(const struct tg_matching *matching,
                                               const struct tg_match *match, int rank)
{
    if (tg_match_endpoint(matching, match, match->count - 1)->rank == rank)
        return tg_match_endpoint(matching, match, match->count - 1);
    /* The others are sorted by rank. That holds for a message too, which has only one other. */
    for (uint32_t low = 0, high = match->count - 1; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        const struct tg_endpoint *endpoint = tg_match_endpoint(matching, match, middle);
        if (endpoint->rank == rank)
            return endpoint;
        if (endpoint->rank < rank)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

void tg_matching_free(struct tg_matching *matching)
{
    for (size_t i = 0; i < matching->memberships.count; i++)
        free(matching->memberships.items[i].ranks.items);
    free(matching->endpoints.items);
    free(matching->matches.items);
    free(matching->matched_endpoints.items);
    free(matching->communicators.items);
    free(matching->memberships.items);
    for (size_t i = 0; i < matching->ranks.count; i++) {
        const struct tg_rank_endpoints *rank = &matching->ranks.items[i];
        for (size_t batch = 0; batch < rank->batch_count; batch++)
            free(rank->by_operation[batch]);
        free(rank->by_operation);
    }
    free(matching->ranks.items);
}
