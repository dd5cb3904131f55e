#include "gather_plan.h"

#include "core/array.h"
#include "core/clock.h"

/* Received but not committed, at most: it lies in the spool folder. Larger than any packet. */
#define LARGEST_BACKLOG (UINT64_C(128) << 20)
/* While the job works, a round carries a byte for each such time since the last, up to a cap. */
#define NANOSECONDS_A_BYTE 16
#define LARGEST_BACKGROUND_ROUND (INT64_C(1) << 20)

#define MAX_UNGROUPED_RANKS 16

struct survey {
    bool pending, any_recording;
    bool all_idle, all_may_block, all_ending, all_sealed;
    int64_t flushed;
};

static struct survey survey_of(const struct tg_report *reports, int size)
{
    struct survey all = {.all_idle = true,
                         .all_may_block = true,
                         .all_ending = true,
                         .all_sealed = true,
                         .flushed = INT64_MAX};
    for (const struct tg_report *report = reports; report < reports + size; report++) {
        all.pending |= report->pending > 0;
        all.any_recording |= report->recording;
        all.all_idle &= report->flushing || report->ending;
        all.all_may_block &= report->may_block;
        all.all_ending &= report->ending;
        all.all_sealed &= report->sealed;
        /* A rank that has ended will never flush, and must not hold up those that do. */
        if (!report->ending)
            all.flushed = TG_MIN(all.flushed, report->flushed);
    }
    return all;
}

int tg_group_size(int ranks)
{
    int size = 1;
    while (size * size < ranks)
        size *= 2;
    return ranks <= MAX_UNGROUPED_RANKS ? ranks : size;
}

static uint64_t grant(struct tg_gather_plan *plan, const struct tg_report *reports, uint64_t budget,
                      struct tg_order *order)
{
    for (int turn = 0; turn < plan->size && reports[plan->next_sender].pending == 0; turn++)
        plan->next_sender = (plan->next_sender + 1) % plan->size;
    uint64_t total = 0;
    order->first = plan->next_sender;
    for (int rank = order->first; rank < plan->size && total < budget; rank++) {
        if (reports[rank].pending == 0)
            continue;
        order->senders = rank - order->first + 1;
        order->last_bytes = TG_MIN(reports[rank].pending, budget - total);
        total += order->last_bytes;
        plan->next_sender = order->last_bytes < reports[rank].pending ? rank : (rank + 1) % plan->size;
    }
    return total;
}

static void place_checkpoint(struct tg_gather_plan *plan, uint64_t committed, uint64_t received,
                             struct tg_order *order)
{
    if (plan->checkpoint_open && committed >= plan->checkpoint) {
        order->checkpoint_committed = true;
        plan->checkpoint_open = false;
    }
    if (!plan->checkpoint_open && received > plan->checkpoint) {
        order->checkpoint = plan->checkpoint_open = true;
        plan->checkpoint = received;
    }
}

struct tg_order tg_gather_decide(struct tg_gather_plan *plan, const struct tg_report *reports,
                                 struct tg_writer_view writer, int64_t now)
{
    struct tg_order order = {.failure = writer.failure, .done = writer.closed};
    if (order.failure || order.done)
        return order;
    struct survey all = survey_of(reports, plan->size);

    int64_t earned = (now - plan->last_round_at) / NANOSECONDS_A_BYTE;
    uint64_t budget = all.all_idle ? TG_LARGEST_ROUND
                                   : (uint64_t)TG_MIN(TG_MAX(earned, TG_MIN_ROUND), LARGEST_BACKGROUND_ROUND);
    bool has_room = writer.received - writer.committed < LARGEST_BACKLOG;
    uint64_t granted = grant(plan, reports, has_room ? budget : 0, &order);
    plan->last_round_at = now;
    place_checkpoint(plan, writer.committed, writer.received + granted, &order);

    if (!all.pending && writer.committed == writer.received)
        order.flush_committed = all.flushed;
    order.busy = granted > 0 || all.all_idle;

    plan->recorded_since_measured |= all.any_recording || all.pending;
    if (all.all_may_block && plan->recorded_since_measured && !all.all_ending &&
        now - plan->last_measured_at >= TG_SECOND) {
        order.measure_clocks = true;
        plan->recorded_since_measured = all.any_recording;
        plan->last_measured_at = now;
    }
    order.seal = all.all_ending && !plan->sealing;
    plan->wants_close = plan->sealing && all.all_sealed && !all.pending;
    plan->sealing |= order.seal;
    return order;
}

uint64_t tg_order_bytes(const struct tg_order *order, int rank, uint64_t pending)
{
    int turn = rank - order->first;
    return turn < 0 || turn >= order->senders ? 0 : turn == order->senders - 1 ? order->last_bytes : pending;
}
