/* Collects the sides of operations. The files whose names end in "pairing" pair them. */
#include "analysis/matching.h"

#include "analysis/nccl_members.h"
#include "analysis/peer_pairing.h"
#include "analysis/time_pairing.h"

/* A thread that spins is still interrupted now and then. A longer gap is excused by this many short ones,
 * which is more than a program makes that tests its requests between pieces of work; or by a spin that has
 * lasted longer than the gap. */
enum {
    SPINS_FOR_A_GAP = 64
};

struct polling {
    int64_t first, spinning_since; /* the starts of empty polls */
    int64_t until;                 /* the end of the last, or TG_UNSEEN if the last call was none */
    int64_t spins;                 /* short gaps that have not yet excused a long one */
};

struct collector {
    struct tg_matching *matching;
    const struct tg_trace *trace;
    const struct tg_selection *selection;
    int rank;
    /* Each to an index plus one. */
    struct tg_map communicators, memberships, threads, requests;
    TG_ARRAY(struct polling) polling; /* by thread */
    struct tg_nccl_members nccl;
    TG_ARRAY(struct tg_timed_endpoint) timed;
    TG_ARRAY(uint32_t) peerless;
    bool damaged;
};

static uint32_t add_membership(struct collector *collector, const struct tg_rank_range *runs, uint32_t count)
{
    uint64_t *entry = tg_map_add(&collector->memberships, tg_hash_bytes(0, runs, count * sizeof *runs));
    if (*entry == 0) {
        struct tg_membership membership = {0};
        for (const struct tg_rank_range *run = runs; run < runs + count; run++) {
            for (int32_t i = 0; i < run->count; i++) {
                int rank = run->first + i * run->stride;
                TG_APPEND(membership.ranks, rank);
                membership.selected +=
                    rank != TG_NONE && tg_selects_rank(collector->trace, collector->selection, rank);
            }
        }
        *entry = TG_APPEND(collector->matching->memberships, membership) + 1;
    }
    return (uint32_t)*entry - 1;
}

static void join_nccl_views(struct collector *collector, struct tg_known_communicator *known)
{
    if (collector->nccl.groups.count == 0)
        collector->damaged |= !tg_nccl_members_read(&collector->nccl, collector->trace);
    const struct tg_nccl_group *group = tg_nccl_group_of(&collector->nccl, known->id);
    struct tg_rank_range *runs = tg_allocate(group->ranks.count, sizeof *runs);
    known->membership = add_membership(
        collector, runs, tg_members_to_ranges(group->ranks.items, (int)group->ranks.count, runs));
    known->places_are_known = group->places_are_known;
    free(runs);
}

static uint32_t add_communicator(struct collector *collector, const struct tg_batch *batch, uint32_t index)
{
    const struct tg_communicator *stored = &batch->communicators.items[index];
    uint64_t *entry = tg_map_add(&collector->communicators, stored->id);
    if (*entry)
        return (uint32_t)*entry - 1;
    struct tg_known_communicator known = {.id = stored->id, .library = stored->library};
    if (stored->library == TG_LIBRARY_NCCL)
        join_nccl_views(collector, &known);
    else if (stored->library == TG_LIBRARY_UNKNOWN)
        known.membership =
            add_membership(collector, &(struct tg_rank_range){0, 1, collector->trace->world_size}, 1);
    else
        known.membership =
            add_membership(collector, batch->members.items + stored->first_range, stored->range_count);
    *entry = TG_APPEND(collector->matching->communicators, known) + 1;
    return (uint32_t)*entry - 1;
}

/* NCCL names peers by their place, and counts some operations' bytes for each peer. */
static void translate_from_nccl(const struct tg_matching *matching, struct tg_endpoint *endpoint)
{
    const struct tg_membership *members = tg_members_of(matching, endpoint);
    bool placed = matching->communicators.items[endpoint->communicator].places_are_known &&
                  (size_t)endpoint->peer < members->ranks.count;
    endpoint->peer = placed ? members->ranks.items[endpoint->peer] : TG_NONE;
    if ((endpoint->kind == TG_REDUCE_SCATTER || endpoint->kind == TG_ALL_TO_ALL) &&
        __builtin_mul_overflow(endpoint->bytes, members->ranks.count, &endpoint->bytes))
        endpoint->bytes = INT64_MAX;
}

static struct polling *polling_of(struct collector *collector, const struct tg_track *track)
{
    uint64_t *entry = tg_map_add(&collector->threads, tg_track_key(track));
    if (*entry == 0)
        *entry = TG_APPEND(collector->polling, (struct polling){.until = TG_UNSEEN}) + 1;
    return &collector->polling.items[*entry - 1];
}

static void follow_polling(struct polling *polling, const struct tg_event *event)
{
    if (polling->until == TG_UNSEEN)
        *polling = (struct polling){event->start, event->start};
    else if (event->start - polling->until <= TG_POLLING_GAP)
        polling->spins++;
    else if (polling->spins >= SPINS_FOR_A_GAP)
        polling->spins -= SPINS_FOR_A_GAP;
    else if (event->start - polling->until > polling->until - polling->spinning_since)
        *polling = (struct polling){polling->first, event->start};
    polling->until = event->flags & TG_EVENT_EMPTY_POLL ? tg_event_end(event) : TG_UNSEEN;
}

