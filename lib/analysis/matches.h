/* The result of matching a trace (matching.h): which calls on which ranks form one collective or one message.
 *
 *     operation       a row of a batch's operations table: a post, a completion, or a blocking call
 *         |  tg_endpoint_index
 *     endpoint        one rank's share in a collective or a message, from its post to its completion
 *         |  endpoint->match
 *     match           the endpoints that belong together
 *
 * An MPI_Isend and its MPI_Wait are two operations and one endpoint. An operation is found by its id, so a
 * reader may visit any of the matched events, in any order.
 *
 * A tg_matching owns all its arrays, and refers to each item by its index. It holds the selection's
 * communication, and none of its other events. */
#ifndef TG_ANALYSIS_MATCHES_H
#define TG_ANALYSIS_MATCHES_H

#include "store/cursor.h"

#define TG_UNSEEN INT64_MIN /* This stands for a time that lies outside the selection. */
#define TG_NO_MATCH UINT32_MAX
#define TG_NO_ENDPOINT UINT32_MAX

/* An operation's id depends only on the trace, and not on what is selected or on who reads it. */
struct tg_operation_id {
    const struct tg_batch_row *batch; /* The batch's row in the trace's index. */
    uint32_t row;                     /* The row in that batch's operations table. */
};

struct tg_endpoint {
    int64_t posted; /* The start of the call that posted the operation. */
    /* The start and the end of the call that completed it. Where the thread spun on tests up to that call,
     * `entered` is the start of the spin. */
    int64_t entered, left;
    int64_t
        first_poll; /* The start of the first test that led up to that call, with or without work between. */
    int64_t bytes, sequence, request;
    uint32_t communicator, match;
    int32_t rank, peer, tag;
    uint8_t kind;
};

/* A collective's endpoints are listed by rank. A message's are its send and then its receive. */
struct tg_match {
    uint32_t first, count; /* They give a range of `matched_endpoints`. */
    int64_t last_post;     /* It is TG_UNSEEN if no post was seen. */
    int64_t max_bytes;
    bool inferred; /* The trace lacks the communicator or the peers, so the endpoints were paired by time. */
};

struct tg_membership {
    TG_ARRAY(int) ranks; /* The members' ranks in the job, indexed by their rank in the communicator. */
    size_t selected;     /* How many members the selection includes. */
};

struct tg_known_communicator {
    uint64_t id;
    uint32_t membership; /* Communicators with the same members share one. */
    uint8_t library;     /* For TG_LIBRARY_UNKNOWN the members are inferred, or else are the whole job. */
    bool order_is_known; /* For TG_LIBRARY_NCCL: each member's rank in the communicator is known. */
};

struct tg_rank_endpoints {
    size_t first, end; /* They give a range of `endpoints`. */
    /* The endpoint of each operation, indexed by batch and then by row. Each array is NULL until it is used.
     */
    uint32_t **by_operation;
    size_t batch_count;
};

struct tg_matching {
    const struct tg_trace *trace;
    TG_ARRAY(struct tg_endpoint) endpoints; /* They are sorted by rank. */
    TG_ARRAY(struct tg_rank_endpoints) ranks;
    TG_ARRAY(struct tg_match) matches;
    TG_ARRAY(uint32_t) matched_endpoints;
    TG_ARRAY(struct tg_known_communicator) communicators;
    TG_ARRAY(struct tg_membership) memberships;
    int64_t matched, unmatched; /* Each collective and each message counts once. */
    bool end_is_matched;        /* The ranks meet in MPI_Finalize, which is not counted above. */
    struct tg_interval counted; /* The caller may limit those counts to operations that end in this time. */
};

/* Returns the id of the event's operation number `index`. */
static inline struct tg_operation_id tg_operation_id_of(const struct tg_item *item, uint32_t index)
{
    return (struct tg_operation_id){item->row, item->event->first_operation + index};
}

/* Returns the index of the operation's endpoint, or TG_NO_ENDPOINT if its event was not selected. */
uint32_t tg_endpoint_index(const struct tg_matching *matching, struct tg_operation_id id);

/* Returns the endpoint index of each of the event's operations, or NULL if it has no operation. The event
 * must be in the matched selection. The array lasts as long as the matching. */
const uint32_t *tg_endpoints_of_event(const struct tg_matching *matching, const struct tg_item *item);

static inline const struct tg_endpoint *tg_match_endpoint(const struct tg_matching *matching,
                                                          const struct tg_match *match, uint32_t index)
{
    return &matching->endpoints.items[matching->matched_endpoints.items[match->first + index]];
}

/* Returns this rank's endpoint in the match, or NULL. */
const struct tg_endpoint *tg_match_endpoint_of(const struct tg_matching *matching,
                                               const struct tg_match *match, int rank);

static inline const struct tg_membership *tg_members_of(const struct tg_matching *matching,
                                                        const struct tg_endpoint *endpoint)
{
    return &matching->memberships.items[matching->communicators.items[endpoint->communicator].membership];
}

static inline enum tg_library tg_library_of(const struct tg_matching *matching,
                                            const struct tg_endpoint *endpoint)
{
    return matching->communicators.items[endpoint->communicator].library;
}

/* Says whether a collective or a message counts in `matched` or `unmatched`, given its first endpoint. */
static inline bool tg_is_counted(const struct tg_matching *matching, const struct tg_endpoint *endpoint)
{
    int64_t time = TG_MAX(endpoint->left, endpoint->posted);
    return matching->counted.first == matching->counted.end ||
           (time >= matching->counted.first && time < matching->counted.end);
}

/* These two are for the files that fill a matching. */
void tg_set_endpoint_index(struct tg_matching *matching, const struct tg_item *item, uint32_t operation,
                           uint32_t endpoint);
void tg_add_match(struct tg_matching *matching, const uint32_t *endpoints, size_t count, bool inferred);

void tg_matching_free(struct tg_matching *matching);

#endif
