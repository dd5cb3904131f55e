#include "store/unknown_kinds.h"

void tg_replace_unknown_libraries(struct tg_batch *batch)
{
    for (size_t i = 0; i < batch->communicators.count; i++)
        if (batch->communicators.items[i].library >= TG_LIBRARY_COUNT)
            batch->communicators.items[i].library = TG_LIBRARY_UNKNOWN;
}

static bool events_own_all_rows(const struct tg_batch *batch)
{
    uint64_t args = 0, operations = 0;
    for (size_t i = 0; i < batch->events.count; i++) {
        args += batch->events.items[i].arg_count;
        operations += batch->events.items[i].operation_count;
    }
    return args == batch->args.count && operations == batch->operations.count;
}

/* An impossible communicator is damage, which is left for linking to find. */
static bool is_known_operation(const struct tg_batch *batch, const struct tg_operation *operation)
{
    if (operation->communicator < batch->communicators.count &&
        batch->communicators.items[operation->communicator].library >= TG_LIBRARY_COUNT)
        return false;
    return operation->kind < TG_OPERATION_KIND_COUNT;
}

/* These two put an event's known rows back at the end of their table, and return how many there were. */

static uint32_t keep_args(struct tg_batch *batch, size_t first, uint32_t count)
{
    size_t before = batch->args.count;
    for (size_t i = first; i < first + count; i++)
        if (batch->args.items[i].type < TG_ARG_TYPE_COUNT)
            batch->args.items[batch->args.count++] = batch->args.items[i];
    return (uint32_t)(batch->args.count - before);
}

static uint32_t keep_operations(struct tg_batch *batch, size_t first, uint32_t count)
{
    size_t before = batch->operations.count;
    for (size_t i = first; i < first + count; i++)
        if (is_known_operation(batch, &batch->operations.items[i]))
            batch->operations.items[batch->operations.count++] = batch->operations.items[i];
    return (uint32_t)(batch->operations.count - before);
}

uint32_t tg_skip_unknown_kinds(struct tg_batch *batch)
{
    if (!events_own_all_rows(batch))
        return 0;
    uint32_t skipped = 0;
    size_t event_count = batch->events.count, next_arg = 0, next_operation = 0;
    batch->events.count = batch->args.count = batch->operations.count = 0;
    for (size_t i = 0; i < event_count; i++) {
        struct tg_event stored = batch->events.items[i], kept = stored;
        if (stored.kind < TG_EVENT_KIND_COUNT) {
            kept.arg_count = keep_args(batch, next_arg, stored.arg_count);
            kept.operation_count = keep_operations(batch, next_operation, stored.operation_count);
            batch->events.items[batch->events.count++] = kept;
            skipped += stored.arg_count - kept.arg_count + stored.operation_count - kept.operation_count;
        } else {
            skipped++;
        }
        next_arg += stored.arg_count;
        next_operation += stored.operation_count;
    }
    tg_replace_unknown_libraries(batch);
    return skipped;
}
