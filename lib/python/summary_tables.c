#include "python/summary_tables.h"

#include <stdio.h>

#include "store/summaries.h"

struct step_row {
    int64_t step, start, duration, work, communication, tracer, running, runnable, blocked, gc;
    int64_t operations, gpu_operations;
    int32_t rank;
    uint32_t padding;
};

struct part_row {
    int64_t step, start, duration;
    int32_t rank;
    uint32_t name, communicator, members;
};

struct table {
    struct tg_columns *columns;
    enum tg_summary_kind kind;
    bool written;
};

/* A timed summary has a number too, but its length's row has no step. */
static int64_t step_of(const struct tg_step_summary *summary)
{
    return summary->rows[-1].step;
}

static bool write_step(struct tg_columns *columns, const struct tg_step_summary *summary)
{
    /* The sums are unsigned, since a damaged trace could make them overflow. */
    uint64_t sums[TG_SUMMARY_KIND_COUNT] = {0};
    for (const struct tg_summary_row *row = summary->rows; row < summary->end; row++)
        if (row->kind < TG_SUMMARY_KIND_COUNT)
            sums[row->kind] += (uint64_t)row->value;
    struct step_row row = {
        .step = step_of(summary),
        .start = summary->start,
        .duration = summary->length,
        .work = (int64_t)sums[TG_SUMMARY_WORK],
        .communication = (int64_t)sums[TG_SUMMARY_COMMUNICATION],
        .tracer = (int64_t)sums[TG_SUMMARY_TRACER],
        .running = (int64_t)sums[TG_SUMMARY_RUNNING],
        .runnable = (int64_t)sums[TG_SUMMARY_RUNNABLE],
        .blocked = (int64_t)sums[TG_SUMMARY_BLOCKED],
        .gc = (int64_t)sums[TG_SUMMARY_COLLECTING],
        .operations = (int64_t)sums[TG_SUMMARY_OPERATIONS],
        .gpu_operations = (int64_t)sums[TG_SUMMARY_GPU_OPERATIONS],
        .rank = columns->rank,
    };
    return tg_columns_write_row(columns, &row, sizeof row);
}

/* Returns the string that lists the members, which is empty if the rank does not know them. */
static uint32_t members_of(struct tg_columns *columns, const struct tg_batch *batch,
                           const struct tg_communicator *communicator)
{
    if (communicator->library != TG_LIBRARY_MPI && communicator->library != TG_LIBRARY_PROCESS_GROUP)
        return 0;
    uint64_t *string = tg_map_add(&columns->members_of_id, communicator->id);
    if (*string == 0) {
        TG_ARRAY(int) ranks = {0};
        for (uint32_t i = 0; i < communicator->rank_range_count; i++) {
            struct tg_rank_range range = batch->members.items[communicator->first_rank_range + i];
            for (int32_t member = 0; member < range.count; member++)
                TG_APPEND(ranks, range.first + member * range.stride);
        }
        /* A member takes at most ten digits and a comma, so the list is never shortened. */
        size_t size = 11 * ranks.count + 64;
        char *list = tg_allocate(size, 1);
        *string = tg_names_add(&columns->strings, tg_list_format(list, size, ranks.items, ranks.count));
        free(list);
        free(ranks.items);
    }
    return (uint32_t)*string;
}

static bool write_part(struct tg_columns *columns, const struct tg_step_summary *summary,
                       const struct tg_summary_row *part)
{
    const struct tg_batch *batch = summary->batch;
    struct part_row row = {step_of(summary), summary->start, part->value, columns->rank,
                           tg_columns_string(columns, batch, part->name)};
    if (part->kind == TG_SUMMARY_COMMUNICATION && part->subject != TG_NONE) {
        const struct tg_communicator *communicator = &batch->communicators.items[part->subject];
        char id[17];
        snprintf(id, sizeof id, "%016" PRIx64, communicator->id);
        row.communicator = tg_names_add(&columns->strings, id);
        row.members = members_of(columns, batch, communicator);
    }
    return tg_columns_write_row(columns, &row, sizeof row);
}

static bool write_summary(void *context, const struct tg_step_summary *summary)
{
    struct table *table = context;
    if (table->kind == TG_SUMMARY_LENGTH)
        table->written = write_step(table->columns, summary);
    for (const struct tg_summary_row *row = summary->rows; table->written && row < summary->end; row++)
        if (row->kind == table->kind)
            table->written = write_part(table->columns, summary, row);
    return table->written;
}

bool tg_write_summary_table(struct tg_columns *columns, const struct tg_selection *selection,
                            enum tg_summary_kind kind)
{
    struct table table = {columns, kind, true};
    struct tg_summary_series series;
    bool read = tg_open_summaries(&series, columns->trace, selection);
    for (int rank = 0; read && table.written && rank < columns->trace->world_size; rank++)
        read = tg_columns_begin_rank(columns, rank) &&
               tg_read_summaries(&series, rank, &(struct tg_summary_place){0}, write_summary, &table);
    tg_summary_series_free(&series);
    return read && table.written;
}
