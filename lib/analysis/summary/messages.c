#include "analysis/summary/messages.h"

#include "analysis/graph/dependencies.h"
#include "analysis/summary/tally.h"
#include "analysis/summary/wait_states.h"

/* A transfer is timed if waiting and the clocks' error can make up no more than one part in this many. */
enum {
    PARTS = 10
};

struct transfer {
    int64_t begin, end, bytes;
    int from;
};

/* An endpoint, with the end of the call that completed it. */
struct completion {
    int64_t left;
    const struct tg_endpoint *endpoint;
};

struct walk {
    const struct tg_matching *matching;
    const struct tg_selection *selection;
    void (*visit)(void *context, const struct tg_pair_volume *message);
    void *context;
    /* For each endpoint, since when its rank had been in calls that complete something, with no time for work
     * between them. */
    int64_t *present;
    /* These two hold one rank's calls and receives at a time. */
    TG_ARRAY(struct completion) completions;
    TG_ARRAY(struct transfer) transfers;
};

void tg_volume_add(struct tg_volume *into, const struct tg_volume *more)
{
    into->count += more->count;
    into->bytes = tg_saturated_sum(into->bytes, more->bytes);
    into->one_sided_bytes = tg_saturated_sum(into->one_sided_bytes, more->one_sided_bytes);
    into->timed_bytes = tg_saturated_sum(into->timed_bytes, more->timed_bytes);
    into->transfer = tg_saturated_sum(into->transfer, more->transfer);
}

int64_t tg_volume_bandwidth(const struct tg_volume *volume)
{
    return tg_bandwidth((double)volume->timed_bytes, volume->transfer);
}

/* Outside MPI, a post only queues the message for a stream or a worker thread. */
static int64_t start_of(const struct tg_matching *matching, const struct tg_endpoint *endpoint)
{
    return tg_library_of(matching, endpoint) == TG_LIBRARY_MPI ? endpoint->posted : endpoint->entered;
}

static bool is_counted(const struct tg_matching *matching, int64_t time)
{
    return time != TG_UNSEEN && (matching->counted.first == matching->counted.end ||
                                 (time >= matching->counted.first && time < matching->counted.end));
}

static bool is_message(const struct tg_endpoint *endpoint)
{
    return tg_operation_class(endpoint->kind) == TG_CLASS_MESSAGE &&
           !tg_is_epoch_signal(endpoint->kind, endpoint->tag);
}

/* Takes one end of a matched message, or a probe that found one. */
static const struct tg_endpoint *other_end(const struct tg_matching *matching,
                                           const struct tg_endpoint *endpoint)
{
    return tg_match_endpoint(matching, &matching->matches.items[endpoint->match],
                             endpoint->kind == TG_SEND ? 1 : 0);
}

static void visit_untimed(const struct walk *walk, const struct tg_endpoint *own)
{
    const struct tg_matching *matching = walk->matching;
    bool is_one_sided = own->kind == TG_PUT || own->kind == TG_GET || own->kind == TG_ACCUMULATE;
    if (!is_one_sided && !is_message(own))
        return;
    int peer = own->match == TG_NO_MATCH ? own->peer : other_end(matching, own)->rank;
    if (own->kind == TG_RECEIVE) {
        /* Only its completion says what a receive got. */
        if (own->match != TG_NO_MATCH || peer == TG_NONE || !is_counted(matching, own->left) ||
            tg_selects_rank(matching->trace, walk->selection, peer))
            return;
    } else if (!is_counted(matching, start_of(matching, own))) {
        return;
    }
    bool comes_in = own->kind == TG_RECEIVE || own->kind == TG_GET;
    int64_t bytes = TG_MAX(own->bytes, 0);
    walk->visit(walk->context, &(struct tg_pair_volume){comes_in ? peer : own->rank,
                                                        comes_in ? own->rank : peer,
                                                        {1, bytes, is_one_sided ? bytes : 0}});
}

/* Lists the endpoints of a rank that has any messages, in the order of their completion. */
static void list_completions(struct walk *walk, size_t rank)
{
    const struct tg_rank_endpoints *own = &walk->matching->ranks.items[rank];
    const struct tg_endpoint *endpoints = walk->matching->endpoints.items;
    bool has_messages = false;
    for (size_t i = own->first; i < own->end && !has_messages; i++)
        has_messages = is_message(&endpoints[i]);
    walk->completions.count = 0;
    for (size_t i = own->first; i < own->end && has_messages; i++)
        if (endpoints[i].left != TG_UNSEEN)
            TG_APPEND(walk->completions, (struct completion){endpoints[i].left, &endpoints[i]});
    TG_SORT(walk->completions, tg_compare_int64);
}

static int64_t *present_since(const struct walk *walk, const struct tg_endpoint *endpoint)
{
    return &walk->present[endpoint - walk->matching->endpoints.items];
}

