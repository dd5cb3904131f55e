#include "analysis/summary/functions.h"

#include "analysis/summary/tally.h"

static int most_time_first(const void *left, const void *right)
{
    const struct tg_function *a = &((const struct tg_function_row *)left)->function,
                             *b = &((const struct tg_function_row *)right)->function;
    int64_t first = tg_outside_mpi(&a->time), second = tg_outside_mpi(&b->time);
    if (first != second)
        return TG_COMPARE(second, first);
    if (a->time.mpi != b->time.mpi)
        return TG_COMPARE(b->time.mpi, a->time.mpi);
    return a->name != b->name ? TG_COMPARE(a->name, b->name) : TG_COMPARE(a->file, b->file);
}

static struct tg_top_functions keep_top(struct tg_top_functions all)
{
    TG_SORT(all.rows, most_time_first);
    all.rows.count = TG_MIN(all.rows.count, TG_TOP_ROWS);
    TG_TRIM(all.rows);
    return all;
}

static void add_to_job(struct tg_function_tally *tally, const struct tg_function_row *own)
{
    uint64_t *entry =
        tg_map_add(&tally->row_of_name, (uint64_t)own->function.name << 32 | own->function.file);
    if (*entry == 0) {
        *entry = TG_APPEND(tally->job.rows, *own) + 1;
        return;
    }
    struct tg_function_row *all = &tally->job.rows.items[*entry - 1];
    tg_function_time_add(&all->function.time, &own->function.time);
    if (own->busiest_total > all->busiest_total) {
        all->busiest_total = own->busiest_total;
        all->busiest_rank = own->busiest_rank;
    }
}

struct tg_top_functions tg_function_tally_add_rank(struct tg_function_tally *tally, int rank,
                                                   const struct tg_function_times *times)
{
    struct tg_top_functions own = {.in_libraries = times->in_libraries, .unknown = times->unknown};
    for (size_t i = 0; i < times->functions.count; i++) {
        struct tg_function function = times->functions.items[i];
        function.name = tg_names_add(&tally->names, tg_names_get(&times->names, function.name));
        function.file = tg_names_add(&tally->names, tg_names_get(&times->names, function.file));
        TG_APPEND(own.rows, (struct tg_function_row){function, rank, tg_outside_mpi(&function.time)});
        add_to_job(tally, &TG_LAST(own.rows));
    }
    if (own.rows.count > 0 || own.in_libraries > 0 || own.unknown > 0)
        tally->sampled_ranks++;
    tally->job.in_libraries = tg_saturated_sum(tally->job.in_libraries, own.in_libraries);
    tally->job.unknown = tg_saturated_sum(tally->job.unknown, own.unknown);
    return keep_top(own);
}

struct tg_top_functions tg_function_tally_end_job(struct tg_function_tally *tally)
{
    struct tg_top_functions top = keep_top(tally->job);
    tally->job = (struct tg_top_functions){0};
    return top;
}

void tg_function_tally_free(struct tg_function_tally *tally)
{
    tg_names_free(&tally->names);
    free(tally->job.rows.items);
    tg_map_free(&tally->row_of_name);
}
