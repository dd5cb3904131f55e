#include "analysis/blame.h"

/* Bounds the search for the last time that two ranks were in step. */
enum {
    LONGEST_LOOK_BACK = 1024
};

struct completion {
    int64_t left;
    const struct tg_side *side;
};

struct ledger {
    const struct tg_trace *trace;
    const struct tg_matching *matching;
    const struct tg_waits *waits;
    const struct tg_timelines *timelines;
    struct tg_charges *charges;
    struct tg_map charge_index;

    TG_ARRAY(struct completion) completions; /* of matched sides, by rank and time */
    size_t *first_completion;                /* by rank, and one more */
    bool *had_wait;                          /* by match */
    double *inherited;                       /* by wait */

    /* For one wait: the late rank's time in each activity, less the waiter's. */
    int64_t *excess;
    TG_ARRAY(uint32_t) touched;
};

static int by_rank_and_time(const void *left, const void *right)
{
    const struct completion *a = left, *b = right;
    return a->side->rank != b->side->rank ? TG_ORDER(a->side->rank, b->side->rank)
                                          : TG_ORDER(a->left, b->left);
}

static void index_completions(struct ledger *ledger)
{
    TG_RESERVE(ledger->completions, ledger->matching->sides.count);
    ledger->first_completion = tg_allocate((size_t)ledger->trace->world_size + 1, sizeof(size_t));
    for (size_t i = 0; i < ledger->matching->sides.count; i++) {
        const struct tg_side *side = &ledger->matching->sides.items[i];
        if (side->match != TG_NO_MATCH && side->left != TG_UNSEEN) {
            TG_APPEND(ledger->completions, (struct completion){side->left, side});
            ledger->first_completion[side->rank + 1]++;
        }
    }
    TG_SORT(ledger->completions, by_rank_and_time);
    for (int rank = 0; rank < ledger->trace->world_size; rank++)
        ledger->first_completion[rank + 1] += ledger->first_completion[rank];
}

/* The last instant before this wait at which one of the two ranks released the other, or TG_UNSEEN. */
static int64_t last_in_step(const struct ledger *ledger, const struct tg_wait *wait)
{
    const size_t *bounds = &ledger->first_completion[wait->waiter->rank];
    const struct completion *first = ledger->completions.items + bounds[0];
    size_t count = TG_COUNT_UP_TO(first, bounds[1] - bounds[0], left, wait->begin);
    for (size_t back = 1; back <= count; back++) {
        const struct tg_side *side = first[count - back].side;
        const struct tg_match *match = &ledger->matching->matches.items[side->match];
        bool synchronises =
            ledger->had_wait[side->match] || tg_operation_pattern(side->kind) == TG_PATTERN_ALL;
        const struct tg_side *other =
            synchronises ? tg_match_side_of(ledger->matching, match, wait->late->rank) : NULL;
        int64_t release = TG_MIN(match->last_post, side->left);
        if (other && other->posted <= release)
            return release;
        if (back == LONGEST_LOOK_BACK)
            return side->left;
    }
    return TG_UNSEEN;
}

/* Adds the thread's time in each activity up to `end`, and returns where that began. */
static int64_t add_profile(struct ledger *ledger, uint32_t thread, int64_t begin, int64_t end, int sign)
{
    const struct tg_timeline *timeline = &ledger->timelines->threads[thread];
    int64_t recording_start = tg_recording_start(timeline, end);
    begin = TG_MAX(begin, recording_start);
    for (size_t i = tg_first_piece_after(timeline, begin); begin < end && i < timeline->pieces.count; i++) {
        const struct tg_piece *piece = &timeline->pieces.items[i];
        if (piece->begin >= end)
            break;
        if (piece->activity == TG_WAITING && sign < 0)
            continue;
        if (ledger->excess[piece->activity] == 0 && sign > 0)
            TG_APPEND(ledger->touched, piece->activity);
        int64_t *excess = &ledger->excess[piece->activity];
        *excess = TG_MAX(*excess + sign * (TG_MIN(piece->end, end) - TG_MAX(piece->begin, begin)), 0);
    }
    return begin;
}

