#include "analysis/verdict/blame.h"

#include <math.h>

#include "analysis/graph/path.h"

/* The search for two ranks' last synchronisation looks at no more operations than this. */
enum {
    MAX_LOOK_BACK = 1024
};

struct completion {
    int64_t left;
    const struct tg_endpoint *endpoint;
};

/* The late rank's time in one activity since the two ranks last synchronised, and its surplus over the
 * waiter's. */
struct surplus {
    int64_t late_time; /* all of that time */
    int64_t time;      /* `late_time` less the waiter's time in the activity, and at least 0 */
    int64_t longest;   /* the length of the late rank's longest segment in it */
    uint32_t period;   /* the period of that segment */
};

struct late_segment {
    size_t index;
    uint32_t activity;
    float share; /* the part of the segment that lies after the synchronisation */
};

/* A wait of the late rank itself, since the synchronisation. */
struct earlier_wait {
    const struct tg_location *location;
    const struct tg_wait *wait;
    int64_t length;
};

struct blamer {
    const struct tg_job_graph *graph;
    const struct tg_periods *periods;
    struct tg_blame *blame;
    struct tg_map charge_index;
    struct tg_map *propagated_costs;

    TG_ARRAY(struct completion) completions; /* of matched endpoints, by rank and time */
    size_t *first_completion;                /* by rank, and one more */
    bool *had_wait;                          /* by match: whether any rank waited in it */
    /* by wait: the cost that later waits passed to it; -1 once charged */
    int64_t *propagated;

    /* The rest describes the wait that is being charged. `touched` lists the activities in use in
     * `surplus`. */
    struct surplus *surplus; /* by activity */
    TG_ARRAY(uint32_t) touched;
    TG_ARRAY(struct late_segment) segments;
    TG_ARRAY(struct earlier_wait) earlier;
};

/* Returns the late rank's endpoint, or NULL for a wait at a controller's barrier. */
static const struct tg_endpoint *awaited_endpoint(const struct tg_job_graph *graph,
                                                  const struct tg_wait *wait)
{
    size_t count = graph->matching->endpoints.count;
    return wait->released_by < 2 * count ? &graph->matching->endpoints.items[wait->released_by % count]
                                         : NULL;
}

int tg_awaited_rank(const struct tg_job_graph *graph, const struct tg_wait *wait)
{
    const struct tg_endpoint *endpoint = awaited_endpoint(graph, wait);
    if (endpoint)
        return endpoint->rank;
    size_t index = (wait->released_by - 2 * graph->matching->endpoints.count) / tg_points_of_a_barrier(graph);
    return graph->controller->barriers.items[graph->first_barrier + index].last;
}

static size_t number_of(const struct tg_location *location, const struct tg_wait *wait)
{
    return location->first_wait + (size_t)(wait - location->waits.items);
}

/* The key is the same for one wait in the graphs of different sections. */
static uint64_t key_of(const struct tg_location *location, const struct tg_wait *wait)
{
    return tg_hash_mix(tg_location_key(location), (uint64_t)wait->release);
}

static int by_rank_and_begin(const void *left, const void *right)
{
    const struct tg_counted_wait *a = left, *b = right;
    if (a->location->rank != b->location->rank)
        return TG_COMPARE(a->location->rank, b->location->rank);
    return a->wait->begin != b->wait->begin ? TG_COMPARE(a->wait->begin, b->wait->begin)
                                            : TG_COMPARE(b->wait->release, a->wait->release);
}

static void list_waits(struct blamer *blamer)
{
    const struct tg_job_graph *graph = blamer->graph;
    struct tg_blame *blame = blamer->blame;
    for (size_t index = 0; index < graph->locations.count; index++) {
        const struct tg_location *location = &graph->locations.items[index];
        for (size_t i = 0; i < location->waits.count; i++) {
            const struct tg_wait *wait = &location->waits.items[i];
            if (tg_awaits_a_rank(wait)) {
                TG_APPEND(blame->waits, (struct tg_counted_wait){location, wait});
                const struct tg_endpoint *late = awaited_endpoint(graph, wait);
                if (late && late->match != TG_NO_MATCH)
                    blamer->had_wait[late->match] = true;
            }
        }
    }
    TG_SORT(blame->waits, by_rank_and_begin);
    int64_t covered = INT64_MIN;
    for (size_t i = 0; i < blame->waits.count; i++) {
        struct tg_counted_wait *waiting = &blame->waits.items[i];
        bool is_first = i == 0 || waiting[-1].location->rank != waiting->location->rank;
        covered = is_first ? waiting->wait->begin : TG_MAX(covered, waiting->wait->begin);
        int64_t length = TG_MAX(waiting->wait->release - covered, 0);
        covered += length;
        waiting->counted = tg_owns(graph, waiting->wait->release) ? length : 0;
    }
}

