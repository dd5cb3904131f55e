#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "report/folding_note.h"
#include "report/phrases.h"
#include "report/summary/layout.h"
#include "report/summary/mpi_output.h"
#include "report/summary/output.h"

#define HEADING(enumerator, key, heading) heading,

enum {
    MAX_NAME_BYTES = 60
};

static bool read_gpu_time(const struct tg_rank_summary *rank, int64_t *values)
{
    if (rank->gpu.scopes.count == 0)
        return false;
    const int64_t *figures = rank->gpu.scopes.items->figures;
    int64_t row[] = {figures[TG_GPU_KERNELS],
                     figures[TG_GPU_SPAN],
                     figures[TG_GPU_IDLE],
                     tg_per_mille(figures[TG_GPU_IDLE], figures[TG_GPU_SPAN]),
                     figures[TG_GPU_COMPUTE],
                     figures[TG_GPU_COMMUNICATION],
                     tg_per_mille(figures[TG_GPU_OVERLAPPED], figures[TG_GPU_COMMUNICATION]),
                     figures[TG_GPU_COPIES]};
    memcpy(values, row, sizeof row);
    return true;
}

static bool read_idle_time(const struct tg_rank_summary *rank, int64_t *values)
{
    if (rank->gpu.scopes.count == 0)
        return false;
    const int64_t *figures = rank->gpu.scopes.items->figures;
    const struct tg_durations *delays = &rank->gpu.launch_delays;
    int64_t row[] = {figures[TG_GPU_HOST_WAIT], figures[TG_GPU_KERNEL_WAIT], figures[TG_GPU_OTHER_WAIT],
                     delays->count ? tg_durations_mean(delays) : TG_NONE,
                     delays->count ? delays->max : TG_NONE};
    memcpy(values, row, sizeof row);
    return true;
}

static bool read_steps(const struct tg_rank_summary *rank, int64_t *values)
{
    const struct tg_durations *times = &rank->totals.step_times;
    int64_t row[] = {times->count, tg_durations_mean(times), times->min, times->max};
    memcpy(values, row, sizeof row);
    return times->count > 0;
}

static bool read_memory(const struct tg_rank_summary *rank, int64_t *values)
{
    values[0] = values[1] = values[2] = TG_NONE;
    for (size_t i = 0; i < rank->memory.count; i++) {
        const struct tg_memory_peak *peak = &rank->memory.items[i];
        bool on_host = peak->device == TG_NONE;
        values[0] = on_host ? values[0] : TG_MAX(values[0], peak->allocated);
        values[1] = on_host ? values[1] : TG_MAX(values[1], peak->reserved);
        values[2] = on_host ? peak->allocated : values[2];
    }
    return rank->memory.count > 0;
}

static const struct tg_rank_table rank_tables[] = {
    {"Step times",
     read_steps,
     {{"steps", TG_UNIT_COUNT},
      {"mean", TG_UNIT_TIME},
      {"shortest", TG_UNIT_TIME},
      {"longest", TG_UNIT_TIME}}},
    {"GPU time",
     read_gpu_time,
     {{"kernels", TG_UNIT_COUNT},
      {"span", TG_UNIT_TIME},
      {"idle", TG_UNIT_TIME},
      {"idle %", TG_UNIT_PER_MILLE},
      {"compute", TG_UNIT_TIME},
      {"communication", TG_UNIT_TIME},
      {"overlapped", TG_UNIT_PER_MILLE},
      {"copies", TG_UNIT_TIME}}},
    {"Why the GPU is idle, and the delay from a launch to its work",
     read_idle_time,
     {{"waits for host", TG_UNIT_TIME},
      {"between kernels", TG_UNIT_TIME},
      {"other", TG_UNIT_TIME},
      {"mean delay", TG_UNIT_TIME},
      {"longest delay", TG_UNIT_TIME}}},
    {"Peak memory",
     read_memory,
     {{"GPU allocated", TG_UNIT_BYTES}, {"GPU reserved", TG_UNIT_BYTES}, {"host", TG_UNIT_BYTES}}},
};

/* Removes "void" and the namespaces from a C++ signature. With them, many kernels' names are alike for longer
 * than a line. */
static void shorten_signature(char *name)
{
    static const char start[] = "void ", anonymous[] = "(anonymous namespace)::";
    if (strncmp(name, start, strlen(start)) != 0)
        return;
    char *kept = name;
    for (const char *next = name + strlen(start); *next;) {
        size_t word = 0;
        while (isalnum((unsigned char)next[word]) || next[word] == '_')
            word++;
        if (strncmp(next, anonymous, strlen(anonymous)) == 0) {
            next += strlen(anonymous);
        } else if (word > 0 && strncmp(next + word, "::", 2) == 0) {
            next += word + 2;
        } else {
            for (word = TG_MAX(word, 1); word > 0; word--)
                *kept++ = *next++;
        }
    }
    *kept = '\0';
}

static void print_name(const char *name)
{
    struct tg_bytes storage = {0};
    const char *safe = tg_text_for_terminal(name, &storage);
    if (strlen(safe) > MAX_NAME_BYTES)
        shorten_signature(storage.items);
    size_t length = TG_MIN(strlen(safe), MAX_NAME_BYTES);
    while (((unsigned char)safe[length] & 0xc0) == 0x80)
        length--;
    printf("  %.*s%s\n", (int)length, safe, safe[length] ? "..." : "");
    free(storage.items);
}

