/* Chakra execution traces: turns each rank's events into a dependency graph.
 *
 * Each thread and each stream is a chain. Communication branches off where it is posted and joins where it is
 * completed; GPU work branches off at its launch and joins at a synchronisation. Time spent waiting is in no
 * node: the simulator finds it again. */
#include "analysis/activity.h"
#include "analysis/launches.h"
#include "formats/chakra_nodes.h"

/* Activities are ids of names, plus this. */
enum {
    IN_NO_NODE = TG_UNANNOTATED + 1,
    FIRST_NAME,
};

struct chain {
    struct tg_node_ids tips; /* what its next node waits for */
    struct tg_activity_stack stack;
    int32_t window;
    bool is_stream;
    bool makes_calls;   /* MPI or CUDA: its time outside ranges is work too, and not idleness */
    int64_t busy_until; /* of a stream: the end of its last work */
};

/* ASTRA-sim runs one send or collective of a rank at a time, so ranks must start collectives in one order,
 * and not before the sends that other members await. A collective is therefore held back until its last
 * member posted it. */
struct held_collective {
    const struct tg_side *side;
    int64_t due, start;
    uint32_t name;
    struct tg_node_ids parents;
};

struct synchronisation {
    size_t chain;
    int64_t end;
};

struct graph {
    struct tg_chakra_writer *writer;
    const struct tg_matching *matching;
    int rank;
    const uint32_t *next_side;
    struct tg_names names;
    TG_ARRAY(struct chain) chains;
    struct tg_map chain_of_track;
    TG_ARRAY(struct held_collective) held; /* the first due comes last */
    TG_ARRAY(struct synchronisation) synchronisations;
    struct tg_map node_of_side; /* between post and completion; 0 while it is held */
    struct tg_launches launches;
    uint64_t last_send, last_collective;
};

static void copy_ids(struct tg_node_ids *to, const struct tg_node_ids *from)
{
    for (size_t i = 0; i < from->count; i++)
        TG_APPEND(*to, from->items[i]);
}

static uint64_t extend(struct graph *graph, struct chain *chain, const char *name, int64_t start, int64_t end,
                       const struct tg_track *stream)
{
    uint64_t id =
        tg_chakra_compute(graph->writer, (struct tg_node){name, start, end - start, &chain->tips}, stream);
    chain->tips.count = 0;
    TG_APPEND(chain->tips, id);
    return id;
}

static void advance(struct graph *graph, struct chain *chain, int64_t until)
{
    for (struct tg_piece piece; tg_activity_next(&chain->stack, until, &piece);) {
        if (piece.activity >= FIRST_NAME)
            extend(graph, chain, tg_names_get(&graph->names, piece.activity - FIRST_NAME), piece.begin,
                   piece.end, NULL);
        else if (piece.activity == TG_UNANNOTATED && chain->makes_calls)
            extend(graph, chain, TG_UNANNOTATED_NAME, piece.begin, piece.end, NULL);
    }
}

static const struct tg_match *match_of(const struct graph *graph, const struct tg_side *side)
{
    return side->match == TG_NO_MATCH ? NULL : &graph->matching->matches.items[side->match];
}

/* What is left of the operation's time once everybody has arrived. */
static int64_t transfer_time(const struct graph *graph, const struct tg_side *side)
{
    const struct tg_match *match = match_of(graph, side);
    int64_t begin =
        match && match->last_post < side->left ? TG_MAX(match->last_post, side->entered) : side->entered;
    return side->left == TG_UNSEEN ? 0 : side->left - begin;
}

static void release_collective(struct graph *graph)
{
    struct held_collective held = graph->held.items[--graph->held.count];
    TG_APPEND(held.parents, graph->last_collective);
    TG_APPEND(held.parents, graph->last_send);
    struct tg_node node = {tg_names_get(&graph->names, held.name), held.start,
                           transfer_time(graph, held.side), &held.parents};
    graph->last_collective = tg_chakra_communication(graph->writer, node, held.side);
    uint64_t *awaited = tg_map_find(&graph->node_of_side, (uintptr_t)held.side);
    if (awaited)
        *awaited = graph->last_collective;
    free(held.parents.items);
}

static void release_due(struct graph *graph, int64_t now)
{
    while (graph->held.count > 0 && TG_LAST(graph->held).due <= now)
        release_collective(graph);
}

