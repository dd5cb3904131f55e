#include "analysis/matching.h"

#include "analysis/nccl_members.h"
#include "analysis/pairing.h"
#include "analysis/peer_pairing.h"
#include "analysis/sleeping_polls.h"
#include "analysis/time_pairing.h"

/* A thread that spins is still interrupted now and then. A gap longer than TG_POLLING_GAP does not end the
 * spin if this many short gaps came before it, or if the spin has lasted longer than all such gaps. A program
 * that tests its requests between pieces of work makes fewer tests in a row than this. */
enum {
    SPINS_FOR_A_GAP = 64
};

/* A thread's current series of unsuccessful tests and probes. */
struct polling {
    int64_t first, spinning_since; /* The starts of the series, and of its latest spin. */
    int64_t until;                 /* The end of the last test, or TG_UNSEEN if it succeeded. */
    int64_t spins;                 /* The short gaps that have not yet made up for a long one. */
    int64_t spun;                  /* The same as a time, with the tests that followed those gaps. */
};

struct collector {
    struct tg_matching *matching;
    const struct tg_trace *trace;
    const struct tg_selection *selection;
    int rank;
    struct tg_map communicators, memberships, threads; /* Each gives an index plus one. */
    struct tg_map
        requests; /* It gives the endpoint of a request whose post or completion is still to come. */
    TG_ARRAY(struct polling) polling; /* It is indexed by thread. */
    struct tg_nccl_members nccl;
    TG_ARRAY(struct tg_timed_endpoint) timed;
    TG_ARRAY(uint32_t) peerless;
    TG_ARRAY(struct tg_polled_endpoint) polled; /* These are of the present rank. */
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
                if (rank != TG_NONE && tg_selects_rank(collector->trace, collector->selection, rank))
                    membership.selected++;
            }
        }
        *entry = TG_APPEND(collector->matching->memberships, membership) + 1;
    }
    return (uint32_t)*entry - 1;
}

static void find_nccl_members(struct collector *collector, struct tg_known_communicator *known)
{
    if (collector->nccl.groups.count == 0)
        collector->damaged |= !tg_nccl_members_read(&collector->nccl, collector->trace);
    const struct tg_nccl_group *group = tg_nccl_group_of(&collector->nccl, known->id);
    struct tg_rank_range *runs = tg_allocate(group->ranks.count, sizeof *runs);
    known->membership = add_membership(
        collector, runs, tg_members_to_rank_ranges(group->ranks.items, (int)group->ranks.count, runs));
    known->order_is_known = group->order_is_known;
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
        find_nccl_members(collector, &known);
    else if (stored->library == TG_LIBRARY_UNKNOWN)
        known.membership =
            add_membership(collector, &(struct tg_rank_range){0, 1, collector->trace->world_size}, 1);
    else
        known.membership = add_membership(collector, batch->members.items + stored->first_rank_range,
                                          stored->rank_range_count);
    *entry = TG_APPEND(collector->matching->communicators, known) + 1;
    return (uint32_t)*entry - 1;
}

