#include "analysis/verdict/tabulate.h"

#include <string.h>

#include "core/clock.h"
#include "work/progress.h"

/* A GPU starts a kernel sooner than this, unless it waits for something that was not recorded. */
#define MAX_LAUNCH_DELAY (100 * TG_MICROSECOND)

/* Sections are added from the last to the first. This is what each passes on to the one before it. */
struct carry {
    struct tg_map propagated_costs;
    /* by recording: the key of the location where the critical path goes on, or 0 */
    uint64_t *path_locations;
};

struct walk {
    struct tg_activity_table *table;
    const struct tg_job_graph *graph;
};

static struct tg_table_cell *cell_at(struct tg_activity_table *table, size_t cell)
{
    size_t count = tg_cell_count(&table->periods);
    if (table->cells.count < count) {
        TG_RESERVE(table->cells, count);
        memset(table->cells.items + table->cells.count, 0,
               (count - table->cells.count) * sizeof *table->cells.items);
        table->cells.count = count;
    }
    return &table->cells.items[cell];
}

/* `latest` has, for each activity, the index of its last row plus one. */
static void add_segments(struct tg_activity_table *table, const struct tg_job_graph *graph,
                         const struct tg_location *location, bool is_main, size_t *latest)
{
    for (size_t i = 0; i < location->segments.count; i++) {
        const struct tg_segment *segment = &location->segments.items[i];
        int64_t time = tg_owned_length(graph, segment->begin, segment->end);
        /* A wait belongs to the period of the segment that follows it. */
        int64_t length =
            is_main ? tg_owned_length(graph, i > 0 ? segment[-1].end : location->begin, segment->end) : 0;
        if (time == 0 && length == 0)
            continue;
        uint32_t index = (uint32_t)tg_cell(&table->periods, segment->period, location->rank);
        size_t *row = &latest[segment->activity];
        if (*row == 0 || table->times.each.items[*row - 1].cell != index)
            *row = TG_APPEND(table->times.each, (struct tg_row){0, segment->activity, index}) + 1;
        table->times.each.items[*row - 1].time += time;
        struct tg_table_cell *cell = cell_at(table, index);
        cell->is_recorded = true;
        if (tg_is_work_class(tg_class_of(segment->activity)))
            cell->work[tg_class_of(segment->activity)] += time;
        cell->length += length;
        cell->instant = length > 0 ? segment->begin : cell->instant;
    }
}

/* Returns the time in which at least one of these locations did work of this class. */
static int64_t busy_time(const struct tg_job_graph *graph, struct tg_rank_locations of_rank,
                         enum tg_time_class time_class)
{
    TG_ARRAY(struct tg_interval) pieces = {0};
    bool in_order = true;
    for (size_t index = of_rank.first; index < of_rank.end; index++) {
        const struct tg_location *location = &graph->locations.items[index];
        for (size_t i = 0; i < location->segments.count; i++) {
            const struct tg_segment *segment = &location->segments.items[i];
            if (tg_class_of(segment->activity) != time_class)
                continue;
            in_order &= pieces.count == 0 || TG_LAST(pieces).first <= segment->begin;
            TG_APPEND(pieces, (struct tg_interval){segment->begin, segment->end});
        }
    }
    if (!in_order)
        TG_SORT(pieces, tg_compare_intervals);
    int64_t time = 0, covered = INT64_MIN;
    for (size_t i = 0; i < pieces.count; i++) {
        time += tg_owned_length(graph, TG_MAX(pieces.items[i].first, covered), pieces.items[i].end);
        covered = TG_MAX(covered, pieces.items[i].end);
    }
    free(pieces.items);
    return time;
}

static void on_own_segment(void *context, const struct tg_location *location, size_t index,
                           struct tg_segment piece)
{
    struct walk *walk = context;
    int64_t time = tg_owned_length(walk->graph, piece.begin, piece.end);
    walk->table->ranks[location->rank].time[tg_class_of(piece.activity)] += time;
    const struct tg_segment *whole = &location->segments.items[index];
    if (piece.activity == TG_QUEUED && location->kind == TG_STREAM &&
        whole->end - whole->begin > MAX_LAUNCH_DELAY)
        walk->table->ranks[location->rank].stalled += time;
    if (time > 0)
        tg_table_usage(walk->table, location->rank, piece.activity)->exposed += time;
}

static void on_own_wait(void *context, const struct tg_location *location, const struct tg_wait *wait,
                        int64_t begin, int64_t end)
{
    (void)wait;
    struct walk *walk = context;
    walk->table->ranks[location->rank].time[TG_WAITING] += tg_owned_length(walk->graph, begin, end);
}