static void hold_collective(struct graph *graph, const struct chain *chain, const struct tg_item *item,
                            const struct tg_side *side)
{
    const struct tg_match *match = match_of(graph, side);
    bool all_seen = match && match->last_post != TG_UNSEEN;
    struct held_collective held = {side,
                                   all_seen ? match->last_post : item->event->start,
                                   item->event->start,
                                   tg_names_add(&graph->names, item->name),
                                   {0}};
    copy_ids(&held.parents, &chain->tips);
    size_t place = TG_APPEND(graph->held, held);
    for (; place > 0; place--) {
        const struct held_collective *before = &graph->held.items[place - 1];
        if (before->due > held.due || (before->due == held.due && before->side->match > side->match))
            break;
        graph->held.items[place] = *before;
    }
    graph->held.items[place] = held;
}

static void post(struct graph *graph, const struct chain *chain, const struct tg_item *item,
                 const struct tg_side *side)
{
    uint64_t id = 0;
    if (tg_operation_pattern(side->kind) == TG_PATTERN_MESSAGE) {
        struct tg_node_ids parents = {0};
        copy_ids(&parents, &chain->tips);
        if (side->kind == TG_SEND)
            TG_APPEND(parents, graph->last_send);
        id = tg_chakra_communication(
            graph->writer,
            (struct tg_node){item->name, item->event->start, transfer_time(graph, side), &parents}, side);
        graph->last_send = side->kind == TG_SEND ? id : graph->last_send;
        free(parents.items);
    } else {
        hold_collective(graph, chain, item, side);
    }
    if (side->left != TG_UNSEEN)
        *tg_map_add(&graph->node_of_side, (uintptr_t)side) = id;
}

/* The node to wait for, or 0 for a collective that this rank left before all had come. */
static uint64_t complete(struct graph *graph, const struct tg_side *side)
{
    const uint64_t *id = tg_map_find(&graph->node_of_side, (uintptr_t)side);
    if (!id)
        return 0;
    release_due(graph, side->left);
    /* Nobody leaves these early, whatever the clocks say. */
    while (*id == 0 && graph->held.count > 0 && tg_operation_pattern(side->kind) == TG_PATTERN_ALL &&
           side->bytes + (side->kind == TG_BARRIER) > 0)
        release_collective(graph);
    uint64_t node = *id;
    tg_map_remove(&graph->node_of_side, (uintptr_t)side);
    return node;
}

static bool has_no_node(const struct tg_side *side)
{
    return side->kind == TG_PROBE || side->kind == TG_COMM_CREATE || side->kind == TG_COMM_FREE;
}

/* Returns whether the call's own time has to stay, as compute. */
static bool add_operations(struct graph *graph, struct chain *chain, const struct tg_item *item)
{
    const struct tg_operation *rows = &item->batch->operations.items[item->event->first_operation];
    bool any_simulated = false, any_kept = false;
    /* All posts first, so that the halves of an exchange are siblings. */
    for (uint32_t i = 0; i < item->event->operation_count; i++) {
        const struct tg_side *side = &graph->matching->sides.items[graph->next_side[i]];
        bool first_sight = rows[i].phase & TG_POSTS || side->posted == TG_UNSEEN;
        if (has_no_node(side))
            continue;
        bool simulated = tg_chakra_can_communicate(graph->writer, side);
        if (simulated && first_sight)
            post(graph, chain, item, side);
        graph->writer->as_compute += !simulated && first_sight;
        any_simulated |= simulated;
        any_kept |= !simulated;
    }
    size_t before = chain->tips.count;
    bool blocks = false;
    for (uint32_t i = 0; i < item->event->operation_count; i++) {
        uint64_t node = rows[i].phase & TG_COMPLETES
                            ? complete(graph, &graph->matching->sides.items[graph->next_side[i]])
                            : 0;
        if (node)
            TG_APPEND(chain->tips, node);
        blocks |= node && rows[i].phase == TG_BLOCKING;
    }
    /* A blocking call's nodes already wait for the old tips. */
    if (blocks) {
        chain->tips.count -= before;
        memmove(chain->tips.items, chain->tips.items + before, chain->tips.count * sizeof *chain->tips.items);
    }
    graph->next_side += item->event->operation_count;
    return any_kept && !any_simulated;
}

/* A synchronisation that has returned waited for the GPU work that had ended by then. */
static void join_synchronisations(struct graph *graph, int64_t now)
{
    for (size_t i = graph->synchronisations.count; i > 0; i--) {
        struct synchronisation sync = graph->synchronisations.items[i - 1];
        if (sync.end > now)
            continue;
        for (const struct chain *stream = graph->chains.items;
             stream < graph->chains.items + graph->chains.count; stream++)
            if (stream->is_stream && stream->busy_until <= sync.end)
                copy_ids(&graph->chains.items[sync.chain].tips, &stream->tips);
        graph->synchronisations.items[i - 1] = graph->synchronisations.items[--graph->synchronisations.count];
    }
}

