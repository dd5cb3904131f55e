/* Pairs sides by communicator and sequence number, never by their order in a window. */
#include "analysis/matching.h"

/* Sides that may match share the first four fields. */
struct key {
    uint32_t communicator;
    int32_t from, to; /* of a message; for anything else TG_NONE - 1 and its family */
    int64_t channel;  /* the tag, or a collective's sequence number */
    int32_t role;     /* a message's kind, or a collective's rank */
    uint32_t side;
    int64_t request;
};

enum {
    NOT_A_MESSAGE = TG_NONE - 1
};

static bool creates_or_frees(const struct tg_side *side)
{
    return side->kind == TG_COMM_CREATE || side->kind == TG_COMM_FREE;
}

static struct key key_of(const struct tg_matching *matching, uint32_t index)
{
    const struct tg_side *side = &matching->sides.items[index];
    struct key key = {side->communicator, side->peer, side->rank,   side->tag,
                      side->kind,         index,      side->request};
    if (side->kind == TG_SEND) {
        key.from = side->rank;
        key.to = side->peer;
    } else if (tg_operation_pattern(side->kind) != TG_PATTERN_MESSAGE) {
        key.from = NOT_A_MESSAGE;
        key.to = creates_or_frees(side) ? side->kind : 0;
        key.channel = side->sequence;
        key.role = side->rank;
    }
    return key;
}

static int compare_groups(const struct key *a, const struct key *b)
{
    return a->communicator != b->communicator ? TG_ORDER(a->communicator, b->communicator)
           : a->from != b->from               ? TG_ORDER(a->from, b->from)
           : a->to != b->to                   ? TG_ORDER(a->to, b->to)
                                              : TG_ORDER(a->channel, b->channel);
}

static int compare_keys(const void *left, const void *right)
{
    const struct key *a = left, *b = right;
    int order = compare_groups(a, b);
    return order ? order : a->role != b->role ? TG_ORDER(a->role, b->role) : TG_ORDER(a->request, b->request);
}

void tg_add_match(struct tg_matching *matching, const uint32_t *sides, size_t count, bool inferred)
{
    struct tg_match match = {(uint32_t)matching->matched_sides.count, (uint32_t)count, TG_UNSEEN, 0,
                             inferred};
    for (size_t i = 0; i < count; i++) {
        struct tg_side *side = &matching->sides.items[sides[i]];
        side->match = (uint32_t)matching->matches.count;
        match.last_post = TG_MAX(match.last_post, side->posted);
        match.most_bytes = TG_MAX(match.most_bytes, side->bytes);
        TG_APPEND(matching->matched_sides, sides[i]);
    }
    TG_APPEND(matching->matches, match);
    if (!creates_or_frees(&matching->sides.items[*sides]) &&
        tg_is_counted(matching, &matching->sides.items[*sides]))
        matching->matched++;
}

/* Matched means that every selected member has it, and that this says something. */
static void pair_collective(struct tg_matching *matching, const struct key *keys, size_t count)
{
    const struct tg_side *first = &matching->sides.items[keys[0].side];
    const struct tg_membership *members = tg_members_of(matching, first);
    bool matched = count == members->selected && (count > 1 || members->ranks.count == 1);
    for (size_t i = 1; i < count; i++)
        matched &=
            matching->sides.items[keys[i].side].kind == first->kind && keys[i].role != keys[i - 1].role;
    if (!matched && !creates_or_frees(first) && tg_is_counted(matching, first))
        matching->unmatched++;
    if (!matched)
        return;
    uint32_t *sides = tg_allocate(count, sizeof *sides);
    for (size_t i = 0; i < count; i++)
        sides[i] = keys[i].side;
    tg_add_match(matching, sides, count, false);
    free(sides);
}

/* Receives were numbered as they completed, but MPI matches them in the order they were posted. */
static void renumber_receives(struct tg_side *sides, const struct key *receives, size_t count)
{
    int64_t *numbers = tg_allocate(count, sizeof *numbers);
    for (size_t i = 0; i < count; i++)
        numbers[i] = sides[receives[i].side].sequence;
    tg_sort(numbers, count, sizeof *numbers, tg_compare_int64);
    for (size_t i = 0; i < count; i++)
        sides[receives[i].side].sequence = numbers[i];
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
static void attach_probes(struct tg_side *sides, const struct key *receives, size_t receive_count,
                          const struct key *probes, size_t probe_count)
{
    size_t next = 0;
    for (size_t i = 0; i < probe_count; i++) {
        while (next < receive_count && receives[next].request < probes[i].request)
            next++;
        if (next < receive_count)
            sides[probes[i].side].match = sides[receives[next].side].match;
    }
}

static void pair_channel(struct tg_matching *matching, const struct key *sends, size_t count)
{
    struct tg_side *sides = matching->sides.items;
    size_t send_count = count_role(sends, count, TG_SEND);
    const struct key *receives = sends + send_count;
    size_t receive_count = count_role(receives, count - send_count, TG_RECEIVE);
    renumber_receives(sides, receives, receive_count);

    for (size_t send = 0, receive = 0; send < send_count && receive < receive_count;) {
        int64_t sent = sides[sends[send].side].sequence, received = sides[receives[receive].side].sequence;
        /* A process with too many tags stops numbering new ones. Order is then all there is. */
        int order = sent == TG_NONE || received == TG_NONE ? 0 : TG_ORDER(sent, received);
        if (order == 0) {
            tg_add_match(matching, (uint32_t[]){sends[send].side, receives[receive].side}, 2, false);
        }
        send += order <= 0;
        receive += order >= 0;
    }
    for (size_t i = 0; i < send_count + receive_count; i++)
        if (sides[sends[i].side].match == TG_NO_MATCH && tg_is_counted(matching, &sides[sends[i].side]))
            matching->unmatched++;
    attach_probes(sides, receives, receive_count, receives + receive_count,
                  count - send_count - receive_count);
}

/* A receive that never completed was cancelled, or took its message after the selection. */
static bool can_match(const struct tg_matching *matching, const struct tg_side *side)
{
    return matching->communicators.items[side->communicator].library != TG_LIBRARY_UNKNOWN &&
           side->match == TG_NO_MATCH && (side->kind != TG_RECEIVE || side->left != TG_UNSEEN);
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

void tg_pair_sides(struct tg_matching *matching)
{
    struct tg_side *sides = matching->sides.items;
    struct groups groups = {0};
    for (uint32_t i = (uint32_t)matching->sides.count; i-- > 0;) {
        if (can_match(matching, &sides[i])) {
            struct group *group = group_of(&groups, key_of(matching, i));
            sides[i].match = group->first;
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
            uint32_t side = next;
            next = sides[side].match;
            sides[side].match = TG_NO_MATCH;
            TG_APPEND(keys, key_of(matching, side));
        } while (next != TG_NO_MATCH);
        pair_group(matching, keys.items, keys.count);
    }
    free(keys.items);
    free(groups.each.items);
}
