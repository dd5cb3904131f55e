#include "analysis/graph/replay.h"

#include <math.h>

/* A depth-first search orders the waits. A frame is a location whose waits up to `target` are being ordered,
 * and how far the search has got through the next wait's edges. */
struct frame {
    uint32_t location, target, edge, member;
};

struct ordering {
    const struct tg_job_graph *graph;
    uint32_t *done; /* How many of each location's waits are ordered. */
    bool *busy;     /* The locations that are on the stack. */
    bool *seen;     /* The matches whose arrivals have all been visited. */
    TG_ARRAY(struct frame) stack;
};

/* Returns the next point that the frame's wait depends on, or NULL. */
static const struct tg_point *next_awaited(struct ordering *ordering, struct frame *frame)
{
    const struct tg_job_graph *graph = ordering->graph;
    const struct tg_wait *wait =
        &graph->locations.items[frame->location].waits.items[ordering->done[frame->location]];
    for (; frame->edge < wait->edge_count; frame->edge++, frame->member = 0) {
        struct tg_edge edge = graph->edges.items[wait->first_edge + frame->edge];
        if (!edge.whole_match) {
            frame->edge++;
            return &graph->points.items[edge.point];
        }
        uint32_t index = graph->matching->endpoints.items[edge.point].match;
        const struct tg_match *match = &graph->matching->matches.items[index];
        if (!ordering->seen[index] && frame->member < match->count)
            return &graph->points
                        .items[graph->matching->matched_endpoints.items[match->first + frame->member++]];
        ordering->seen[index] = true;
    }
    return NULL;
}

static void push(struct ordering *ordering, uint32_t location, uint32_t target)
{
    /* A busy location means a cycle, which only wrong clocks or pairs can make. */
    if (location == TG_NOWHERE || ordering->busy[location] || ordering->done[location] >= target)
        return;
    ordering->busy[location] = true;
    TG_APPEND(ordering->stack, (struct frame){location, target});
}

void tg_replay_prepare(struct tg_replay *replay, const struct tg_job_graph *graph)
{
    *replay = (struct tg_replay){
        graph,
        .saved = tg_allocate(graph->segment_count + graph->locations.count, sizeof *replay->saved),
        .first_displacements = tg_allocate(graph->locations.count, sizeof *replay->first_displacements),
        .order = tg_allocate(graph->wait_count, sizeof *replay->order),
        .done = tg_allocate(graph->locations.count, sizeof *replay->done),
        .last_found = tg_allocate(graph->locations.count, sizeof *replay->last_found),
        .lags = tg_allocate(graph->wait_count, sizeof *replay->lags),
        .complete = tg_allocate(graph->matching->matches.count, sizeof *replay->complete),
    };
    struct ordering ordering = {graph, replay->done, tg_allocate(graph->locations.count, sizeof(bool)),
                                tg_allocate(graph->matching->matches.count, sizeof(bool))};
    for (uint32_t location = 0; location < graph->locations.count; location++) {
        const struct tg_location *own = &graph->locations.items[location];
        push(&ordering, location,
             (uint32_t)TG_COUNT_UP_TO(own->waits.items, own->waits.count, release, graph->owned.end));
        while (ordering.stack.count > 0) {
            struct frame *frame = &TG_LAST(ordering.stack);
            const struct tg_point *point = next_awaited(&ordering, frame);
            if (point) {
                push(&ordering, point->location, point->waits_before);
                continue;
            }
            replay->order[replay->order_count++] = frame->location;
            frame->edge = frame->member = 0;
            if (++ordering.done[frame->location] == frame->target) {
                ordering.busy[frame->location] = false;
                ordering.stack.count--;
            }
        }
    }
    free(ordering.busy);
    free(ordering.seen);
    free(ordering.stack.items);
}

void tg_replay_free(struct tg_replay *replay)
{
    free(replay->saved);
    free(replay->first_displacements);
    free(replay->order);
    free(replay->done);
    free(replay->last_found);
    free(replay->lags);
    free(replay->complete);
}

