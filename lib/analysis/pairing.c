/* Pairs sides by communicator and sequence number, never by their order in a window. */
#include "analysis/matching.h"

/* Sides that may match share the first four fields. */
struct key {
    uint32_t communicator;
    int32_t from, to; /* of a message; for anything else TG_NONE - 1 and its family */
    int64_t channel;  /* the tag, or a collective's sequence number */
    int32_t role;     /* a message's kind, or a collective's rank */
    uint32_t endpoint;
    int64_t request;
};

enum {
    NOT_A_MESSAGE = TG_NONE - 1
};

static bool creates_or_frees(const struct tg_endpoint *endpoint)
{
    return endpoint->kind == TG_COMM_CREATE || endpoint->kind == TG_COMM_FREE;
}

static struct key key_of(const struct tg_matching *matching, uint32_t index)
{
    const struct tg_endpoint *endpoint = &matching->endpoints.items[index];
    struct key key = {endpoint->communicator, endpoint->peer, endpoint->rank,   endpoint->tag,
                      endpoint->kind,         index,          endpoint->request};
    if (endpoint->kind == TG_SEND) {
        key.from = endpoint->rank;
        key.to = endpoint->peer;
    } else if (tg_operation_pattern(endpoint->kind) != TG_PATTERN_MESSAGE) {
        key.from = NOT_A_MESSAGE;
        key.to = creates_or_frees(endpoint) ? endpoint->kind : 0;
        key.channel = endpoint->sequence;
        key.role = endpoint->rank;
    }
    return key;
}

static int compare_groups(const struct key *a, const struct key *b)
{
    return a->communicator != b->communicator ? TG_COMPARE(a->communicator, b->communicator)
           : a->from != b->from               ? TG_COMPARE(a->from, b->from)
           : a->to != b->to                   ? TG_COMPARE(a->to, b->to)
                                              : TG_COMPARE(a->channel, b->channel);
}

static int compare_keys(const void *left, const void *right)
{
    const struct key *a = left, *b = right;
    int order = compare_groups(a, b);
    return order                ? order
           : a->role != b->role ? TG_COMPARE(a->role, b->role)
                                : TG_COMPARE(a->request, b->request);
}

void tg_add_match(struct tg_matching *matching, const uint32_t *endpoints, size_t count, bool inferred)
{
    struct tg_match match = {(uint32_t)matching->matched_endpoints.count, (uint32_t)count, TG_UNSEEN, 0,
                             inferred};
    for (size_t i = 0; i < count; i++) {
        struct tg_endpoint *endpoint = &matching->endpoints.items[endpoints[i]];
        endpoint->match = (uint32_t)matching->matches.count;
        match.last_post = TG_MAX(match.last_post, endpoint->posted);
        match.most_bytes = TG_MAX(match.most_bytes, endpoint->bytes);
        TG_APPEND(matching->matched_endpoints, endpoints[i]);
    }
    TG_APPEND(matching->matches, match);
    if (!creates_or_frees(&matching->endpoints.items[*endpoints]) &&
        tg_is_counted(matching, &matching->endpoints.items[*endpoints]))
        matching->matched++;
}

/* Matched means that every selected member has it, and that this says something. */
static void pair_collective(struct tg_matching *matching, const struct key *keys, size_t count)
{
    const struct tg_endpoint *first = &matching->endpoints.items[keys[0].endpoint];
    const struct tg_membership *members = tg_members_of(matching, first);
    bool matched = count == members->selected && (count > 1 || members->ranks.count == 1);
    for (size_t i = 1; i < count; i++)
        matched &= matching->endpoints.items[keys[i].endpoint].kind == first->kind &&
                   keys[i].role != keys[i - 1].role;
    if (!matched && !creates_or_frees(first) && tg_is_counted(matching, first))
        matching->unmatched++;
    if (!matched)
        return;
    uint32_t *endpoints = tg_allocate(count, sizeof *endpoints);
    for (size_t i = 0; i < count; i++)
        endpoints[i] = keys[i].endpoint;
    tg_add_match(matching, endpoints, count, false);
    free(endpoints);
}

/* Receives were numbered as they completed, but MPI matches them in the order they were posted. */
static void renumber_receives(struct tg_endpoint *endpoints, const struct key *receives, size_t count)
{
    int64_t *numbers = tg_allocate(count, sizeof *numbers);
    for (size_t i = 0; i < count; i++)
        numbers[i] = endpoints[receives[i].endpoint].sequence;
    tg_sort(numbers, count, sizeof *numbers, tg_compare_int64);
    for (size_t i = 0; i < count; i++)
        endpoints[receives[i].endpoint].sequence = numbers[i];
    free(numbers);
}

static size_t count_role(const struct key *keys, size_t count, enum tg_operation_kind role)
{
    size_t found = 0;
    while (found < count && keys[found].role == (int32_t)role)
        found++;
    return found;
}

