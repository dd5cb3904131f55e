/* The host's part of the graph: a node for each piece of time, named after the innermost slice. */
#include "core/clock.h"
#include "export/chakra/graph.h"

/* Above these, an activity is twice the id of a name, and one more for an operator. */
enum {
    IN_NO_NODE = TG_UNANNOTATED + 1,
    FIRST_NAME,
};

/* A shorter pause between operators is no wait for a worker thread. */
#define MIN_WAIT (50 * TG_MICROSECOND)

struct tg_synchronisation {
    size_t host;
    struct tg_interval call;
};

static uint64_t extend(struct tg_graph *graph, struct tg_host_chain *host, const char *name, int64_t start,
                       int64_t end)
{
    uint64_t id = tg_chain_extend(graph, &host->chain, name, (struct tg_interval){start, end}, NULL);
    tg_tensors_add_node(&graph->tensors, (size_t)(host - graph->hosts.items), start, id);
    return id;
}

/* No event shows a wait for gloo. A pause outside operators in which, or just after which, a worker completes
 * an operation is taken for one. Returns when the waiting ends. */
static int64_t wait_for_workers(const struct tg_graph *graph, struct tg_host_chain *host,
                                struct tg_piece piece)
{
    int64_t until = piece.begin, length = piece.end - piece.begin;
    bool pauses = length >= MIN_WAIT && (piece.activity < FIRST_NAME || piece.activity % 2 == 0);
    size_t kept = 0;
    for (size_t i = 0; i < host->background.count; i++) {
        uint32_t endpoint = host->background.items[i];
        int64_t left = graph->matching->endpoints.items[endpoint].left;
        if (pauses && left - piece.end < length) {
            tg_chain_await(graph, &host->chain, endpoint, false);
            until = TG_MAX(until, TG_MIN(left, piece.end));
        } else if (left > piece.end) {
            host->background.items[kept++] = endpoint;
        }
    }
    host->background.count = kept;
    return until;
}

static void advance(struct tg_graph *graph, struct tg_host_chain *host, int64_t until)
{
    for (struct tg_piece piece; tg_activity_next(&host->stack, until, &piece);) {
        piece.begin = wait_for_workers(graph, host, piece);
        if (piece.begin == piece.end)
            continue;
        if (piece.activity >= FIRST_NAME)
            extend(graph, host, tg_names_get(&graph->names, (piece.activity - FIRST_NAME) / 2), piece.begin,
                   piece.end);
        else if (piece.activity == TG_UNANNOTATED && host->makes_calls)
            extend(graph, host, TG_UNANNOTATED_NAME, piece.begin, piece.end);
    }
}

void tg_host_end_synchronisations(struct tg_graph *graph, int64_t now)
{
    for (size_t i = graph->synchronisations.count; i > 0; i--) {
        struct tg_synchronisation sync = graph->synchronisations.items[i - 1];
        if (sync.call.end > now)
            continue;
        tg_streams_join(graph, &graph->hosts.items[sync.host], sync.call);
        graph->synchronisations.items[i - 1] = graph->synchronisations.items[--graph->synchronisations.count];
    }
}

static uint64_t last_tip(const struct tg_host_chain *host)
{
    return host->chain.tips.count > 0 ? TG_LAST(host->chain.tips) : 0;
}

static bool shares_window(const struct tg_graph *graph, const struct tg_host_chain *host,
                          const struct tg_item *item)
{
    return graph->writer->export->trace->header.continuous || item->window == host->window;
}

uint64_t tg_host_progress(struct tg_graph *graph, const struct tg_item *work)
{
    for (size_t i = 0; i < graph->hosts.count; i++) {
        struct tg_host_chain *host = &graph->hosts.items[i];
        if (host->process != work->track->process || (graph->threads_apart && !host->makes_calls))
            continue;
        if (shares_window(graph, host, work))
            advance(graph, host, work->event->start);
        return last_tip(host);
    }
    return 0;
}

static void add_cuda_call(struct tg_graph *graph, struct tg_host_chain *host, const struct tg_item *item)
{
    const struct tg_event *event = item->event;
    size_t index = (size_t)(host - graph->hosts.items);
    /* A driver call inside a runtime call is part of that. */
    bool is_inner = tg_activity_current(&host->stack) == IN_NO_NODE &&
                    (graph->threads_apart || event->kind == TG_DRIVER_CALL);
    if (!is_inner) {
        bool synchronises = event->flags & TG_EVENT_SYNC;
        extend(graph, host, item->name, event->start, synchronises ? event->start : tg_event_end(event));
        if (synchronises)
            TG_APPEND(graph->synchronisations,
                      (struct tg_synchronisation){index, {event->start, tg_event_end(event)}});
    }
    tg_pairs_add_call(&graph->launches, item, last_tip(host));
    tg_tensors_add_call(&graph->tensors, item);
}