static int by_rank_and_time(const void *left, const void *right)
{
    const struct completion *a = left, *b = right;
    return a->endpoint->rank != b->endpoint->rank ? TG_COMPARE(a->endpoint->rank, b->endpoint->rank)
                                                  : TG_COMPARE(a->left, b->left);
}

static void index_completions(struct blamer *blamer)
{
    const struct tg_matching *matching = blamer->graph->matching;
    int world_size = blamer->graph->trace->world_size;
    TG_RESERVE(blamer->completions, matching->endpoints.count);
    blamer->first_completion = tg_allocate((size_t)world_size + 1, sizeof(size_t));
    for (size_t i = 0; i < matching->endpoints.count; i++) {
        const struct tg_endpoint *endpoint = &matching->endpoints.items[i];
        if (endpoint->match != TG_NO_MATCH && endpoint->left != TG_UNSEEN &&
            blamer->graph->last_to_arrive[endpoint->match] != TG_NOWHERE) {
            TG_APPEND(blamer->completions, (struct completion){endpoint->left, endpoint});
            blamer->first_completion[endpoint->rank + 1]++;
        }
    }
    TG_SORT(blamer->completions, by_rank_and_time);
    for (int rank = 0; rank < world_size; rank++)
        blamer->first_completion[rank + 1] += blamer->first_completion[rank];
}

/* Returns the last instant before this wait at which the waiter and the late rank synchronised. The search
 * goes back only one period, which every section that holds the wait has loaded, so the result does not
 * depend on the sections. */
static int64_t last_synchronisation(const struct blamer *blamer, const struct tg_counted_wait *waiting)
{
    const struct tg_job_graph *graph = blamer->graph;
    const size_t *bounds = &blamer->first_completion[waiting->location->rank];
    const struct completion *first = blamer->completions.items + bounds[0];
    size_t count = TG_COUNT_UP_TO(first, bounds[1] - bounds[0], left, waiting->wait->begin);
    int64_t earliest = tg_periods_before(blamer->periods, waiting->wait->begin, 1);
    const struct tg_controller *controller = graph->controller;
    size_t passed = TG_COUNT_UP_TO(controller->barriers.items, controller->barriers.count, release,
                                   waiting->wait->begin - 1);
    if (passed > 0 && !controller->is_doubtful)
        earliest = TG_MAX(earliest, controller->barriers.items[passed - 1].release + 1);
    for (size_t back = 1; back <= count && first[count - back].left > earliest; back++) {
        const struct tg_endpoint *endpoint = first[count - back].endpoint;
        bool synchronises =
            blamer->had_wait[endpoint->match] || tg_operation_pattern(endpoint->kind) == TG_PATTERN_ALL;
        const struct tg_endpoint *other =
            synchronises
                ? tg_match_endpoint_of(graph->matching, &graph->matching->matches.items[endpoint->match],
                                       tg_awaited_rank(graph, waiting->wait))
                : NULL;
        int64_t release =
            TG_MIN(graph->points.items[graph->last_to_arrive[endpoint->match]].time, endpoint->left);
        if (other && other->posted <= release)
            return TG_MAX(release, earliest);
        if (back == MAX_LOOK_BACK)
            return endpoint->left;
    }
    return earliest;
}

static void add_surplus(struct blamer *blamer, struct tg_segment piece)
{
    struct surplus *surplus = &blamer->surplus[piece.activity];
    if (surplus->longest == 0)
        TG_APPEND(blamer->touched, piece.activity);
    surplus->time += piece.end - piece.begin;
    surplus->late_time += piece.end - piece.begin;
    if (piece.end - piece.begin > surplus->longest) {
        surplus->longest = piece.end - piece.begin;
        surplus->period = piece.period;
    }
}

static void on_late_ranks_segment(void *context, const struct tg_location *location, size_t index,
                                  struct tg_segment piece)
{
    struct blamer *blamer = context;
    const struct tg_segment *whole = &location->segments.items[index];
    add_surplus(blamer, piece);
    TG_APPEND(blamer->segments,
              (struct late_segment){location->first_segment + index, piece.activity,
                                    (float)(piece.end - piece.begin) / (float)(whole->end - whole->begin)});
}

static void on_late_ranks_wait(void *context, const struct tg_location *location, const struct tg_wait *wait,
                               int64_t begin, int64_t end)
{
    TG_APPEND(((struct blamer *)context)->earlier, (struct earlier_wait){location, wait, end - begin});
}

static void on_waiters_segment(void *context, const struct tg_location *location, size_t index,
                               struct tg_segment piece)
{
    (void)location, (void)index;
    int64_t *time = &((struct blamer *)context)->surplus[piece.activity].time;
    *time = TG_MAX(*time - (piece.end - piece.begin), 0);
}

