#include "analysis/summary/tally.h"

uint32_t tg_tally_name(struct tg_tally *tally, const char *name)
{
    uint32_t id = tg_names_add(&tally->names, name);
    if (id == tally->rank.count) {
        TG_APPEND(tally->rank, (struct tg_tally_row){.name_id = id});
        TG_APPEND(tally->job, (struct tg_tally_row){.name_id = id, .busiest_total = -1});
    }
    return id;
}

void tg_tally_add(struct tg_tally *tally, uint32_t id, int64_t count, int64_t total)
{
    struct tg_durations *durations = &tally->rank.items[id].durations;
    if (durations->count == 0)
        TG_APPEND(tally->seen, id);
    /* A division costs as much as all the rest. */
    int64_t each = count > 1 ? total / count : total;
    tg_durations_merge(durations, &(struct tg_durations){count, total, each, each});
}

/* Inserts the row if its total is among the largest. Of two equal totals, the earlier row stays ahead. */
static void keep_if_top(struct tg_tally_rows *top, const struct tg_tally_row *row)
{
    if (top->count == TG_TOP_ROWS && TG_LAST(*top).durations.total >= row->durations.total)
        return;
    size_t index = top->count < TG_TOP_ROWS ? TG_APPEND(*top, *row) : top->count - 1;
    for (; index > 0 && top->items[index - 1].durations.total < row->durations.total; index--)
        top->items[index] = top->items[index - 1];
    top->items[index] = *row;
}

struct tg_tally_rows tg_tally_end_rank(struct tg_tally *tally, int rank)
{
    struct tg_tally_rows top = {0};
    for (size_t i = 0; i < tally->seen.count; i++) {
        struct tg_tally_row *own = &tally->rank.items[tally->seen.items[i]],
                            *all = &tally->job.items[tally->seen.items[i]];
        keep_if_top(&top, own);
        tg_durations_merge(&all->durations, &own->durations);
        if (own->durations.total > all->busiest_total) {
            all->busiest_total = own->durations.total;
            all->busiest_rank = rank;
        }
        own->durations = (struct tg_durations){0};
    }
    tally->seen.count = 0;
    return top;
}

struct tg_tally_rows tg_tally_end_job(struct tg_tally *tally)
{
    struct tg_tally_rows top = {0};
    for (size_t i = 0; i < tally->job.count; i++)
        keep_if_top(&top, &tally->job.items[i]);
    return top;
}

void tg_tally_name_rows(const struct tg_tally *tally, struct tg_tally_rows *rows)
{
    for (size_t i = 0; i < rows->count; i++)
        rows->items[i].name = tg_names_get(&tally->names, rows->items[i].name_id);
}

void tg_tally_free(struct tg_tally *tally)
{
    tg_names_free(&tally->names);
    free(tally->job.items);
    free(tally->rank.items);
    free(tally->seen.items);
}