static void await_inputs(struct tg_graph *graph, struct tg_host_chain *host, const struct tg_item *item)
{
    const uint32_t *posted = item->event->operation_count > 0 ? graph->endpoints : NULL;
    struct tg_inputs inputs =
        tg_tensors_add_operator(&graph->tensors, item, (size_t)(host - graph->hosts.items), posted);
    for (uint32_t i = 0; i < inputs.count; i++) {
        const struct tg_producer *producer = tg_tensors_input(&graph->tensors, inputs, i);
        if (producer->posted)
            tg_chain_await(graph, &host->chain, *producer->posted, false);
        else
            TG_APPEND(host->chain.tips, producer->node);
    }
}

/* An operation that a framework runs on a worker thread. Returns whether the event's time is work. */
static bool add_background_operations(struct tg_graph *graph, struct tg_host_chain *host,
                                      const struct tg_item *item)
{
    bool is_work = tg_chain_communicate(graph, &host->chain, item, false);
    for (uint32_t i = 0; i < item->event->operation_count; i++) {
        const struct tg_endpoint *endpoint = &graph->matching->endpoints.items[graph->endpoints[i]];
        is_work |= item->batch->operations.items[item->event->first_operation + i].phase == TG_POSTS;
        if (endpoint->left != TG_UNSEEN &&
            tg_chakra_role_of(graph->writer->export, endpoint) == TG_ROLE_COMMUNICATION)
            TG_APPEND(host->background, graph->endpoints[i]);
    }
    return is_work;
}

/* The worker's range of an operation that was posted before. Its time is the operation's. */
static bool only_completes(const struct tg_graph *graph, const struct tg_item *item)
{
    return item->event->kind != TG_MPI_CALL && item->event->operation_count > 0 &&
           item->batch->operations.items[item->event->first_operation].phase == TG_COMPLETES &&
           graph->matching->endpoints.items[*graph->endpoints].posted != TG_UNSEEN;
}

/* The chain, brought up to the event's start. */
static struct tg_host_chain *reach(struct tg_graph *graph, const struct tg_item *item)
{
    const struct tg_event *event = item->event;
    uint64_t key = graph->threads_apart ? tg_track_key(item->track) : (uint64_t)item->track->process;
    uint64_t *entry = tg_map_add(&graph->host_of_key, key);
    if (*entry == 0)
        *entry = TG_APPEND(graph->hosts, (struct tg_host_chain){.process = item->track->process}) + 1;
    struct tg_host_chain *host = &graph->hosts.items[*entry - 1];
    if (host->stack.started && !shares_window(graph, host, item)) {
        advance(graph, host, TG_MIN(host->stack.last_end, event->start));
        tg_activity_restart(&host->stack);
    }
    host->window = item->window;
    host->makes_calls |= event->kind == TG_MPI_CALL || event->kind == TG_STEP || event->operation_count > 0 ||
                         tg_is_cuda_call(event->kind);
    if (item->window >= graph->started_windows) {
        const struct tg_trace *trace = graph->writer->export->trace;
        int64_t late = graph->late_starts[(size_t)item->window * (size_t)trace->world_size];
        if (late > 0)
            extend(graph, host, "(late into the window)", TG_MAX(event->start - late, trace->origin),
                   TG_MAX(event->start - late, trace->origin) + late);
        graph->started_windows = item->window + 1;
    }
    advance(graph, host, event->start);
    return host;
}

void tg_host_add_event(struct tg_graph *graph, const struct tg_item *item)
{
    const struct tg_event *event = item->event;
    if (only_completes(graph, item))
        return;
    struct tg_host_chain *host = reach(graph, item);
    if (event->kind == TG_OPERATOR)
        await_inputs(graph, host, item);

    bool is_work = event->kind != TG_OVERHEAD && !(event->flags & (TG_EVENT_SETUP | TG_EVENT_EMPTY_POLL));
    if (event->operation_count > 0 && event->kind == TG_MPI_CALL) {
        is_work = tg_chain_communicate(graph, &host->chain, item, true);
    } else if (event->operation_count > 0) {
        if (!add_background_operations(graph, host, item))
            return;
    } else if (tg_is_cuda_call(event->kind)) {
        add_cuda_call(graph, host, item);
        is_work = false;
    }
    if (event->duration == 0)
        return;
    uint32_t activity = !is_work                 ? IN_NO_NODE
                        : event->kind == TG_STEP ? tg_activity_current(&host->stack)
                                                 : FIRST_NAME + 2 * tg_names_add(&graph->names, item->name) +
                                                       (event->kind == TG_OPERATOR);
    tg_activity_enter(&host->stack, tg_event_end(event), activity);
}

void tg_host_finish(struct tg_graph *graph)
{
    tg_host_end_synchronisations(graph, INT64_MAX);
    for (size_t i = 0; i < graph->hosts.count; i++) {
        struct tg_host_chain *host = &graph->hosts.items[i];
        advance(graph, host, host->stack.last_end);
        tg_chain_free(&host->chain);
        free(host->stack.open.items);
        free(host->background.items);
    }
    free(graph->hosts.items);
    free(graph->synchronisations.items);
    tg_map_free(&graph->host_of_key);
}
