#include "analysis/verdict/blame.h"

#include "analysis/graph/path.h"

/* Bounds the search for the last time that two ranks were in step. */
enum {
    LONGEST_LOOK_BACK = 1024
};

struct completion {
    int64_t left;
    const struct tg_side *side;
};

struct excess {
    int64_t time;    /* the late rank's in an activity, less the waiter's */
    int64_t longest; /* of the late rank's stretches in it */
    uint32_t period; /* of that one */
};

struct earlier_wait {
    size_t join;
    int64_t length;
};

struct ledger {
    const struct tg_job_graph *graph;
    const struct tg_periods *periods;
    struct tg_blame *blame;
    struct tg_map charge_index;

    TG_ARRAY(struct completion) completions; /* of matched sides, by rank and time */
    size_t *first_completion;                /* by rank, and one more */
    bool *had_wait;                          /* by match */
    double *inherited;                       /* by join; negative once it has been charged */

    /* For one wait. */
    struct excess *excess; /* by activity */
    TG_ARRAY(uint32_t) touched;
    TG_ARRAY(struct earlier_wait) earlier;
};

static size_t number_of(const struct tg_actor *actor, const struct tg_join *join)
{
    return actor->first_join + (size_t)(join - actor->joins.items);
}

static int by_rank_and_begin(const void *left, const void *right)
{
    const struct tg_counted_wait *a = left, *b = right;
    return a->actor->rank != b->actor->rank   ? TG_ORDER(a->actor->rank, b->actor->rank)
           : a->join->begin != b->join->begin ? TG_ORDER(a->join->begin, b->join->begin)
                                              : TG_ORDER(b->join->release, a->join->release);
}

static void list_waits(struct ledger *ledger)
{
    const struct tg_job_graph *graph = ledger->graph;
    struct tg_blame *blame = ledger->blame;
    for (size_t a = 0; a < graph->actors.count; a++) {
        for (size_t i = 0; i < graph->actors.items[a].joins.count; i++) {
            const struct tg_join *join = &graph->actors.items[a].joins.items[i];
            if (join->communicates && join->released_by != TG_NOWHERE) {
                TG_APPEND(blame->waits, (struct tg_counted_wait){&graph->actors.items[a], join});
                ledger->had_wait[tg_awaited_side(graph, join)->match] = true;
            }
        }
    }
    TG_SORT(blame->waits, by_rank_and_begin);
    int64_t covered = INT64_MIN;
    for (size_t i = 0; i < blame->waits.count; i++) {
        struct tg_counted_wait *wait = &blame->waits.items[i];
        covered = i > 0 && wait[-1].actor->rank == wait->actor->rank ? TG_MAX(covered, wait->join->begin)
                                                                     : wait->join->begin;
        wait->counted = TG_MAX(wait->join->release - covered, 0);
        covered += wait->counted;
    }
}

static int by_rank_and_time(const void *left, const void *right)
{
    const struct completion *a = left, *b = right;
    return a->side->rank != b->side->rank ? TG_ORDER(a->side->rank, b->side->rank)
                                          : TG_ORDER(a->left, b->left);
}

static void index_completions(struct ledger *ledger)
{
    const struct tg_matching *matching = ledger->graph->matching;
    TG_RESERVE(ledger->completions, matching->sides.count);
    ledger->first_completion = tg_allocate((size_t)ledger->periods->world_size + 1, sizeof(size_t));
    for (size_t i = 0; i < matching->sides.count; i++) {
        const struct tg_side *side = &matching->sides.items[i];
        if (side->match != TG_NO_MATCH && side->left != TG_UNSEEN &&
            ledger->graph->last_to_arrive[side->match] != TG_NOWHERE) {
            TG_APPEND(ledger->completions, (struct completion){side->left, side});
            ledger->first_completion[side->rank + 1]++;
        }
    }
    TG_SORT(ledger->completions, by_rank_and_time);
    for (int rank = 0; rank < ledger->periods->world_size; rank++)
        ledger->first_completion[rank + 1] += ledger->first_completion[rank];
}