static void add_extent(struct tg_activity_table *table, const struct tg_job_graph *graph,
                       struct tg_rank_locations of_rank)
{
    const struct tg_location *first = &graph->locations.items[of_rank.first];
    if (of_rank.begin >= graph->owned.end || of_rank.finish < graph->owned.first)
        return;
    uint64_t *entry = tg_map_add(&table->extent_index, tg_extent_key(first->rank, first->recording));
    if (*entry == 0)
        *entry = TG_APPEND(table->extents,
                           (struct tg_recording_extent){
                               first->rank, first->recording, 0, {of_rank.begin, of_rank.finish}}) +
                 1;
    /* The earliest section is added last, and only it has seen where the recording begins. */
    struct tg_recording_extent *extent = &table->extents.items[*entry - 1];
    extent->times.first = of_rank.begin;
    extent->first_period = tg_first_period(&table->periods, graph, of_rank);
}

static void add_locations(struct tg_activity_table *table, const struct tg_job_graph *graph,
                          struct tg_rank_locations of_rank, size_t *latest)
{
    struct tg_rank_totals *rank = &table->ranks[graph->locations.items[of_rank.first].rank];
    size_t main_location = of_rank.first;
    for (size_t index = of_rank.end; index-- > of_rank.first;)
        main_location = graph->locations.items[index].kind == TG_HOST ? index : main_location;
    for (size_t index = of_rank.first; index < of_rank.end; index++) {
        const struct tg_location *location = &graph->locations.items[index];
        add_segments(table, graph, location, index == main_location, latest);
        rank->has_queues |= location->kind != TG_HOST;
        rank->lacks_gpu_work |= location->lacks_work;
        rank->polled += location->polled;
        if (location->kind != TG_STREAM)
            continue;
        rank->has_several_gpus |= rank->device != TG_NONE && rank->device != location->track.device;
        rank->device = location->track.device;
    }
    rank->has_locations = true;
    rank->busy[TG_HOST_WORK] += busy_time(graph, of_rank, TG_HOST_WORK);
    rank->busy[TG_GPU_WORK] += busy_time(graph, of_rank, TG_GPU_WORK);
    add_extent(table, graph, of_rank);
    tg_walk_back(graph, tg_end_of(graph, of_rank.last), TG_MAX(of_rank.begin, graph->owned.first),
                 &(struct tg_path_visitor){&(struct walk){table, graph}, on_own_segment, on_own_wait});
}

static void on_critical_segment(void *context, const struct tg_location *location, size_t index,
                                struct tg_segment piece)
{
    (void)index;
    struct walk *walk = context;
    int64_t time = tg_owned_length(walk->graph, piece.begin, piece.end);
    walk->table->ranks[location->rank].on_critical_path += time;
    if (time > 0)
        tg_table_usage(walk->table, location->rank, piece.activity)->critical += time;
}

static void on_critical_edge(void *context, const struct tg_wait *wait)
{
    struct walk *walk = context;
    if (!tg_owns(walk->graph, wait->release - 1))
        return;
    walk->table->path_edges++;
    if (wait->inferred)
        walk->table->inferred_path_edges++;
}

struct tg_point *tg_find_path_ends(const struct tg_job_graph *graph)
{
    struct tg_point *ends = tg_allocate(graph->trace->window_count + 1, sizeof *ends);
    for (size_t recording = 0; recording <= graph->trace->window_count; recording++)
        ends[recording] = (struct tg_point){INT64_MIN, TG_NOWHERE};
    for (uint32_t index = 0; index < graph->locations.count; index++)
        if (graph->locations.items[index].end > ends[graph->locations.items[index].recording].time)
            ends[graph->locations.items[index].recording] = tg_end_of(graph, index);
    return ends;
}

static void add_critical_path(struct tg_activity_table *table, const struct tg_job_graph *graph,
                              struct carry *carry)
{
    struct tg_point *ends = tg_find_path_ends(graph);
    for (uint32_t index = 0; index < graph->locations.count; index++) {
        const struct tg_location *location = &graph->locations.items[index];
        if (carry->path_locations[location->recording] == tg_location_key(location))
            ends[location->recording] =
                (struct tg_point){graph->owned.end, index,
                                  (uint32_t)TG_COUNT_UP_TO(location->waits.items, location->waits.count,
                                                           release, graph->owned.end)};
    }
    struct tg_path_visitor visitor = {&(struct walk){table, graph}, on_critical_segment, NULL,
                                      on_critical_edge};
    for (size_t recording = 0; recording <= graph->trace->window_count; recording++) {
        if (ends[recording].location == TG_NOWHERE || ends[recording].time <= graph->owned.first)
            continue;
        struct tg_point left = tg_walk_back(graph, ends[recording], graph->owned.first, &visitor);
        carry->path_locations[recording] =
            left.time == graph->owned.first ? tg_location_key(&graph->locations.items[left.location]) : 0;
    }
    free(ends);
}

