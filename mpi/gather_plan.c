#include "gather_plan.h"

#include "core/array.h"
#include "core/clock.h"

/* Rank 0's inbox holds at most this much that is not committed. That is more than any packet. */
#define LARGEST_BACKLOG (UINT64_C(128) << 20)
/* While the program works, a round may carry one byte for each such time since the last round, up to a
 * cap. */
#define NANOSECONDS_A_BYTE 16
#define LARGEST_BACKGROUND_ROUND (INT64_C(1) << 20)

#define MAX_UNGROUPED_RANKS 16

struct all_reports {
    bool pending, any_recording;
    bool all_idle, all_may_block, all_ending, all_sealed;
    int64_t flushed;
};

static struct all_reports combine(const struct tg_report *reports, int size)
{
    struct all_reports all = {.all_idle = true,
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

int tg_gather_group_size(int ranks)
{
    int size = 1;
    while (size * size < ranks)
        size *= 2;
    return ranks <= MAX_UNGROUPED_RANKS ? ranks : size;
}

static uint64_t grant(struct tg_gather_plan *plan, const struct tg_report *reports, uint64_t budget,
                      struct tg_decision *decision)
{
    for (int tried = 0; tried < plan->size && reports[plan->next_sender].pending == 0; tried++)
        plan->next_sender = (plan->next_sender + 1) % plan->size;
    uint64_t total = 0;
    decision->first = plan->next_sender;
    for (int rank = decision->first; rank < plan->size && total < budget; rank++) {
        if (reports[rank].pending == 0)
            continue;
        decision->senders = rank - decision->first + 1;
        decision->last_bytes = TG_MIN(reports[rank].pending, budget - total);
        total += decision->last_bytes;
        plan->next_sender = decision->last_bytes < reports[rank].pending ? rank : (rank + 1) % plan->size;
    }
    return total;
}

static void move_watermark(struct tg_gather_plan *plan, uint64_t committed, uint64_t received,
                           struct tg_decision *decision)
{
    if (plan->watermark_open && committed >= plan->watermark) {
        decision->watermark_committed = true;
        plan->watermark_open = false;
    }
    if (!plan->watermark_open && received > plan->watermark) {
        decision->watermark = plan->watermark_open = true;
        plan->watermark = received;
    }
}

struct tg_decision tg_gather_decide(struct tg_gather_plan *plan, const struct tg_report *reports,
                                    struct tg_writer_view writer, int64_t now)
{
    struct tg_decision decision = {.failure = writer.failure, .done = writer.closed};
    if (decision.failure || decision.done)
        return decision;
    struct all_reports all = combine(reports, plan->size);

    int64_t earned = (now - plan->last_round_at) / NANOSECONDS_A_BYTE;
    uint64_t budget = all.all_idle ? TG_LARGEST_ROUND
                                   : (uint64_t)TG_MIN(TG_MAX(earned, TG_MIN_ROUND), LARGEST_BACKGROUND_ROUND);
    bool has_room = writer.received - writer.committed < LARGEST_BACKLOG;
    uint64_t granted = grant(plan, reports, has_room ? budget : 0, &decision);
    plan->last_round_at = now;
    move_watermark(plan, writer.committed, writer.received + granted, &decision);

    if (!all.pending && writer.committed == writer.received)
        decision.flush_committed = all.flushed;
    decision.busy = granted > 0 || all.all_idle;

    plan->recorded_since_measured |= all.any_recording || all.pending;
    bool clocks_are_due = plan->recorded_since_measured && now - plan->last_measured_at >= TG_SECOND;
    if (clocks_are_due && all.all_may_block && !all.all_ending) {
        decision.measure_clocks = true;
        plan->recorded_since_measured = all.any_recording;
        plan->last_measured_at = now;
    }
    decision.seal = all.all_ending && !plan->sealing;
    plan->wants_close = plan->sealing && all.all_sealed && !all.pending;
    plan->sealing |= decision.seal;
    return decision;
}

uint64_t tg_decision_bytes(const struct tg_decision *decision, int rank, uint64_t pending)
{
    int last = decision->first + decision->senders - 1;
    if (rank < decision->first || rank > last)
        return 0;
    return rank == last ? decision->last_bytes : pending;
}