/* The functions that print a list return whether they printed anything. */

static bool print_top_list(const char *title, const struct tg_tally_rows *rows, size_t ranks)
{
    const struct tg_table_column columns[] = {{"total", TG_UNIT_TIME},
                                              {"count", TG_UNIT_COUNT},
                                              {"mean", TG_UNIT_TIME},
                                              {"longest", TG_UNIT_TIME},
                                              {ranks > 1 ? "most on rank" : NULL, TG_UNIT_COUNT},
                                              {"its share", TG_UNIT_PER_MILLE},
                                              {NULL}};
    if (rows->count == 0)
        return false;
    printf("%s%s\n", title, ranks > 1 ? ", over all ranks" : "");
    tg_print_headings(columns);
    puts("  name");
    for (size_t i = 0; i < rows->count && i < TG_TABLE_ROWS; i++) {
        const struct tg_tally_row *row = &rows->items[i];
        tg_print_cells(columns,
                       (int64_t[]){row->durations.total, row->durations.count,
                                   tg_durations_mean(&row->durations), row->durations.max, row->busiest_rank,
                                   tg_per_mille(row->busiest_total, row->durations.total)});
        print_name(row->name);
    }
    putchar('\n');
    return true;
}

static bool print_collectives(const struct tg_collective_rows *rows, size_t ranks)
{
    static const struct tg_table_column columns[] = {{"total", TG_UNIT_TIME},
                                                     {"count", TG_UNIT_COUNT},
                                                     {"mean", TG_UNIT_TIME},
                                                     {"size", TG_UNIT_BYTES},
                                                     {"members", TG_UNIT_COUNT},
                                                     {"waiting", TG_UNIT_PER_MILLE},
                                                     {NULL}};
    if (rows->count == 0)
        return false;
    printf("Collectives%s\n", ranks > 1 ? ", over all ranks" : "");
    tg_print_headings(columns);
    puts("  bus GB/s  operation");
    for (size_t i = 0; i < rows->count && i < TG_TABLE_ROWS; i++) {
        const struct tg_collective_row *row = &rows->items[i];
        int64_t total = row->durations.total, bandwidth = tg_bus_bandwidth(row);
        tg_print_cells(
            columns,
            (int64_t[]){total, row->durations.count, tg_durations_mean(&row->durations),
                        row->bytes ? row->bytes : TG_NONE, row->members ? row->members : TG_NONE,
                        row->matched ? tg_per_mille(TG_MAX(total - row->transfer, 0), total) : TG_NONE});
        if (bandwidth == TG_NONE)
            printf(" %9s", "-");
        else
            printf(" %9.3f", (double)bandwidth / 1e9);
        print_name(tg_operation_name(row->kind));
    }
    putchar('\n');
    return true;
}

static bool print_functions(const struct tg_function_tally *tally, const struct tg_top_functions *top)
{
    int ranks = tally->sampled_ranks;
    const struct tg_table_column columns[] = {
        {"running", TG_UNIT_TIME},  {"blocked", TG_UNIT_TIME},
        {"in MPI", TG_UNIT_TIME},   {ranks > 1 ? "most on rank" : NULL, TG_UNIT_COUNT},
        {"its time", TG_UNIT_TIME}, {NULL}};
    if (ranks == 0)
        return false;
    printf("Functions, by samples%s\n", ranks > 1 ? ": the mean of a rank" : "");
    if (top->rows.count > 0) {
        tg_print_headings(columns);
        puts("  name");
    }
    for (size_t i = 0; i < top->rows.count && i < TG_TABLE_ROWS; i++) {
        const struct tg_function_row *row = &top->rows.items[i];
        const struct tg_function_time *time = &row->function.time;
        tg_print_cells(columns, (int64_t[]){time->running / ranks, time->blocked / ranks, time->mpi / ranks,
                                            row->busiest_rank, row->busiest_total});
        print_name(tg_function_in_file(tg_names_get(&tally->names, row->function.name),
                                       tg_names_get(&tally->names, row->function.file), MAX_NAME_BYTES)
                       .text);
    }
    if (top->in_libraries > 0)
        printf("  %s more ran in libraries, below no function of the program.\n",
               tg_duration(top->in_libraries / ranks).text);
    if (top->unknown > 0)
        printf("  %s has no stack, and may lie in any function.\n", tg_duration(top->unknown / ranks).text);
    putchar('\n');
    return true;
}

void tg_print_summary(const struct tg_summary *summary)
{
    static const char *const titles[] = {TG_TOP_LISTS(HEADING)};
    bool printed = false;
    for (size_t i = 0; i < TG_COUNT(rank_tables); i++)
        printed |= tg_print_rank_table(summary, &rank_tables[i]);
    printed |= tg_print_mpi_tables(summary);
    printed |= print_collectives(&summary->totals.collectives, summary->ranks.count);
    for (int list = 0; list < TG_TOP_LIST_COUNT; list++)
        printed |= print_top_list(titles[list], &summary->totals.top[list], summary->ranks.count);
    printed |= print_functions(&summary->functions, &summary->totals.functions);
    tg_print_folding(stdout, &summary->folding);
    if (!printed)
        puts("There is nothing to sum up: the selection has no range, call or GPU work.");
}