static void add_blame(struct tg_activity_table *table, const struct tg_job_graph *graph,
                      const struct tg_blame *blame)
{
    for (size_t i = 0; i < blame->waits.count; i++) {
        const struct tg_counted_wait *own = &blame->waits.items[i];
        struct tg_rank_totals *late = &table->ranks[tg_awaited_rank(graph, own->wait)];
        table->ranks[own->location->rank].waited += own->counted;
        if (own->counted > 0)
            TG_APPEND(late->waiters, (struct tg_waiter){own->counted, own->location->rank});
    }
    tg_table_merge_waiters(table);
    for (size_t i = 0; i < blame->charges.count; i++) {
        const struct tg_charge *charge = &blame->charges.items[i];
        size_t cell = tg_cell(&table->periods, charge->period, charge->rank);
        TG_APPEND(table->costs.each, (struct tg_row){charge->cost, charge->activity, (uint32_t)cell});
        cell_at(table, cell)->cost += charge->cost;
        table->ranks[charge->rank].caused += charge->cost;
    }
    for (int kind = 0; kind < TG_UNEXPLAINED_COUNT; kind++)
        table->unexplained[kind] += blame->unexplained[kind];
}

/* A farm worker's task is the work that follows a message, so the message counts in that work's cell. */
static void count_farm_task(struct tg_activity_table *table, const struct tg_job_graph *graph,
                            const struct tg_endpoint *receive)
{
    uint32_t index = graph->points.items[receive - graph->matching->endpoints.items].location;
    const struct tg_location *location = index == TG_NOWHERE ? NULL : &graph->locations.items[index];
    size_t next = location ? tg_first_segment_after(location, receive->left) : 0;
    if (location && next < location->segments.count)
        cell_at(table, tg_cell(&table->periods, location->segments.items[next].period, receive->rank))
            ->farm_tasks++;
}

static void add_message(struct tg_activity_table *table, const struct tg_job_graph *graph,
                        const struct tg_endpoint *send, const struct tg_endpoint *receive)
{
    struct tg_pair *pair = tg_table_pair(table, send->rank, receive->rank);
    pair->messages++;
    pair->bytes += TG_MIN(TG_MAX(send->bytes, 0), INT32_MAX);
    if (send->posted != TG_UNSEEN) {
        pair->receiving += TG_MAX(receive->left - TG_MAX(receive->entered, send->posted), 0);
        table->ranks[send->rank].first_sent = TG_MIN(table->ranks[send->rank].first_sent, send->posted);
    }
    if (send->left != TG_UNSEEN)
        pair->sending += TG_MAX(send->left - TG_MAX(send->entered, receive->posted), 0);
    struct tg_rank_totals *receiver = &table->ranks[receive->rank];
    if (receive->left < receiver->first_received) {
        receiver->first_received = receive->left;
        receiver->first_sender = send->rank;
    }
    count_farm_task(table, graph, receive);
}

/* A SendRecv kernel of which nothing else is known passes for an all-to-all of no size. */
static bool may_hide_messages(const struct tg_matching *matching, const struct tg_endpoint *endpoint)
{
    return endpoint->kind == TG_ALL_TO_ALL && endpoint->bytes == 0 &&
           tg_library_of(matching, endpoint) != TG_LIBRARY_MPI;
}

static void count_lone_endpoint(struct tg_activity_table *table, const struct tg_job_graph *graph,
                                const struct tg_endpoint *endpoint)
{
    if (!tg_has_counterpart(endpoint->kind) || endpoint->left == TG_UNSEEN || !tg_owns(graph, endpoint->left))
        return;
    table->lone_endpoints++;
    table->peerless_endpoints +=
        may_hide_messages(graph->matching, endpoint) ||
        (tg_operation_class(endpoint->kind) == TG_CLASS_MESSAGE && endpoint->peer == TG_NONE);
}

