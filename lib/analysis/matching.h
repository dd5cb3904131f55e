/* Matches collectives and messages across ranks. Arrows, Chakra graphs and the search for stragglers all
 * start from this. It holds the selection's operations in memory, and none of its other events. */
#ifndef TG_ANALYSIS_MATCHING_H
#define TG_ANALYSIS_MATCHING_H

#include "core/clock.h"
#include "store/cursor.h"

#define TG_UNSEEN INT64_MIN /* a time outside the selection */
#define TG_NO_MATCH UINT32_MAX

/* A poll this soon after an empty one on its thread leaves no time for work: the thread spins. */
#define TG_POLLING_GAP (5 * TG_MICROSECOND)

/* One rank's side of an operation, from its post to its completion. */
struct tg_endpoint {
    int64_t posted;        /* the start of the call that posted it */
    int64_t entered, left; /* the call that completed it, with the polls that spun up to it */
    int64_t first_poll;    /* of all that led up to it, however far apart */
    int64_t bytes, sequence, request;
    uint32_t communicator, match;
    int32_t rank, peer, tag;
    uint8_t kind;
};

/* A collective's sides by rank, or a message's send and then its receive. */
struct tg_match {
    uint32_t first, count; /* in `matched_endpoints` */
    int64_t last_post;     /* TG_UNSEEN if none was seen */
    int64_t most_bytes;
    bool inferred; /* the trace lacks its communicator or its peers, so times paired its sides */
};

struct tg_membership {
    TG_ARRAY(int) ranks; /* in the communicator's order */
    size_t selected;
};

struct tg_known_communicator {
    uint64_t id;
    uint32_t membership;   /* shared between communicators of the same ranks */
    uint8_t library;       /* for TG_LIBRARY_UNKNOWN the members are inferred, or else the whole job */
    bool places_are_known; /* for TG_LIBRARY_NCCL */
};

struct tg_matching {
    TG_ARRAY(struct tg_endpoint) endpoints; /* by rank */
    TG_ARRAY(struct tg_match) matches;
    TG_ARRAY(uint32_t) matched_endpoints;
    TG_ARRAY(struct tg_known_communicator) communicators;
    TG_ARRAY(struct tg_membership) memberships;
    int64_t matched, unmatched; /* collectives and messages, each once */
    struct tg_interval counted; /* the caller may limit those two to operations that end in this time */

    /* The side of each operation row, in the order in which tg_for_each_event meets them. */
    TG_ARRAY(uint32_t) endpoint_of_row;
    size_t *first_row; /* by rank */
};

/* Takes a zeroed struct, which needs tg_matching_free even after a failure. */
bool tg_match_trace(struct tg_matching *matching, const struct tg_trace *trace,
                    const struct tg_selection *selection);

void tg_matching_free(struct tg_matching *matching);

static inline const struct tg_endpoint *tg_match_endpoint(const struct tg_matching *matching,
                                                          const struct tg_match *match, uint32_t index)
{
    return &matching->endpoints.items[matching->matched_endpoints.items[match->first + index]];
}

/* This rank's side of a match, or NULL. */
const struct tg_endpoint *tg_match_endpoint_of(const struct tg_matching *matching,
                                               const struct tg_match *match, int rank);

static inline const struct tg_membership *tg_members_of(const struct tg_matching *matching,
                                                        const struct tg_endpoint *endpoint)
{
    return &matching->memberships.items[matching->communicators.items[endpoint->communicator].membership];
}

/* Whether the operation counts, of which this is the first side. */
static inline bool tg_is_counted(const struct tg_matching *matching, const struct tg_endpoint *endpoint)
{
    int64_t time = TG_MAX(endpoint->left, endpoint->posted);
    return matching->counted.first == matching->counted.end ||
           (time >= matching->counted.first && time < matching->counted.end);
}

/* For the matching's own files. The first pairs the collected sides whose communicators are known. */
void tg_pair_endpoints(struct tg_matching *matching);
void tg_add_match(struct tg_matching *matching, const uint32_t *endpoints, size_t count, bool inferred);

#endif