static void on_waiters_wait(void *context, const struct tg_location *location, const struct tg_wait *wait,
                            int64_t begin, int64_t end)
{
    (void)context, (void)location, (void)wait, (void)begin, (void)end;
}

/* Walks both ranks back to their last synchronisation. Fills `surplus` and `earlier`, and returns the sum of
 * their times. */
static int64_t compare_ranks(struct blamer *blamer, const struct tg_counted_wait *waiting)
{
    const struct tg_job_graph *graph = blamer->graph;
    struct tg_point arrival = graph->points.items[waiting->wait->released_by];
    struct tg_point entry = {waiting->wait->begin, (uint32_t)(waiting->location - graph->locations.items),
                             (uint32_t)(waiting->wait - waiting->location->waits.items)};
    int64_t synchronised = last_synchronisation(blamer, waiting), explained = 0;
    struct tg_point late_begin =
        tg_walk_back(graph, arrival, synchronised,
                     &(struct tg_path_visitor){blamer, on_late_ranks_segment, on_late_ranks_wait});
    struct tg_point waiter_begin = tg_walk_back(
        graph, entry, synchronised, &(struct tg_path_visitor){blamer, on_waiters_segment, on_waiters_wait});
    const struct tg_location *late = &graph->locations.items[arrival.location];
    if (late_begin.time > waiter_begin.time && !graph->trace->header.continuous)
        add_surplus(blamer, (struct tg_segment){waiter_begin.time, late_begin.time, TG_BEFORE_WINDOW,
                                                late->segments.count ? late->segments.items->period : 0});
    for (size_t i = 0; i < blamer->touched.count; i++)
        explained += blamer->surplus[blamer->touched.items[i]].time;
    for (size_t i = 0; i < blamer->earlier.count; i++)
        explained += blamer->earlier.items[i].length;
    return explained;
}

static void charge(struct blamer *blamer, int rank, uint32_t activity, int64_t cost)
{
    struct tg_blame *blame = blamer->blame;
    uint32_t period = blamer->surplus[activity].period;
    if (activity == TG_TRACER_WORK) {
        blame->unexplained[TG_BY_THE_TRACER] += cost;
    } else if (activity == TG_UNMATCHED) {
        blame->unexplained[TG_BY_UNMATCHED] += cost;
    } else if (tg_class_of(activity) == TG_UNCLEAR) {
        blame->unexplained[TG_BY_UNKNOWN] += cost;
    } else if (cost > 0) {
        uint64_t *entry =
            tg_map_add(&blamer->charge_index, tg_hash_mix((uint64_t)rank << 32 | activity, period));
        if (*entry == 0)
            *entry = TG_APPEND(blame->charges, (struct tg_charge){rank, activity, period}) + 1;
        blame->charges.items[*entry - 1].cost += cost;
    }
}

/* Passes a cost on to an earlier wait, which may belong to an earlier section. */
static void propagate(struct blamer *blamer, struct earlier_wait earlier, int64_t cost)
{
    int64_t *propagated = &blamer->propagated[number_of(earlier.location, earlier.wait)];
    if (*propagated < 0)
        blamer->blame->unexplained[TG_BY_UNKNOWN] += cost;
    else if (earlier.wait->release >= blamer->graph->owned.first)
        *propagated += cost;
    else if (blamer->propagated_costs && cost > 0)
        *tg_map_add(blamer->propagated_costs, key_of(earlier.location, earlier.wait)) += (uint64_t)cost;
}

static int64_t take_propagated_cost(struct blamer *blamer, const struct tg_counted_wait *waiting)
{
    int64_t *propagated = &blamer->propagated[number_of(waiting->location, waiting->wait)],
            cost = *propagated;
    *propagated = -1;
    uint64_t key = key_of(waiting->location, waiting->wait);
    const uint64_t *carried = blamer->propagated_costs && tg_owns(blamer->graph, waiting->wait->release)
                                  ? tg_map_find(blamer->propagated_costs, key)
                                  : NULL;
    if (carried) {
        cost += (int64_t)*carried;
        tg_map_remove(blamer->propagated_costs, key);
    }
    return cost;
}

/* Whether the wait is too long to be an error of the clocks. An imported trace gets its clock bound from its
 * collectives, so the bound is as wide as a steady delay, or is missing. There a wait also counts if the
 * waiter's call lasted longer than the late rank's, which needs no common clock. */
