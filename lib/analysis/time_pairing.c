#include "analysis/time_pairing.h"

#include "core/clock.h"

struct pairer {
    struct tg_matching *matching;
    int64_t slack;
    size_t selected_ranks;
    TG_ARRAY(struct tg_visits) ranks; /* Each is one rank's part of the current channel's visits. */
    struct tg_visits track;           /* The unpaired visits of the current track. */
    struct tg_partners partners;      /* The other members of the track's group, by rank. */
    TG_ARRAY(uint32_t) candidate;     /* The endpoints that may form the next match, by rank. */
    struct tg_map tracks_done;
    struct tg_map communicators; /* It maps an id to an index plus one. */
    struct tg_map groups;        /* It maps a rank to the lowest rank of its group, plus one. */
};

/* A channel is the visits that may match: those of one kind, all on the host or all on the GPU, and at one
 * index among their events' operations. The sorting only brings them together. */
static int compare_channels(const struct tg_visit *a, const struct tg_visit *b)
{
    return a->endpoint->kind != b->endpoint->kind   ? TG_COMPARE(a->endpoint->kind, b->endpoint->kind)
           : a->timed->on_host != b->timed->on_host ? TG_COMPARE(a->timed->on_host, b->timed->on_host)
                                                    : TG_COMPARE(a->timed->operation, b->timed->operation);
}

static int compare_visits(const void *left, const void *right)
{
    const struct tg_visit *a = left, *b = right;
    int order = compare_channels(a, b);
    return order                                    ? order
           : a->endpoint->rank != b->endpoint->rank ? TG_COMPARE(a->endpoint->rank, b->endpoint->rank)
           : a->end != b->end                       ? TG_COMPARE(a->end, b->end)
                                                    : TG_COMPARE(a->endpoint, b->endpoint);
}

static int by_rank(const void *left, const void *right)
{
    return TG_COMPARE(((const struct tg_partner *)left)->visits, ((const struct tg_partner *)right)->visits);
}

/* Returns the communicator of the candidate's ranks. On the host, only a framework leaves its groups unnamed.
 */
static uint32_t communicator_of(struct pairer *pairer, bool on_host)
{
    struct tg_matching *matching = pairer->matching;
    const struct tg_endpoint *endpoints = matching->endpoints.items;
    uint64_t id = on_host ? 1 : 2;
    for (size_t i = 0; i < pairer->candidate.count; i++)
        id = tg_hash_mix(id, (uint64_t)endpoints[pairer->candidate.items[i]].rank);
    uint64_t *entry = tg_map_add(&pairer->communicators, id);
    if (*entry == 0) {
        struct tg_known_communicator known = {
            id, matching->communicators.items[endpoints[*pairer->candidate.items].communicator].membership,
            on_host ? TG_LIBRARY_PROCESS_GROUP : TG_LIBRARY_UNKNOWN};
        /* A group of all selected ranks is assumed to be the whole job, which is the endpoint's membership
         * already. */
        if (pairer->candidate.count < pairer->selected_ranks) {
            struct tg_membership members = {.selected = pairer->candidate.count};
            for (size_t i = 0; i < pairer->candidate.count; i++)
                TG_APPEND(members.ranks, endpoints[pairer->candidate.items[i]].rank);
            known.membership = (uint32_t)TG_APPEND(matching->memberships, members);
        }
        *entry = TG_APPEND(matching->communicators, known) + 1;
    }
    return (uint32_t)*entry - 1;
}

/* Fills `candidate`, and returns whether there is an instant at which all members are in the operation. */
static bool find_candidate(struct pairer *pairer, const struct tg_visit *visit)
{
    int64_t last_start = visit->start, first_end = visit->end;
    pairer->candidate.count = 0;
    TG_APPEND(pairer->candidate, visit->timed->endpoint);
    for (size_t i = 0; i < pairer->partners.count; i++) {
        const struct tg_partner *partner = &pairer->partners.items[i];
        const struct tg_visit *other = tg_counterpart(partner, visit);
        if (!other)
            return false;
        last_start = TG_MAX(last_start, other->start - partner->shift);
        first_end = TG_MIN(first_end, other->end - partner->shift);
        TG_APPEND(pairer->candidate, other->timed->endpoint);
    }
    /* Endpoints are sorted by rank, so sorting their indices moves the track's own to where its rank belongs.
     */
    uint32_t *endpoints = pairer->candidate.items;
    for (size_t i = 1; i < pairer->candidate.count && endpoints[i] < endpoints[i - 1]; i++) {
        endpoints[i - 1] = endpoints[i];
        endpoints[i] = visit->timed->endpoint;
    }
    return last_start - first_end <= pairer->slack;
}

static void accept_candidate(struct pairer *pairer, bool on_host)
{
    struct tg_matching *matching = pairer->matching;
    uint32_t communicator = communicator_of(pairer, on_host);
    uint64_t first_rank = (uint64_t)matching->endpoints.items[*pairer->candidate.items].rank;
    for (size_t i = 0; i < pairer->candidate.count; i++) {
        struct tg_endpoint *endpoint = &matching->endpoints.items[pairer->candidate.items[i]];
        endpoint->communicator = communicator;
        /* Exports show this as a process group, and their readers then pair its operations by number. */
        if (on_host)
            endpoint->sequence = (int64_t)matching->matches.count;
        *tg_map_add(&pairer->groups, (uint64_t)endpoint->rank) = first_rank + 1;
    }
    tg_add_match(matching, pairer->candidate.items, pairer->candidate.count, true);
}