/* NCCL gives a peer's rank in the communicator, and for some operations the bytes for each peer. */
static void translate_from_nccl(const struct tg_matching *matching, struct tg_endpoint *endpoint)
{
    const struct tg_membership *members = tg_members_of(matching, endpoint);
    bool is_known = matching->communicators.items[endpoint->communicator].order_is_known &&
                    (size_t)endpoint->peer < members->ranks.count;
    endpoint->peer = is_known ? members->ranks.items[endpoint->peer] : TG_NONE;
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

static void follow_polling(struct polling *polling, const struct tg_item *item)
{
    const struct tg_event *event = item->event;
    const struct tg_arg *mark = event->kind == TG_MPI_CALL && event->arg_count > 0
                                    ? tg_find_arg(item->batch, event, TG_KEY_AMID_WORK, TG_ARG_INTEGER)
                                    : NULL;
    bool is_amid_work = mark && mark->value;
    int64_t gap = polling->until == TG_UNSEEN ? 0 : event->start - polling->until;
    if (polling->until == TG_UNSEEN) {
        *polling = (struct polling){event->start, event->start};
    } else if (is_amid_work ||
               (gap > TG_POLLING_GAP && polling->spins < SPINS_FOR_A_GAP && gap > polling->spun)) {
        *polling = (struct polling){polling->first, event->start};
    } else if (gap <= TG_POLLING_GAP) {
        polling->spins += tg_calls_in(item->batch, event);
        polling->spun += gap + event->duration;
    } else if (polling->spins >= SPINS_FOR_A_GAP) {
        polling->spins -= SPINS_FOR_A_GAP;
    } else {
        polling->spun -= gap;
    }
    polling->until = event->flags & TG_EVENT_EMPTY_POLL ? tg_event_end(event) : TG_UNSEEN;
}

static uint32_t endpoint_for(struct collector *collector, const struct tg_item *item,
                             const struct tg_operation *operation)
{
    uint64_t key = tg_hash_mix((uint64_t)item->track->process, (uint64_t)operation->request);
    /* The completion may come first: a wait that began on one thread can take another thread's later post. */
    const uint64_t *pending = operation->phase == TG_BLOCKING ? NULL : tg_map_find(&collector->requests, key);
    if (pending) {
        uint32_t index = (uint32_t)*pending;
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

/* Lists the endpoint if only its times can pair it. `operation` is its index among the event's operations. */
static void list_if_paired_by_time(struct collector *collector, const struct tg_item *item, uint32_t index,
                                   uint32_t operation)
{
    const struct tg_endpoint *endpoint = &collector->matching->endpoints.items[index];
    bool on_host = !tg_is_on_gpu(item->event->kind);
    if (tg_library_of(collector->matching, endpoint) == TG_LIBRARY_UNKNOWN)
        TG_APPEND(collector->timed, (struct tg_timed_endpoint){tg_track_key(item->track), index, operation,
                                                               item->window, on_host});
    else if (!on_host && endpoint->peer == TG_NONE && tg_operation_class(endpoint->kind) == TG_CLASS_MESSAGE)
        TG_APPEND(collector->peerless, index);
}

static bool collect(void *context, const struct tg_item *item)
{
    struct collector *collector = context;
    const struct tg_event *event = item->event;
    if (event->operation_count == 0 && !(event->flags & TG_EVENT_EMPTY_POLL))
        return true;
    struct polling *polling = polling_of(collector, item->track);
    follow_polling(polling, item);
    for (uint32_t i = 0; i < event->operation_count; i++) {
        const struct tg_operation *operation = &item->batch->operations.items[event->first_operation + i];
        uint32_t index = endpoint_for(collector, item, operation);
        tg_set_endpoint_index(collector->matching, item, i, index);
        /* A completion replaces what its post said: only it knows the source, tag and size of a receive. */
        struct tg_endpoint *endpoint = &collector->matching->endpoints.items[index];
        if (endpoint->left == TG_UNSEEN) {
            endpoint->bytes = operation->bytes;
            endpoint->sequence = operation->sequence;
            endpoint->peer = operation->peer;
            endpoint->tag = operation->tag;
            if (tg_library_of(collector->matching, endpoint) == TG_LIBRARY_NCCL)
                translate_from_nccl(collector->matching, endpoint);
            if (operation->phase & TG_COMPLETES)
                list_if_paired_by_time(collector, item, index, i);
        }
        if (operation->phase & TG_POSTS)
            endpoint->posted = event->start;
        if (operation->phase & TG_COMPLETES) {
            endpoint->first_poll = polling->first;
            endpoint->entered = polling->spinning_since;
            endpoint->left = tg_event_end(event);
            if (endpoint->first_poll < endpoint->entered)
                TG_APPEND(collector->polled, (struct tg_polled_endpoint){tg_track_key(item->track), index});
        }
    }
    return !collector->damaged;
}

/* The end of a session need not wait for the other ranks, but the job does. */
static void extend_ends(struct tg_matching *matching)
{
    for (size_t rank = 0; rank < matching->ranks.count; rank++) {
        const struct tg_rank_endpoints *own = &matching->ranks.items[rank];
        struct tg_endpoint *last = own->end > own->first ? &matching->endpoints.items[own->end - 1] : NULL;
        if (last && last->kind == TG_FINALIZE && last->match != TG_NO_MATCH)
            last->left = TG_MAX(last->left, matching->matches.items[last->match].last_post);
    }
}

bool tg_match_trace(struct tg_matching *matching, const struct tg_trace *trace,
                    const struct tg_selection *selection)
{
    struct collector collector = {.matching = matching, .trace = trace, .selection = selection};
    struct tg_selection wanted = *selection;
    wanted.without_args = wanted.only_communication = true;
    wanted.wanted_args.of_kinds |= 1U << TG_MPI_CALL;
    matching->trace = trace;
    bool read = true;
    int64_t clock_error = 0;
    for (; read && collector.rank < trace->world_size; collector.rank++) {
        const struct tg_trace_rank *rank = &trace->ranks[collector.rank];
        TG_APPEND(matching->ranks, (struct tg_rank_endpoints){.first = matching->endpoints.count});
        clock_error = TG_MAX(clock_error, rank->clock_error);
        tg_map_clear(&collector.threads);
        tg_map_clear(&collector.requests);
        collector.polled.count = 0;
        read = tg_for_each_event(trace, &wanted, collector.rank, collect, &collector) &&
               tg_wait_in_sleeping_polls(matching, selection, collector.rank, collector.polled.items,
                                         collector.polled.count);
        TG_LAST(matching->ranks).end = matching->endpoints.count;
    }
    tg_map_free(&collector.communicators);
    tg_map_free(&collector.memberships);
    tg_map_free(&collector.threads);
    tg_map_free(&collector.requests);
    free(collector.polling.items);
    free(collector.polled.items);
    tg_nccl_members_free(&collector.nccl);
    if (read) {
        tg_pair_peerless(matching, collector.peerless.items, collector.peerless.count);
        tg_pair_endpoints(matching);
        extend_ends(matching);
        tg_pair_by_time(matching, collector.timed.items, collector.timed.count, clock_error);
    }
    free(collector.timed.items);
    free(collector.peerless.items);
    return read;
}