static void charge(struct ledger *ledger, const struct tg_side *late, uint32_t activity, double cost,
                   bool main_cause)
{
    uint64_t *entry = tg_map_add(&ledger->charge_index, (uint64_t)late->rank << 32 | activity);
    if (*entry == 0)
        *entry = TG_APPEND(*ledger->charges, (struct tg_charge){late->rank, activity, 0, 0, TG_UNSEEN}) + 1;
    struct tg_charge *account = &ledger->charges->items[*entry - 1];
    account->cost += cost;
    if (main_cause && account->last_arrival != late->posted) {
        account->last_arrival = late->posted;
        account->occasions++;
    }
}

static void pass_on(struct ledger *ledger, uint32_t thread, int64_t begin, int64_t end, double rate)
{
    const struct tg_waits *waits = ledger->waits;
    for (size_t i = tg_first_wait_after(waits, thread, begin); i < waits->count; i++) {
        const struct tg_wait *earlier = &waits->items[i];
        if (earlier->thread != thread || earlier->begin >= end)
            break;
        ledger->inherited[i] += rate * (double)(TG_MIN(earlier->end, end) - TG_MAX(earlier->begin, begin));
    }
}

static void charge_wait(struct ledger *ledger, const struct tg_wait *wait)
{
    const struct tg_side *late = wait->late;
    int64_t length = wait->end - wait->begin;
    const struct tg_trace_rank *ranks = ledger->trace->ranks;
    if (length <= TG_MAX(ranks[wait->waiter->rank].clock_error, 0) + TG_MAX(ranks[late->rank].clock_error, 0))
        return;

    int64_t in_step = last_in_step(ledger, wait);
    int64_t late_begin = add_profile(ledger, late->posting_thread, in_step, late->posted, 1);
    int64_t waiter_begin = add_profile(ledger, wait->thread, in_step, wait->begin, -1);
    if (late_begin > waiter_begin && !ledger->trace->header.continuous) {
        TG_APPEND(ledger->touched, TG_BEFORE_WINDOW);
        ledger->excess[TG_BEFORE_WINDOW] = late_begin - waiter_begin;
    }
    int64_t explained = 0;
    for (size_t i = 0; i < ledger->touched.count; i++)
        explained += ledger->excess[ledger->touched.items[i]];

    /* What the recording does not explain is charged to nobody. */
    double rate =
        ((double)length + ledger->inherited[wait - ledger->waits->items]) / (double)TG_MAX(explained, length);
    for (size_t i = 0; i < ledger->touched.count; i++) {
        uint32_t activity = ledger->touched.items[i];
        int64_t excess = ledger->excess[activity];
        if (activity == TG_WAITING)
            pass_on(ledger, late->posting_thread, late_begin, late->posted, rate);
        else if (activity != TG_BLAMELESS && excess > 0)
            charge(ledger, late, activity, rate * (double)excess, 4 * excess >= TG_MAX(explained, length));
        ledger->excess[activity] = 0;
    }
    ledger->touched.count = 0;
}

static int latest_first(const void *left, const void *right)
{
    const struct tg_wait *a = *(const struct tg_wait *const *)left,
                         *b = *(const struct tg_wait *const *)right;
    return TG_ORDER(b->late->posted, a->late->posted);
}

void tg_charge_waits(const struct tg_trace *trace, const struct tg_matching *matching,
                     const struct tg_waits *waits, const struct tg_timelines *timelines,
                     struct tg_charges *charges)
{
    struct ledger ledger = {
        .trace = trace, .matching = matching, .waits = waits, .timelines = timelines, .charges = charges};
    ledger.had_wait = tg_allocate(matching->matches.count, sizeof *ledger.had_wait);
    ledger.inherited = tg_allocate(waits->count, sizeof *ledger.inherited);
    ledger.excess =
        tg_allocate(timelines->names.offsets.count + TG_FIRST_NAMED_ACTIVITY, sizeof *ledger.excess);
    index_completions(&ledger);

    /* Backwards, so that a wait has inherited from all that it delayed before it is charged. */
    const struct tg_wait **order = tg_allocate(waits->count, sizeof(struct tg_wait *));
    for (size_t i = 0; i < waits->count; i++) {
        order[i] = &waits->items[i];
        ledger.had_wait[order[i]->waiter->match] = true;
    }
    tg_sort(order, waits->count, sizeof(struct tg_wait *), latest_first);
    for (size_t i = 0; i < waits->count; i++)
        charge_wait(&ledger, order[i]);

    free(order);
    free(ledger.completions.items);
    free(ledger.first_completion);
    free(ledger.had_wait);
    free(ledger.inherited);
    free(ledger.excess);
    free(ledger.touched.items);
    tg_map_free(&ledger.charge_index);
}
