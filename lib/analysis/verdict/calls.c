#include "analysis/verdict/calls.h"

enum {
    MAX_CALLS = 1 << 22
};

/* A loop that opens a file or splits a communicator has a new id in each iteration, but the same members. */
static uint64_t hash_of_members(const struct tg_batch *batch, const struct tg_operation *operation)
{
    const struct tg_communicator *communicator = &batch->communicators.items[operation->communicator];
    if (communicator->rank_range_count == 0)
        return 0;
    const struct tg_rank_range *range = &batch->members.items[communicator->first_rank_range];
    return (uint64_t)range->first << 42 ^ (uint64_t)range->stride << 21 ^ (uint64_t)range->count;
}

void tg_calls_add(struct tg_calls *calls, const struct tg_item *item)
{
    const struct tg_event *event = item->event;
    if (event->flags & TG_EVENT_EMPTY_POLL)
        calls->polled += event->duration;
    if (event->kind != TG_MPI_CALL || event->operation_count == 0)
        return;
    const struct tg_operation *operation = &item->batch->operations.items[event->first_operation];
    calls->are_too_many |= calls->each.count == MAX_CALLS;
    if (!(operation->phase & TG_COMPLETES) || calls->are_too_many)
        return;
    if (calls->each.count == 0)
        calls->first_start = event->start;
    int64_t last_end = calls->each.count > 0 ? TG_LAST(calls->each).end : event->start;
    uint64_t shape = tg_hash_mix(hash_of_members(item->batch, operation),
                                 (uint64_t)(uint32_t)operation->peer << 32 | event->operation_count << 8 |
                                     operation->kind);
    bool is_collective = tg_operation_class(operation->kind) == TG_CLASS_COLLECTIVE;
    uint64_t detail = tg_hash_mix(shape, (uint64_t)(is_collective ? operation->bytes : operation->tag));
    /* The calls of several threads may overlap, and the ends must stay in order. */
    TG_APPEND(calls->each,
              (struct tg_call){TG_MAX(tg_event_end(event), last_end),
                               (float)TG_MAX(event->start - last_end - calls->polled, 0), (uint32_t)shape,
                               (uint32_t)detail, (uint32_t)tg_hash_mix(shape, (uint64_t)operation->bytes)});
    calls->polled = 0;
}

void tg_calls_clear(struct tg_calls *calls)
{
    *calls = (struct tg_calls){{calls->each.items, 0, calls->each.capacity}};
}