static void add_communication(struct tg_activity_table *table, const struct tg_job_graph *graph)
{
    const struct tg_matching *matching = graph->matching;
    const struct tg_endpoint *received = NULL;
    for (size_t i = 0; i < matching->endpoints.count; i++) {
        const struct tg_endpoint *endpoint = &matching->endpoints.items[i];
        if (endpoint->match == TG_NO_MATCH) {
            count_lone_endpoint(table, graph, endpoint);
            continue;
        }
        const struct tg_endpoint *first =
            tg_match_endpoint(matching, &matching->matches.items[endpoint->match], 0);
        tg_table_connect(table, endpoint->rank, first->rank);
        int *lowest = &table->ranks[endpoint->rank].lowest_partner;
        if (tg_operation_pattern(endpoint->kind) == TG_PATTERN_ALL && !may_hide_messages(matching, endpoint))
            *lowest = TG_MIN(*lowest, first->rank);
        if (endpoint->kind == TG_RECEIVE) {
            received = endpoint;
            if (first->rank != endpoint->rank && tg_owns(graph, endpoint->left))
                add_message(table, graph, first, endpoint);
        } else if (endpoint->kind == TG_SEND && endpoint->posted != TG_UNSEEN &&
                   tg_owns(graph, endpoint->posted)) {
            table->ranks[endpoint->rank].sends++;
            if (received && received->rank == endpoint->rank && received->peer == endpoint->peer &&
                received->left <= endpoint->posted)
                table->ranks[endpoint->rank].replies++;
        }
    }
    table->matched += matching->matched;
    table->unmatched += matching->unmatched;
    table->end_is_matched |= matching->end_is_matched;
    table->violations += graph->violations;
    for (int evidence = 0; evidence < TG_EVIDENCE_COUNT; evidence++)
        table->stream_waits[evidence] += graph->stream_waits[evidence];
}

static void add_section(struct tg_activity_table *table, const struct tg_sections *sections,
                        struct carry *carry)
{
    const struct tg_job_graph *graph = &sections->graph;
    size_t *latest = tg_allocate(tg_activity_count(graph->names), sizeof *latest);
    for (struct tg_rank_locations of_rank = {0}; of_rank.end < graph->locations.count;) {
        of_rank = tg_rank_locations_at(graph, of_rank.end);
        add_locations(table, graph, of_rank, latest);
    }
    free(latest);
    for (size_t i = 0; i < graph->efforts.count; i++) {
        const struct tg_effort *own = &graph->efforts.items[i];
        struct tg_effort *sum = &tg_table_usage(table, own->rank, own->activity)->effort;
        sum->amount += own->amount;
        sum->operators += own->operators;
        sum->held += own->held;
        sum->is_computing_phase |= own->is_computing_phase;
        sum->unfinished = TG_MAX(sum->unfinished, own->unfinished);
    }
    for (size_t i = 0; i < graph->uneven.capacity; i++)
        if (graph->uneven.slots[i].used)
            tg_map_add(&table->uneven, graph->uneven.slots[i].key);
    table->loads_ahead |= graph->loads_ahead;
    add_critical_path(table, graph, carry);
    add_blame(table, graph, &sections->blame);
    add_communication(table, graph);
}

static void add_controller(struct tg_activity_table *table)
{
    const struct tg_controller *controller = &table->periods.controller;
    if (controller->is_doubtful)
        return;
    for (size_t i = 0; i < controller->barriers.count; i++)
        table->inferred_barriers += controller->barriers.items[i].release == INT64_MIN ? 0 : 1;
    for (int rank = 0; rank < controller->world_size; rank++)
        if (controller->pauses[rank].count > 0)
            tg_table_connect(table, rank, controller->barriers.items->last);
}

bool tg_tabulate(struct tg_activity_table *table, struct tg_sections *sections)
{
    struct carry carry = {.path_locations = tg_allocate(table->trace->window_count + 1, sizeof(uint64_t))};
    bool read = true;
    if (sections->bounds.count > 1)
        tg_progress_stage("finding stragglers", (int64_t)sections->bounds.count);
    for (size_t index = sections->bounds.count; read && index-- > 0; tg_progress_add(1)) {
        read = tg_sections_load(sections, index, &carry.propagated_costs);
        if (read)
            add_section(table, sections, &carry);
    }
    /* Costs that are left over were propagated to waits that their own sections did not see as waits for a
     * rank. */
    for (size_t i = 0; i < carry.propagated_costs.capacity; i++)
        if (carry.propagated_costs.slots[i].used)
            table->unexplained[TG_BY_UNKNOWN] += (int64_t)carry.propagated_costs.slots[i].value;
    add_controller(table);
    if (read)
        tg_table_finish(table, &sections->graph);
    tg_map_free(&carry.propagated_costs);
    free(carry.path_locations);
    return read;
}