/* A probe shares the match of the message that it found, without being one of its sides. That is the next
 * receive's: those posted before it have taken theirs. */
static void attach_probes(struct tg_endpoint *endpoints, const struct key *receives, size_t receive_count,
                          const struct key *probes, size_t probe_count)
{
    size_t next = 0;
    for (size_t i = 0; i < probe_count; i++) {
        while (next < receive_count && receives[next].request < probes[i].request)
            next++;
        if (next < receive_count)
            endpoints[probes[i].endpoint].match = endpoints[receives[next].endpoint].match;
    }
}

static void pair_channel(struct tg_matching *matching, const struct key *sends, size_t count)
{
    struct tg_endpoint *endpoints = matching->endpoints.items;
    size_t send_count = count_role(sends, count, TG_SEND);
    const struct key *receives = sends + send_count;
    size_t receive_count = count_role(receives, count - send_count, TG_RECEIVE);
    renumber_receives(endpoints, receives, receive_count);

    for (size_t send = 0, receive = 0; send < send_count && receive < receive_count;) {
        int64_t sent = endpoints[sends[send].endpoint].sequence,
                received = endpoints[receives[receive].endpoint].sequence;
        /* A process with too many tags stops numbering new ones. Order is then all there is. */
        int order = sent == TG_NONE || received == TG_NONE ? 0 : TG_COMPARE(sent, received);
        if (order == 0) {
            tg_add_match(matching, (uint32_t[]){sends[send].endpoint, receives[receive].endpoint}, 2, false);
        }
        send += order <= 0;
        receive += order >= 0;
    }
    for (size_t i = 0; i < send_count + receive_count; i++)
        if (endpoints[sends[i].endpoint].match == TG_NO_MATCH &&
            tg_is_counted(matching, &endpoints[sends[i].endpoint]))
            matching->unmatched++;
    attach_probes(endpoints, receives, receive_count, receives + receive_count,
                  count - send_count - receive_count);
}

/* A receive that never completed was cancelled, or took its message after the selection. */
static bool can_match(const struct tg_matching *matching, const struct tg_endpoint *endpoint)
{
    return matching->communicators.items[endpoint->communicator].library != TG_LIBRARY_UNKNOWN &&
           endpoint->match == TG_NO_MATCH && (endpoint->kind != TG_RECEIVE || endpoint->left != TG_UNSEEN);
}

/* Sides that may match, as a list through their `match` fields. */
struct group {
    struct key key;
    uint32_t first;
};

static int by_group(const void *left, const void *right)
{
    return compare_groups(&((const struct group *)left)->key, &((const struct group *)right)->key);
}

struct groups {
    TG_ARRAY(struct group) each;
    struct tg_map index;
};

static struct group *group_of(struct groups *groups, struct key key)
{
    uint64_t hash = tg_hash_mix(tg_hash_mix(key.communicator, (uint64_t)key.channel),
                                (uint64_t)(uint32_t)key.from << 32 | (uint32_t)key.to);
    for (;; hash++) {
        uint64_t *entry = tg_map_add(&groups->index, hash);
        if (*entry == 0)
            *entry = TG_APPEND(groups->each, (struct group){key, TG_NO_MATCH}) + 1;
        if (compare_groups(&groups->each.items[*entry - 1].key, &key) == 0)
            return &groups->each.items[*entry - 1];
    }
}

static void pair_group(struct tg_matching *matching, struct key *keys, size_t count)
{
    size_t in_order = 1;
    while (in_order < count && compare_keys(&keys[in_order - 1], &keys[in_order]) <= 0)
        in_order++;
    if (in_order < count)
        tg_sort(keys, count, sizeof *keys, compare_keys);
    if (keys->from == NOT_A_MESSAGE)
        pair_collective(matching, keys, count);
    else
        pair_channel(matching, keys, count);
}

void tg_pair_endpoints(struct tg_matching *matching)
{
    struct tg_endpoint *endpoints = matching->endpoints.items;
    struct groups groups = {0};
    for (uint32_t i = (uint32_t)matching->endpoints.count; i-- > 0;) {
        if (can_match(matching, &endpoints[i])) {
            struct group *group = group_of(&groups, key_of(matching, i));
            endpoints[i].match = group->first;
            group->first = i;
        }
    }
    tg_map_free(&groups.index);
    TG_SORT(groups.each, by_group);
    TG_ARRAY(struct key) keys = {0};
    for (size_t i = 0; i < groups.each.count; i++) {
        keys.count = 0;
        uint32_t next = groups.each.items[i].first;
        do {
            uint32_t endpoint = next;
            next = endpoints[endpoint].match;
            endpoints[endpoint].match = TG_NO_MATCH;
            TG_APPEND(keys, key_of(matching, endpoint));
        } while (next != TG_NO_MATCH);
        pair_group(matching, keys.items, keys.count);
    }
    free(keys.items);
    free(groups.each.items);
}