static bool is_beyond_clock_error(const struct tg_job_graph *graph, const struct tg_counted_wait *waiting)
{
    const struct tg_endpoint *late = awaited_endpoint(graph, waiting->wait);
    int64_t own_error = graph->trace->ranks[waiting->location->rank].clock_error,
            late_error = graph->trace->ranks[tg_awaited_rank(graph, waiting->wait)].clock_error;
    int64_t length = waiting->wait->release - waiting->wait->begin;
    if (own_error != TG_NONE && late_error != TG_NONE && length > own_error + late_error)
        return true;
    const struct tg_endpoint *endpoint =
        !late || late->match == TG_NO_MATCH
            ? NULL
            : tg_match_endpoint_of(graph->matching, &graph->matching->matches.items[late->match],
                                   waiting->location->rank);
    return graph->trace->clocks_from_collectives && endpoint && endpoint->left != TG_UNSEEN &&
           late->left != TG_UNSEEN &&
           (endpoint->left - endpoint->entered) - (late->left - late->entered) >= length / 2;
}

static void charge_wait(struct blamer *blamer, const struct tg_counted_wait *waiting)
{
    const struct tg_job_graph *graph = blamer->graph;
    int64_t cost = waiting->counted + take_propagated_cost(blamer, waiting),
            length = waiting->wait->release - waiting->wait->begin;
    int64_t *unexplained = blamer->blame->unexplained;
    bool is_real = is_beyond_clock_error(graph, waiting);
    if (!is_real || graph->points.items[waiting->wait->released_by].location == TG_NOWHERE) {
        enum tg_unexplained reason = is_real ? TG_BY_UNKNOWN : TG_WITHIN_CLOCK_ERROR;
        unexplained[reason] += cost;
        return;
    }
    int64_t explained = compare_ranks(blamer, waiting), whole = TG_MAX(explained, TG_MAX(length, 1)),
            left = cost;
    for (size_t i = 0; i < blamer->segments.count; i++) {
        const struct late_segment *segment = &blamer->segments.items[i];
        const struct surplus *surplus = &blamer->surplus[segment->activity];
        double share = segment->share * (double)surplus->time / (double)surplus->late_time * (double)length /
                       (double)whole;
        blamer->blame->lateness[segment->index] =
            fmaxf(blamer->blame->lateness[segment->index], (float)share);
    }
    /* Each share is rounded down, so that the sum is exact in any order. */
    for (size_t i = 0; i < blamer->touched.count; i++) {
        uint32_t activity = blamer->touched.items[i];
        int64_t share = (int64_t)((__int128)cost * blamer->surplus[activity].time / whole);
        charge(blamer, tg_awaited_rank(graph, waiting->wait), activity, share);
        left -= share;
        blamer->surplus[activity] = (struct surplus){0};
    }
    for (size_t i = 0; i < blamer->earlier.count; i++) {
        int64_t share = (int64_t)((__int128)cost * blamer->earlier.items[i].length / whole);
        propagate(blamer, blamer->earlier.items[i], share);
        left -= share;
    }
    unexplained[TG_BY_UNKNOWN] += left;
    blamer->touched.count = blamer->earlier.count = blamer->segments.count = 0;
}

static int latest_first(const void *left, const void *right)
{
    const struct tg_wait *a = ((const struct tg_counted_wait *)left)->wait,
                         *b = ((const struct tg_counted_wait *)right)->wait;
    return TG_COMPARE(b->release, a->release);
}

void tg_blame_waits(struct tg_blame *blame, const struct tg_job_graph *graph,
                    const struct tg_periods *periods, struct tg_map *propagated_costs)
{
    *blame = (struct tg_blame){.lateness = tg_allocate(graph->segment_count, sizeof *blame->lateness)};
    struct blamer blamer = {graph, periods, blame, .propagated_costs = propagated_costs};
    blamer.had_wait = tg_allocate(graph->matching->matches.count, sizeof *blamer.had_wait);
    blamer.propagated = tg_allocate(graph->wait_count, sizeof *blamer.propagated);
    blamer.surplus = tg_allocate(tg_activity_count(graph->names), sizeof *blamer.surplus);
    index_completions(&blamer);
    list_waits(&blamer);

    /* The latest wait goes first, so that each wait has received all its propagated costs before it is
     * charged. */
    TG_SORT(blame->waits, latest_first);
    for (size_t i = 0; i < blame->waits.count; i++)
        charge_wait(&blamer, &blame->waits.items[i]);

    free(blamer.completions.items);
    free(blamer.first_completion);
    free(blamer.had_wait);
    free(blamer.propagated);
    free(blamer.surplus);
    free(blamer.touched.items);
    free(blamer.segments.items);
    free(blamer.earlier.items);
    tg_map_free(&blamer.charge_index);
}

void tg_blame_free(struct tg_blame *blame)
{
    free(blame->waits.items);
    free(blame->charges.items);
    free(blame->lateness);
}