/* A replay asks for times close to the last one, and a search of all segments would mostly miss the cache. */
static size_t first_segment_after(const struct tg_replay *replay, uint32_t location, int64_t time)
{
    const struct tg_location *own = &replay->graph->locations.items[location];
    const struct tg_segment *segments = own->segments.items;
    size_t low = replay->last_found[location], high = low;
    for (size_t stride = 1; low > 0 && segments[low - 1].end > time; stride *= 2) {
        high = low - 1;
        low -= TG_MIN(stride, low);
    }
    for (size_t stride = 1; high < own->segments.count && segments[high].end <= time; stride *= 2) {
        low = high + 1;
        high += TG_MIN(stride, own->segments.count - high);
    }
    if (low < high)
        low += TG_COUNT_UP_TO(segments + low, high - low, end, time);
    replay->last_found[location] = (uint32_t)low;
    return low;
}

int64_t tg_replay_saved_by(const struct tg_replay *replay, uint32_t location, int64_t time)
{
    const struct tg_location *own = &replay->graph->locations.items[location];
    const int64_t *saved = tg_replay_savings(replay, location);
    size_t next = first_segment_after(replay, location, time);
    if (next == own->segments.count || own->segments.items[next].begin >= time)
        return saved[next];
    const struct tg_segment *segment = &own->segments.items[next];
    double share = (double)(time - segment->begin) / (double)(segment->end - segment->begin);
    return saved[next] + llround(share * (double)(saved[next + 1] - saved[next]));
}

int64_t tg_replay_time(const struct tg_replay *replay, struct tg_point point)
{
    if (point.location == TG_NOWHERE)
        return TG_UNSEEN;
    uint32_t waits = TG_MIN(point.waits_before, replay->done[point.location]);
    int64_t lag = waits > 0
                      ? replay->lags[replay->graph->locations.items[point.location].first_wait + waits - 1]
                      : replay->first_displacements[point.location];
    return point.time - tg_replay_saved_by(replay, point.location, point.time) + lag;
}

static int64_t when_reached(const struct tg_replay *replay, struct tg_edge edge)
{
    const struct tg_job_graph *graph = replay->graph;
    if (!edge.whole_match)
        return tg_replay_time(replay, graph->points.items[edge.point]);
    uint32_t index = graph->matching->endpoints.items[edge.point].match;
    const struct tg_match *match = &graph->matching->matches.items[index];
    if (replay->complete[index] != TG_UNSEEN)
        return replay->complete[index];
    for (uint32_t i = 0; i < match->count; i++) {
        int64_t arrival = tg_replay_time(
            replay, graph->points.items[graph->matching->matched_endpoints.items[match->first + i]]);
        replay->complete[index] = TG_MAX(replay->complete[index], arrival);
    }
    return replay->complete[index];
}

static void replay_next_wait(const struct tg_replay *replay, uint32_t index)
{
    const struct tg_location *location = &replay->graph->locations.items[index];
    uint32_t number = replay->done[index];
    const struct tg_wait *wait = &location->waits.items[number];
    int64_t *lag = &replay->lags[location->first_wait + number];
    if (*lag == TG_UNSEEN) {
        int64_t release = tg_replay_time(replay, (struct tg_point){wait->begin, index, number});
        for (uint32_t i = 0; i < wait->edge_count; i++) {
            struct tg_edge edge = replay->graph->edges.items[wait->first_edge + i];
            if (replay->isolates_ranks &&
                (wait->communicates ||
                 replay->graph->locations.items[replay->graph->points.items[edge.point].location].rank !=
                     location->rank))
                continue;
            int64_t reached = when_reached(replay, edge);
            release = TG_MAX(release, reached);
        }
        *lag = release - wait->release + tg_replay_saved_by(replay, index, wait->release);
    }
    replay->done[index]++;
}

void tg_replay_run(struct tg_replay *replay)
{
    const struct tg_job_graph *graph = replay->graph;
    for (size_t i = 0; i < graph->locations.count; i++)
        replay->done[i] = 0;
    for (size_t i = 0; i < graph->matching->matches.count; i++)
        replay->complete[i] = TG_UNSEEN;
    for (size_t i = 0; i < replay->order_count; i++)
        replay_next_wait(replay, replay->order[i]);
}