static void choose_partners(struct pairer *pairer, const struct tg_visits *own)
{
    pairer->partners.count = 0;
    for (const struct tg_visits *rank = pairer->ranks.items; rank <= &TG_LAST(pairer->ranks); rank++)
        if (rank != own)
            TG_APPEND(pairer->partners, (struct tg_partner){.visits = rank, .slack = pairer->slack});
    /* Some members leave a rooted collective before others come, so its times reveal no group. */
    enum tg_pattern pattern = tg_operation_pattern(own->items->endpoint->kind);
    if (pattern == TG_PATTERN_ALL || pattern == TG_PATTERN_UNKNOWN)
        tg_keep_track_group(&pairer->partners, &pairer->track, pairer->selected_ranks);
    else if (pattern == TG_PATTERN_MESSAGE || pairer->ranks.count < pairer->selected_ranks)
        pairer->partners.count = 0;
    TG_SORT(pairer->partners, by_rank);
}

static void pair_track(struct pairer *pairer, const struct tg_visits *own, const struct tg_visit *first)
{
    pairer->track.count = 0;
    for (const struct tg_visit *visit = first; visit < own->items + own->count; visit++)
        if (visit->timed->track == first->timed->track && visit->endpoint->match == TG_NO_MATCH)
            TG_APPEND(pairer->track, *visit);
    choose_partners(pairer, own);
    for (size_t i = 0; pairer->partners.count > 0 && i < pairer->track.count; i++)
        if (find_candidate(pairer, &pairer->track.items[i]))
            accept_candidate(pairer, first->timed->on_host);
}

/* Pairs each of the rank's tracks once. A track that already has a match is skipped: its group is known, and
 * its remaining operations are no evidence of another. */
static void pair_rank(struct pairer *pairer, const struct tg_visits *own)
{
    tg_map_clear(&pairer->tracks_done);
    for (const struct tg_visit *visit = own->items; visit < own->items + own->count; visit++)
        if (visit->endpoint->match != TG_NO_MATCH)
            *tg_map_add(&pairer->tracks_done, visit->timed->track) = 1;
    for (const struct tg_visit *visit = own->items; visit < own->items + own->count; visit++)
        if ((*tg_map_add(&pairer->tracks_done, visit->timed->track))++ == 0)
            pair_track(pairer, own, visit);
}

/* Each collective counts once, so a group has as many unmatched ones as its member with the max_unpaired
 * unpaired endpoints. The ranks that are in no group are counted as one group. */
static void count_unmatched(struct pairer *pairer)
{
    struct tg_map max_unpaired = {0};
    for (const struct tg_visits *rank = pairer->ranks.items; rank <= &TG_LAST(pairer->ranks); rank++) {
        uint64_t unpaired = 0;
        for (size_t i = 0; i < rank->count; i++)
            if (rank->items[i].endpoint->match == TG_NO_MATCH &&
                tg_is_counted(pairer->matching, rank->items[i].endpoint))
                unpaired++;
        uint64_t *counted =
            tg_map_add(&max_unpaired, *tg_map_add(&pairer->groups, (uint64_t)rank->items->endpoint->rank));
        pairer->matching->unmatched += (int64_t)(unpaired - TG_MIN(unpaired, *counted));
        *counted = TG_MAX(*counted, unpaired);
    }
    tg_map_free(&max_unpaired);
}

static void pair_channel(struct pairer *pairer, struct tg_visit *first, const struct tg_visit *end)
{
    pairer->ranks.count = 0;
    for (struct tg_visit *visit = first; visit < end; visit++) {
        if (visit == first || visit->endpoint->rank != visit[-1].endpoint->rank)
            TG_APPEND(pairer->ranks, (struct tg_visits){visit});
        TG_LAST(pairer->ranks).count++;
    }
    pairer->selected_ranks = tg_members_of(pairer->matching, first->endpoint)->selected;
    tg_map_clear(&pairer->groups);
    for (size_t i = 0; i < pairer->ranks.count; i++)
        pair_rank(pairer, &pairer->ranks.items[i]);
    count_unmatched(pairer);
}

void tg_pair_by_time(struct tg_matching *matching, const struct tg_timed_endpoint *endpoints, size_t count,
                     int64_t clock_error)
{
    struct tg_visit *visits = tg_allocate(count, sizeof *visits);
    for (size_t i = 0; i < count; i++) {
        const struct tg_endpoint *endpoint = &matching->endpoints.items[endpoints[i].endpoint];
        visits[i] = (struct tg_visit){endpoint->posted == TG_UNSEEN ? endpoint->entered : endpoint->posted,
                                      endpoint->left, &endpoints[i], endpoint};
    }
    tg_sort(visits, count, sizeof *visits, compare_visits);
    struct pairer pairer = {matching, TG_ROUNDING_ERROR + 2 * TG_MIN(clock_error, INT64_MAX / 8)};
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && compare_channels(&visits[first], &visits[end]) == 0)
            end++;
        pair_channel(&pairer, visits + first, visits + end);
    }
    free(visits);
    free(pairer.ranks.items);
    free(pairer.track.items);
    free(pairer.partners.items);
    free(pairer.candidate.items);
    tg_map_free(&pairer.tracks_done);
    tg_map_free(&pairer.communicators);
    tg_map_free(&pairer.groups);
}