static uint32_t endpoint_for(struct collector *collector, const struct tg_item *item,
                             const struct tg_operation *operation)
{
    uint64_t key = tg_hash_mix((uint64_t)item->track->process, (uint64_t)operation->request);
    /* The completion may come first: a wait that began on one thread can take another thread's later post. */
    const uint64_t *other_half =
        operation->phase == TG_BLOCKING ? NULL : tg_map_find(&collector->requests, key);
    if (other_half) {
        uint32_t index = (uint32_t)*other_half;
        tg_map_remove(&collector->requests, key);
        return index;
    }
    struct tg_endpoint endpoint = {.posted = TG_UNSEEN,
                                   .entered = TG_UNSEEN,
                                   .left = TG_UNSEEN,
                                   .request = operation->request,
                                   .communicator =
                                       add_communicator(collector, item->batch, operation->communicator),
                                   .match = TG_NO_MATCH,
                                   .rank = collector->rank,
                                   .kind = operation->kind};
    size_t index = TG_APPEND(collector->matching->endpoints, endpoint);
    if (operation->phase != TG_BLOCKING)
        *tg_map_add(&collector->requests, key) = index;
    return (uint32_t)index;
}

/* Keeps the sides that can be paired only by their times. `place` is among the event's operations. */
static void note_if_unnamed(struct collector *collector, const struct tg_item *item, uint32_t index,
                            uint32_t place)
{
    const struct tg_endpoint *endpoint = &collector->matching->endpoints.items[index];
    bool on_host = !tg_is_on_gpu(item->event->kind);
    if (collector->matching->communicators.items[endpoint->communicator].library == TG_LIBRARY_UNKNOWN)
        TG_APPEND(collector->timed,
                  (struct tg_timed_endpoint){tg_track_key(item->track), index, place, item->window, on_host});
    else if (!on_host && endpoint->peer == TG_NONE &&
             (endpoint->kind == TG_SEND || endpoint->kind == TG_RECEIVE))
        TG_APPEND(collector->peerless, index);
}

static bool collect(void *context, const struct tg_item *item)
{
    struct collector *collector = context;
    const struct tg_event *event = item->event;
    if (event->operation_count == 0 && !(event->flags & TG_EVENT_EMPTY_POLL))
        return true;
    struct polling *polling = polling_of(collector, item->track);
    follow_polling(polling, event);
    for (uint32_t i = 0; i < event->operation_count; i++) {
        const struct tg_operation *operation = &item->batch->operations.items[event->first_operation + i];
        uint32_t index = endpoint_for(collector, item, operation);
        TG_APPEND(collector->matching->endpoint_of_row, index);
        /* A completion knows more than its post did. */
        struct tg_endpoint *endpoint = &collector->matching->endpoints.items[index];
        if (endpoint->left == TG_UNSEEN) {
            endpoint->bytes = operation->bytes;
            endpoint->sequence = operation->sequence;
            endpoint->peer = operation->peer;
            endpoint->tag = operation->tag;
            uint8_t library = collector->matching->communicators.items[endpoint->communicator].library;
            if (library == TG_LIBRARY_NCCL)
                translate_from_nccl(collector->matching, endpoint);
            if (operation->phase & TG_COMPLETES)
                note_if_unnamed(collector, item, index, i);
        }
        if (operation->phase & TG_POSTS)
            endpoint->posted = event->start;
        if (operation->phase & TG_COMPLETES) {
            endpoint->first_poll = polling->first;
            endpoint->entered = polling->spinning_since;
            endpoint->left = tg_event_end(event);
        }
    }
    return !collector->damaged;
}

bool tg_match_trace(struct tg_matching *matching, const struct tg_trace *trace,
                    const struct tg_selection *selection)
{
    struct collector collector = {.matching = matching, .trace = trace, .selection = selection};
    struct tg_selection wanted = *selection;
    wanted.without_args = wanted.only_communication = true;
    matching->first_row = tg_allocate((size_t)trace->world_size, sizeof *matching->first_row);
    bool read = true;
    int64_t clock_error = 0;
    for (; read && collector.rank < trace->world_size; collector.rank++) {
        const struct tg_trace_rank *rank = &trace->ranks[collector.rank];
        matching->first_row[collector.rank] = matching->endpoint_of_row.count;
        clock_error = TG_MAX(clock_error, rank->clock_error);
        tg_map_clear(&collector.threads);
        tg_map_clear(&collector.requests);
        read = tg_for_each_event(trace, &wanted, collector.rank, collect, &collector);
    }
    tg_map_free(&collector.communicators);
    tg_map_free(&collector.memberships);
    tg_map_free(&collector.threads);
    tg_map_free(&collector.requests);
    free(collector.polling.items);
    tg_nccl_members_free(&collector.nccl);
    if (read) {
        tg_pair_peerless(matching, collector.peerless.items, collector.peerless.count);
        tg_pair_endpoints(matching);
        tg_pair_by_time(matching, collector.timed.items, collector.timed.count, clock_error);
    }
    free(collector.timed.items);
    free(collector.peerless.items);
    return read;
}

const struct tg_endpoint *tg_match_endpoint_of(const struct tg_matching *matching,
                                               const struct tg_match *match, int rank)
{
    if (tg_match_endpoint(matching, match, match->count - 1)->rank == rank)
        return tg_match_endpoint(matching, match, match->count - 1);
    /* Without its last side a message's sides are in order too. */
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
    free(matching->endpoint_of_row.items);
    free(matching->first_row);
}
