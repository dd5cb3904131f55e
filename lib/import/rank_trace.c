#include "import/rank_trace.h"

const char *tg_loss_reason(enum tg_loss loss)
{
    static const char *const reasons[] = {
        [TG_LOSS_NO_TIME] = "the time was zero, missing or impossible",
        [TG_LOSS_BACKWARDS] = "the duration was negative",
        [TG_LOSS_NO_BEGIN] = "an end had no begin",
        [TG_LOSS_PHASE] = "the phase is not one that is imported",
    };
    return reasons[loss];
}

struct tg_file_operation tg_blocking_operation(enum tg_operation_kind kind, uint32_t group,
                                               const struct tg_event *event, int64_t event_number)
{
    return (struct tg_file_operation){.posted = event->start,
                                      .entered = event->start,
                                      .left = tg_event_end(event),
                                      .step = event->step,
                                      .number = TG_NONE,
                                      .sequence = TG_NONE,
                                      .posting_event = event_number,
                                      .completing_event = event_number,
                                      .group = group,
                                      .peer = TG_NONE,
                                      .tag = TG_NONE,
                                      .comm_rank_in_title = TG_NONE,
                                      .kind = (uint8_t)kind,
                                      .on_host = !tg_is_on_gpu(event->kind)};
}

static int compare_operations(const void *left, const void *right)
{
    const struct tg_file_operation *a = left, *b = right;
    return a->posted != b->posted ? TG_COMPARE(a->posted, b->posted) : TG_COMPARE(a->sequence, b->sequence);
}

void tg_sort_operations(struct tg_rank_trace *rank_trace)
{
    /* Until the alignment sets it, the sequence number serves to keep the sort stable. */
    for (size_t i = 0; i < rank_trace->operations.count; i++)
        rank_trace->operations.items[i].sequence = (int64_t)i;
    TG_SORT(rank_trace->operations, compare_operations);
}

void tg_rank_traces_free(struct tg_rank_trace_list *rank_traces)
{
    for (size_t i = 0; i < rank_traces->count; i++) {
        struct tg_rank_trace *rank_trace = &rank_traces->items[i];
        for (size_t k = 0; k < rank_trace->groups.count; k++)
            free(rank_trace->groups.items[k].rank_ranges.items);
        free(rank_trace->groups.items);
        free(rank_trace->devices.items);
        free(rank_trace->packets.items);
        free(rank_trace->held.items);
        free(rank_trace->operations.items);
        free(rank_trace->clock.items);
    }
    free(rank_traces->items);
}