static void add_cuda_call(struct graph *graph, struct chain *chain, const struct tg_item *item)
{
    const struct tg_event *event = item->event;
    bool synchronises = event->flags & TG_EVENT_SYNC;
    /* A driver call inside a runtime call is part of that. */
    if (tg_activity_current(&chain->stack) != IN_NO_NODE) {
        extend(graph, chain, item->name, event->start, synchronises ? event->start : tg_event_end(event),
               NULL);
        if (synchronises)
            TG_APPEND(graph->synchronisations,
                      (struct synchronisation){(size_t)(chain - graph->chains.items), tg_event_end(event)});
    }
    tg_launches_add(&graph->launches, graph->rank, item, chain->tips.count > 0 ? TG_LAST(chain->tips) : 0);
}

static void add_gpu_work(struct graph *graph, struct chain *stream, const struct tg_item *item)
{
    const struct tg_launch_site *launch = tg_launches_find(&graph->launches, graph->rank, item);
    if (launch)
        TG_APPEND(stream->tips, launch->place);
    stream->is_stream = true;
    stream->busy_until = tg_event_end(item->event);
    extend(graph, stream, item->name, item->event->start, stream->busy_until, item->track);
}

static void add_host_event(struct graph *graph, struct chain *chain, const struct tg_item *item)
{
    const struct tg_event *event = item->event;
    if (!graph->writer->export->trace->header.continuous && chain->stack.started &&
        item->window != chain->window) {
        advance(graph, chain, TG_MIN(chain->stack.last_end, event->start));
        tg_activity_restart(&chain->stack);
    }
    chain->window = item->window;
    chain->makes_calls |=
        event->kind == TG_MPI_CALL || event->kind == TG_STEP || tg_is_cuda_call(event->kind);
    advance(graph, chain, event->start);

    bool is_work = event->kind != TG_OVERHEAD && !(event->flags & (TG_EVENT_SETUP | TG_EVENT_EMPTY_POLL));
    if (event->operation_count > 0) {
        is_work = add_operations(graph, chain, item);
    } else if (tg_is_cuda_call(event->kind)) {
        add_cuda_call(graph, chain, item);
        is_work = false;
    }
    if (event->duration > 0)
        tg_activity_enter(&chain->stack, tg_event_end(event),
                          !is_work                 ? IN_NO_NODE
                          : event->kind == TG_STEP ? tg_activity_current(&chain->stack)
                                                   : tg_names_add(&graph->names, item->name) + FIRST_NAME);
}

static bool add_event(void *context, const struct tg_item *item)
{
    struct graph *graph = context;
    uint64_t *entry = tg_map_add(&graph->chain_of_track, tg_track_key(item->track));
    if (*entry == 0)
        *entry = TG_APPEND(graph->chains, (struct chain){.window = item->window}) + 1;
    release_due(graph, item->event->start);
    join_synchronisations(graph, item->event->start);
    (tg_is_gpu_work(item->event->kind) && item->event->operation_count == 0 ? add_gpu_work : add_host_event)(
        graph, &graph->chains.items[*entry - 1], item);
    return !graph->writer->output->error;
}

static bool write_rank(struct tg_chakra_writer *writer, int rank)
{
    const struct tg_export *export = writer->export;
    if (!tg_chakra_begin_rank(writer, rank))
        return false;
    struct graph graph = {.writer = writer, .matching = export->matching, .rank = rank};
    if (export->matching->side_of_row.count > 0)
        graph.next_side = export->matching->side_of_row.items + export->matching->first_row[rank];
    bool read = tg_for_each_event(export->trace, export->selection, rank, add_event, &graph);

    release_due(&graph, INT64_MAX);
    join_synchronisations(&graph, INT64_MAX);
    for (size_t i = 0; i < graph.chains.count; i++) {
        struct chain *chain = &graph.chains.items[i];
        advance(&graph, chain, chain->stack.last_end);
        free(chain->tips.items);
        free(chain->stack.open.items);
    }
    tg_names_free(&graph.names);
    tg_map_free(&graph.chain_of_track);
    tg_map_free(&graph.node_of_side);
    free(graph.chains.items);
    free(graph.held.items);
    free(graph.synchronisations.items);
    free(graph.launches.sites);
    return tg_chakra_end_rank(writer, read);
}

bool tg_export_chakra(const struct tg_export *export)
{
    /* The simulator wants a file for every rank, recorded or not. */
    struct tg_chakra_writer writer = {.export = export};
    bool written = true;
    for (int rank = 0; written && rank < export->trace->world_size; rank++)
        written = write_rank(&writer, rank);
    return tg_chakra_finish(&writer, written);
}