/* The last instant before this wait at which one of the two ranks released the other, or TG_UNSEEN. */
static int64_t last_in_step(const struct ledger *ledger, const struct tg_counted_wait *wait)
{
    const struct tg_job_graph *graph = ledger->graph;
    const size_t *bounds = &ledger->first_completion[wait->actor->rank];
    const struct completion *first = ledger->completions.items + bounds[0];
    size_t count = TG_COUNT_UP_TO(first, bounds[1] - bounds[0], left, wait->join->begin);
    for (size_t back = 1; back <= count; back++) {
        const struct tg_side *side = first[count - back].side;
        bool synchronises =
            ledger->had_wait[side->match] || tg_operation_pattern(side->kind) == TG_PATTERN_ALL;
        const struct tg_side *other =
            synchronises ? tg_match_side_of(graph->matching, &graph->matching->matches.items[side->match],
                                            tg_awaited_side(graph, wait->join)->rank)
                         : NULL;
        int64_t release = TG_MIN(graph->points.items[graph->last_to_arrive[side->match]].time, side->left);
        if (other && other->posted <= release)
            return release;
        if (back == LONGEST_LOOK_BACK)
            return side->left;
    }
    return TG_UNSEEN;
}

static void add_excess(struct ledger *ledger, struct tg_stretch part)
{
    struct excess *excess = &ledger->excess[part.activity];
    if (excess->longest == 0)
        TG_APPEND(ledger->touched, part.activity);
    excess->time += part.end - part.begin;
    if (part.end - part.begin > excess->longest)
        *excess = (struct excess){excess->time, part.end - part.begin, part.period};
}

static void on_late_ranks_stretch(void *ledger, const struct tg_actor *actor, struct tg_stretch part)
{
    (void)actor;
    add_excess(ledger, part);
}

static void on_late_ranks_wait(void *context, const struct tg_actor *actor, const struct tg_join *join,
                               int64_t length)
{
    TG_APPEND(((struct ledger *)context)->earlier, (struct earlier_wait){number_of(actor, join), length});
}

static void on_waiters_stretch(void *context, const struct tg_actor *actor, struct tg_stretch part)
{
    (void)actor;
    int64_t *time = &((struct ledger *)context)->excess[part.activity].time;
    *time = TG_MAX(*time - (part.end - part.begin), 0);
}

static void on_waiters_wait(void *context, const struct tg_actor *actor, const struct tg_join *join,
                            int64_t length)
{
    (void)context, (void)actor, (void)join, (void)length;
}

/* Fills `excess` and `earlier`, and returns their sum. */
static int64_t compare_ranks(struct ledger *ledger, const struct tg_counted_wait *wait)
{
    const struct tg_job_graph *graph = ledger->graph;
    struct tg_point arrival = graph->points.items[wait->join->released_by];
    struct tg_point entry = {wait->join->begin, (uint32_t)(wait->actor - graph->actors.items),
                             (uint32_t)(wait->join - wait->actor->joins.items)};
    int64_t in_step = last_in_step(ledger, wait), explained = 0;
    int64_t late_begin =
        tg_walk_back(graph, arrival, in_step,
                     &(struct tg_path_visitor){ledger, on_late_ranks_stretch, on_late_ranks_wait});
    int64_t waiter_begin = tg_walk_back(
        graph, entry, in_step, &(struct tg_path_visitor){ledger, on_waiters_stretch, on_waiters_wait});
    const struct tg_actor *late = &graph->actors.items[arrival.actor];
    if (late_begin > waiter_begin && !graph->trace->header.continuous)
        add_excess(ledger, (struct tg_stretch){waiter_begin, late_begin, TG_BEFORE_WINDOW,
                                               late->stretches.count ? late->stretches.items->period : 0});
    for (size_t i = 0; i < ledger->touched.count; i++)
        explained += ledger->excess[ledger->touched.items[i]].time;
    for (size_t i = 0; i < ledger->earlier.count; i++)
        explained += ledger->earlier.items[i].length;
    return explained;
}

static void charge(struct ledger *ledger, const struct tg_side *late, uint32_t activity, double cost,
                   bool main_cause)
{
    struct tg_blame *blame = ledger->blame;
    uint64_t *entry = tg_map_add(&ledger->charge_index, (uint64_t)late->rank << 32 | activity);
    if (*entry == 0)
        *entry = TG_APPEND(blame->charges, (struct tg_charge){late->rank, activity, 0, 0, TG_UNSEEN}) + 1;
    struct tg_charge *account = &blame->charges.items[*entry - 1];
    account->cost += cost;
    blame->by_cell[tg_cell(ledger->periods, ledger->excess[activity].period, late->rank)] += cost;
    if (main_cause && account->last_arrival != late->posted) {
        account->last_arrival = late->posted;
        account->occasions++;
    }
}

