#include "analysis/pairing.h"

/* Endpoints that may match have the same first four fields, and form a group. */
struct key {
    uint32_t communicator;
    /* A message's sender and receiver. Any other operation has NOT_A_MESSAGE, and then the series in which it
     * is numbered. */
    int32_t from, to;
    int64_t channel;  /* A message's tag, or a collective's sequence number. */
    int32_t position; /* It sorts the group: one of the constants below for a message, and else the rank. */
    uint32_t endpoint;
    int64_t request;
};

enum {
    NOT_A_MESSAGE = TG_NONE - 1,
    SENDS = 0,
    RECEIVES = 1,
    PROBES = 2,
};

static bool is_management(const struct tg_endpoint *endpoint)
{
    return tg_operation_class(endpoint->kind) == TG_CLASS_MANAGEMENT;
}

static struct key key_of(const struct tg_matching *matching, uint32_t index)
{
    const struct tg_endpoint *endpoint = &matching->endpoints.items[index];
    struct key key = {.communicator = endpoint->communicator,
                      .from = endpoint->peer,
                      .to = endpoint->rank,
                      .channel = endpoint->tag,
                      .position = RECEIVES,
                      .endpoint = index,
                      .request = endpoint->request};
    enum tg_operation_class class = tg_operation_class(endpoint->kind);
    if (endpoint->kind == TG_SEND) {
        key.from = endpoint->rank;
        key.to = endpoint->peer;
        key.position = SENDS;
    } else if (class == TG_CLASS_PROBE) {
        key.position = PROBES;
    } else if (class != TG_CLASS_MESSAGE) {
        key.from = NOT_A_MESSAGE;
        /* A communicator's collectives share one series of numbers. Each kind of management has its own. */
        key.to = is_management(endpoint) ? endpoint->kind : 0;
        key.channel = endpoint->sequence;
        key.position = endpoint->rank;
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
    return order                        ? order
           : a->position != b->position ? TG_COMPARE(a->position, b->position)
                                        : TG_COMPARE(a->request, b->request);
}

/* A collective is matched if every selected member has it exactly once. One endpoint alone is no match,
 * unless the communicator has only that member. */
static void pair_collective(struct tg_matching *matching, const struct key *keys, size_t count)
{
    const struct tg_endpoint *first = &matching->endpoints.items[keys[0].endpoint];
    const struct tg_membership *members = tg_members_of(matching, first);
    bool matched = count == members->selected && (count > 1 || members->ranks.count == 1);
    for (size_t i = 1; i < count; i++)
        matched &= matching->endpoints.items[keys[i].endpoint].kind == first->kind &&
                   keys[i].position != keys[i - 1].position;
    if (!matched && !is_management(first) && tg_is_counted(matching, first))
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

static size_t count_leading(const struct key *keys, size_t count, int32_t position)
{
    size_t found = 0;
    while (found < count && keys[found].position == position)
        found++;
    return found;
}

/* A probe refers to the match of the message that it found, without being one of that match's endpoints. The
 * message is that of the next receive, because the receives posted earlier have taken theirs. */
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
    size_t send_count = count_leading(sends, count, SENDS);
    const struct key *receives = sends + send_count;
    size_t receive_count = count_leading(receives, count - send_count, RECEIVES);
    renumber_receives(endpoints, receives, receive_count);

    for (size_t send = 0, receive = 0; send < send_count && receive < receive_count;) {
        int64_t sent = endpoints[sends[send].endpoint].sequence,
                received = endpoints[receives[receive].endpoint].sequence;
        /* A process that uses too many tags stops numbering new ones, and those are paired in sequence. */
        int order = sent == TG_NONE || received == TG_NONE ? 0 : TG_COMPARE(sent, received);
        if (order == 0) {
            /* Where MPI gives no status, a receive was recorded with the size of its buffer. */
            struct tg_endpoint *into = &endpoints[receives[receive].endpoint];
            if (tg_library_of(matching, into) == TG_LIBRARY_MPI)
                into->bytes = TG_MIN(into->bytes, endpoints[sends[send].endpoint].bytes);
            tg_add_match(matching, (uint32_t[]){sends[send].endpoint, receives[receive].endpoint}, 2, false);
        }
        if (order <= 0)
            send++;
        if (order >= 0)
            receive++;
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
    return tg_library_of(matching, endpoint) != TG_LIBRARY_UNKNOWN && endpoint->match == TG_NO_MATCH &&
           tg_has_counterpart(endpoint->kind) &&
           (endpoint->kind != TG_RECEIVE || endpoint->left != TG_UNSEEN);
}

/* Until a group is paired, its endpoints form a linked list through their `match` fields. */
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
