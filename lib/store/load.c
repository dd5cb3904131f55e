#include "store/load.h"

#include <stddef.h>

#include "core/log.h"
#include "store/column.h"
#include "store/named_operations.h"
#include "store/unknown_kinds.h"

bool tg_trace_load_table(const struct tg_trace *trace, const struct tg_batch_row *row,
                         enum tg_batch_table table, struct tg_batch *batch)
{
    return tg_read_columns(trace->file, row, table, TG_ALL_COLUMNS, batch);
}

static bool report_damage(const struct tg_trace *trace, const struct tg_batch_row *row)
{
    return tg_fail("%s is damaged in window %d of rank %d: %s", trace->path, row->window, row->rank,
                   tg_hdf5_cause());
}

bool tg_trace_load_communicators(const struct tg_trace *trace, const struct tg_batch_row *row,
                                 struct tg_batch *batch)
{
    if (!tg_trace_load_table(trace, row, TG_COMMUNICATORS, batch) ||
        !tg_trace_load_table(trace, row, TG_MEMBERS, batch))
        return report_damage(trace, row);
    tg_replace_unknown_libraries(batch);
    return tg_batch_link_communicators(batch, trace->world_size) || report_damage(trace, row);
}

/* A batch that cannot be read may communicate too, so that loading it reports the damage. */
bool tg_trace_may_communicate(const struct tg_trace *trace, const struct tg_batch_row *row,
                              struct tg_batch *scratch)
{
    static const struct tg_column_choice columns = {
        3,
        {offsetof(struct tg_event, flags), offsetof(struct tg_event, kind), offsetof(struct tg_event, name)}};
    if (row->count[TG_OPERATIONS] > 0 || !tg_read_columns(trace->file, row, TG_EVENTS, columns, scratch))
        return true;
    bool may_name_operation = false;
    for (size_t i = 0; i < scratch->events.count; i++) {
        if (scratch->events.items[i].flags & TG_EVENT_EMPTY_POLL)
            return true;
        if (tg_may_name_operation(scratch->events.items[i].kind))
            may_name_operation = true;
    }
    if (!may_name_operation)
        return false;
    if (!tg_trace_load_table(trace, row, TG_STRINGS, scratch))
        return true;
    tg_names_index(&scratch->strings);
    return tg_has_named_operation(scratch, trace->comm_kernels);
}

static bool has_one_offset(const struct tg_trace *trace, int rank)
{
    for (; trace->ranks[rank].clock.count > 0; rank = trace->ranks[rank].clock.samples->reference) {
        const struct tg_clock_model *clock = &trace->ranks[rank].clock;
        if (clock->count > 2 || clock->samples[0].offset != clock->samples[clock->count - 1].offset)
            return false;
    }
    return true;
}

static void align_events(const struct tg_trace *trace, const struct tg_batch_row *row, struct tg_batch *batch)
{
    struct tg_event *events = batch->events.items;
    if (has_one_offset(trace, row->rank)) {
        int64_t shift = tg_trace_align(trace, row->rank, row->shift);
        for (size_t i = 0; shift != 0 && i < batch->events.count; i++)
            events[i].start += shift;
        return;
    }
    for (size_t i = 0; i < batch->events.count; i++) {
        int64_t end = tg_trace_align(trace, row->rank, tg_event_end(&events[i]) + row->shift);
        events[i].start = tg_trace_align(trace, row->rank, events[i].start + row->shift);
        events[i].duration = TG_MAX(end - events[i].start, 0);
    }
}

static void align_samples(const struct tg_trace *trace, const struct tg_batch_row *row,
                          struct tg_batch *batch)
{
    for (size_t i = 0; i < batch->samples.count; i++)
        batch->samples.items[i].time =
            tg_trace_align(trace, row->rank, batch->samples.items[i].time + row->shift);
    for (size_t i = 0; i < batch->thread_times.count; i++)
        batch->thread_times.items[i].start =
            tg_trace_align(trace, row->rank, batch->thread_times.items[i].start + row->shift);
    for (size_t i = 0; i < batch->readings.count; i++)
        batch->readings.items[i].start =
            tg_trace_align(trace, row->rank, batch->readings.items[i].start + row->shift);
    for (size_t i = 0; i < batch->summaries.count; i++)
        batch->summaries.items[i].start =
            tg_trace_align(trace, row->rank, batch->summaries.items[i].start + row->shift);
}

bool tg_trace_load_readings(const struct tg_trace *trace, const struct tg_batch_row *row,
                            struct tg_batch *batch)
{
    if (!tg_trace_load_table(trace, row, TG_READINGS, batch) ||
        !tg_trace_load_table(trace, row, TG_STRINGS, batch) || !tg_batch_link(batch, trace->world_size))
        return report_damage(trace, row);
    align_samples(trace, row, batch);
    return true;
}

/* The batch's events must be loaded already. */
static bool holds_wanted_args(const struct tg_trace *trace, const struct tg_batch_row *row,
                              struct tg_wanted_args wanted, struct tg_batch *batch)
{
    static const struct tg_column_choice type_column = {1, {offsetof(struct tg_arg, type)}};
    for (size_t i = 0; wanted.of_kinds && i < batch->events.count; i++) {
        const struct tg_event *event = &batch->events.items[i];
        if (event->arg_count > 0 && event->kind < TG_EVENT_KIND_COUNT && (wanted.of_kinds >> event->kind & 1))
            return true;
    }
    if (wanted.flows && !tg_read_columns(trace->file, row, TG_ARGS, type_column, batch))
        return true;
    for (size_t i = 0; wanted.flows && i < batch->args.count; i++)
        if (batch->args.items[i].type == TG_ARG_FLOW_OUT || batch->args.items[i].type == TG_ARG_FLOW_IN)
            return true;
    return false;
}

static void drop_args(struct tg_batch *batch)
{
    batch->args.count = 0;
    for (size_t i = 0; i < batch->events.count; i++)
        batch->events.items[i].arg_count = 0;
}

/* Almost every batch links at once, so unknown kinds are looked for only when one does not. */
static bool link_batch(const struct tg_trace *trace, const struct tg_batch_row *row, struct tg_batch *batch)
{
    if (tg_batch_link(batch, trace->world_size))
        return true;
    uint32_t skipped = tg_skip_unknown_kinds(batch);
    if (!tg_batch_link(batch, trace->world_size))
        return false;
    /* A batch is loaded many times, with or without its arguments, and its rows must count once. */
    _Atomic uint32_t *noted = &trace->skipped[row - (const struct tg_batch_row *)trace->tables[TG_BATCHES]];
    if (skipped > *noted)
        *noted = skipped;
    return true;
}

bool tg_trace_load(const struct tg_trace *trace, const struct tg_batch_row *row,
                   const struct tg_wanted_args *wanted, struct tg_batch *batch)
{
    bool loaded = true;
    for (int table = 0; loaded && table < TG_BATCH_TABLE_COUNT; table++) {
        if (table == TG_ARGS && wanted && !holds_wanted_args(trace, row, *wanted, batch))
            drop_args(batch);
        else
            loaded = tg_trace_load_table(trace, row, table, batch);
    }
    if (!loaded || !link_batch(trace, row, batch))
        return report_damage(trace, row);
    tg_add_named_operations(batch, trace->comm_kernels);
    align_events(trace, row, batch);
    align_samples(trace, row, batch);
    return true;
}