/* An import's bound comes from its collectives, and so is as wide as a steady delay. There, a wait is also
 * believed if the two sides' durations show it, which needs no clock. */
static bool is_believable(const struct tg_job_graph *graph, const struct tg_counted_wait *wait)
{
    const struct tg_side *late = tg_awaited_side(graph, wait->join);
    const struct tg_trace_rank *ranks = graph->trace->ranks;
    int64_t length = wait->join->release - wait->join->begin;
    if (length > TG_MAX(ranks[wait->actor->rank].clock_error, 0) + TG_MAX(ranks[late->rank].clock_error, 0))
        return true;
    const struct tg_side *own =
        tg_match_side_of(graph->matching, &graph->matching->matches.items[late->match], wait->actor->rank);
    return graph->trace->clocks_from_collectives && own && own->left != TG_UNSEEN &&
           late->left != TG_UNSEEN && (own->left - own->entered) - (late->left - late->entered) >= length / 2;
}

static void charge_wait(struct ledger *ledger, const struct tg_counted_wait *wait)
{
    double *inherited = &ledger->inherited[number_of(wait->actor, wait->join)],
           cost = (double)wait->counted + *inherited;
    *inherited = -1;
    bool believable = is_believable(ledger->graph, wait);
    if (cost == 0 || !believable ||
        ledger->graph->points.items[wait->join->released_by].actor == TG_NOWHERE) {
        ledger->blame->unexplained += cost;
        ledger->blame->within_clock_error += believable ? 0 : cost;
        return;
    }
    int64_t explained = compare_ranks(ledger, wait),
            whole = TG_MAX(explained, wait->join->release - wait->join->begin);
    double rate = cost / (double)whole;
    ledger->blame->unexplained += rate * (double)(whole - explained);
    for (size_t i = 0; i < ledger->touched.count; i++) {
        uint32_t activity = ledger->touched.items[i];
        int64_t time = ledger->excess[activity].time;
        if (tg_class_of(activity) > TG_TRANSFER)
            ledger->blame->unexplained += rate * (double)time;
        else if (time > 0)
            charge(ledger, tg_awaited_side(ledger->graph, wait->join), activity, rate * (double)time,
                   4 * time >= whole);
        ledger->excess[activity] = (struct excess){0};
    }
    for (size_t i = 0; i < ledger->earlier.count; i++) {
        double *heir = &ledger->inherited[ledger->earlier.items[i].join];
        *(*heir < 0 ? &ledger->blame->unexplained : heir) += rate * (double)ledger->earlier.items[i].length;
    }
    ledger->touched.count = ledger->earlier.count = 0;
}

static int latest_first(const void *left, const void *right)
{
    const struct tg_join *a = ((const struct tg_counted_wait *)left)->join,
                         *b = ((const struct tg_counted_wait *)right)->join;
    return TG_ORDER(b->release, a->release);
}

void tg_blame_waits(struct tg_blame *blame, const struct tg_job_graph *graph,
                    const struct tg_periods *periods)
{
    *blame = (struct tg_blame){.by_cell = tg_allocate(tg_cell_count(periods), sizeof *blame->by_cell)};
    struct ledger ledger = {graph, periods, blame};
    ledger.had_wait = tg_allocate(graph->matching->matches.count, sizeof *ledger.had_wait);
    ledger.inherited = tg_allocate(graph->join_count, sizeof *ledger.inherited);
    ledger.excess = tg_allocate(tg_activity_count(graph), sizeof *ledger.excess);
    index_completions(&ledger);
    list_waits(&ledger);

    /* Backwards, so that a wait has inherited from all that it delayed before it is charged. */
    TG_SORT(blame->waits, latest_first);
    for (size_t i = 0; i < blame->waits.count; i++)
        charge_wait(&ledger, &blame->waits.items[i]);

    free(ledger.completions.items);
    free(ledger.first_completion);
    free(ledger.had_wait);
    free(ledger.inherited);
    free(ledger.excess);
    free(ledger.touched.items);
    free(ledger.earlier.items);
    tg_map_free(&ledger.charge_index);
}

void tg_blame_free(struct tg_blame *blame)
{
    free(blame->waits.items);
    free(blame->charges.items);
    free(blame->by_cell);
}