/* In the common MPI_Irecv, MPI_Send, MPI_Wait, the receive already moves during the send. */
static void find_presence(struct walk *walk)
{
    int64_t since = 0;
    for (size_t i = 0; i < walk->completions.count; i++) {
        const struct completion *own = &walk->completions.items[i];
        int64_t entered = own->endpoint->entered;
        since = i > 0 && entered - own[-1].left <= TG_POLLING_GAP ? TG_MIN(since, entered) : entered;
        *present_since(walk, own->endpoint) = since;
    }
}

/* Returns the latest time, by the endpoint's own clock, up to which another rank can have held it up. MPI may
 * move a large message only while both ranks are in MPI. */
static int64_t held_until(const struct walk *walk, const struct tg_endpoint *own)
{
    const struct tg_matching *matching = walk->matching;
    if (own->match == TG_NO_MATCH || tg_operation_pattern(own->kind) != TG_PATTERN_MESSAGE)
        return own->left;
    const struct tg_endpoint *other = other_end(matching, own);
    int64_t bound = tg_clock_bound_between(matching->trace, own->rank, other->rank),
            ready = start_of(matching, other);
    if (bound == TG_NONE || ready == TG_UNSEEN)
        return own->left;
    /* A send that ended before its receive was posted did not need it. */
    if (own->kind == TG_SEND && ready - bound > own->left)
        return INT64_MIN;
    if (!tg_is_eager(matching, own->kind == TG_SEND ? own : other))
        ready = other->left == TG_UNSEEN ? own->left : TG_MAX(ready, *present_since(walk, other));
    return TG_MIN(ready + bound, own->left);
}

/* `held` is the time up to which anything can have held up the call that completed the receive. */
static void time_receive(struct walk *walk, const struct tg_endpoint *receive, int64_t held)
{
    const struct tg_matching *matching = walk->matching;
    const struct tg_endpoint *send = other_end(matching, receive);
    int64_t sent = start_of(matching, send), asked = start_of(matching, receive), begin = TG_MAX(sent, asked);
    if (!is_counted(matching, sent) || asked == TG_UNSEEN || send->bytes <= 0 || begin >= receive->left)
        return;
    /* A buffered message has made its way, or part of it, before a late receiver asks for it. */
    if (asked > sent && (tg_is_eager(matching, send) || send->left < asked))
        return;
    if (held - begin <= (receive->left - begin) / PARTS)
        TG_APPEND(walk->transfers, (struct transfer){begin, receive->left, send->bytes, send->rank});
}

/* A receive is seen to end only when its call does. So one late peer spoils the times of all messages of an
 * MPI_Waitall, and of those that later calls complete. Operations that end at the same instant are taken for
 * those of one call. */
static void time_calls(struct walk *walk)
{
    const struct completion *completions = walk->completions.items;
    int64_t held = INT64_MIN;
    walk->transfers.count = 0;
    for (size_t first = 0, end = 0; first < walk->completions.count; first = end) {
        for (; end < walk->completions.count && completions[end].left == completions[first].left; end++) {
            int64_t by_peer = held_until(walk, completions[end].endpoint),
                    by_work = *present_since(walk, completions[end].endpoint);
            held = TG_MAX(held, TG_MAX(by_peer, by_work));
        }
        for (size_t i = first; i < end; i++) {
            const struct tg_endpoint *endpoint = completions[i].endpoint;
            if (endpoint->kind == TG_RECEIVE && is_message(endpoint) && endpoint->match != TG_NO_MATCH)
                time_receive(walk, endpoint, held);
        }
    }
}

static int by_sender_and_time(const void *left, const void *right)
{
    const struct transfer *a = left, *b = right;
    return a->from != b->from ? TG_COMPARE(a->from, b->from) : TG_COMPARE(a->begin, b->begin);
}

static void visit_transfers(struct walk *walk, int receiver)
{
    TG_SORT(walk->transfers, by_sender_and_time);
    int64_t until = INT64_MIN;
    for (size_t i = 0; i < walk->transfers.count; i++) {
        const struct transfer *transfer = &walk->transfers.items[i];
        if (i > 0 && transfer->from != transfer[-1].from)
            until = INT64_MIN;
        int64_t added = tg_cover(&until, transfer->begin, transfer->end);
        walk->visit(walk->context,
                    &(struct tg_pair_volume){
                        transfer->from, receiver, {.timed_bytes = transfer->bytes, .transfer = added}});
    }
}

void tg_for_each_message(const struct tg_matching *matching, const struct tg_selection *selection,
                         void (*visit)(void *context, const struct tg_pair_volume *message), void *context)
{
    struct walk walk = {matching, selection, visit, context,
                        tg_allocate(matching->endpoints.count, sizeof *walk.present)};
    for (size_t i = 0; i < matching->endpoints.count; i++)
        visit_untimed(&walk, &matching->endpoints.items[i]);
    for (size_t rank = 0; rank < matching->ranks.count; rank++) {
        list_completions(&walk, rank);
        find_presence(&walk);
    }
    for (size_t rank = 0; rank < matching->ranks.count; rank++) {
        list_completions(&walk, rank);
        time_calls(&walk);
        visit_transfers(&walk, (int)rank);
    }
    free(walk.present);
    free(walk.completions.items);
    free(walk.transfers.items);
}
