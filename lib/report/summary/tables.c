#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "core/duration.h"
#include "report/folding_note.h"
#include "report/summary/output.h"

#define HEADING(enumerator, key, heading) heading,

/* These limits keep the tables short. The JSON has more. */
enum {
    MAX_RANKS = 16,
    MAX_ROWS = 8,
    MAX_NAME_BYTES = 60,
    MAX_COLUMNS = 8,
};

enum unit {
    COUNT,
    TIME,
    BYTES,
    PER_MILLE,
};

struct column {
    const char *heading;
    enum unit unit;
};

/* A table with a row for each rank. `read` fills in a rank's values, and returns false if it has none. */
struct rank_table {
    const char *title;
    bool (*read)(const struct tg_rank_summary *rank, int64_t *values);
    struct column columns[MAX_COLUMNS + 1]; /* ends at the first without a heading */
};

static struct tg_duration_text format(int64_t value, enum unit unit)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    struct tg_duration_text cell = {"-"};
    double scaled = (double)value;
    size_t power = 0;
    for (; scaled >= 1024 && power + 1 < TG_COUNT(units); power++)
        scaled /= 1024;
    if (value < 0)
        return cell;
    if (unit == TIME)
        return tg_duration(value);
    if (unit == BYTES)
        snprintf(cell.text, sizeof cell.text, "%.*f %s", power > 0 ? 1 : 0, scaled, units[power]);
    else if (unit == PER_MILLE)
        snprintf(cell.text, sizeof cell.text, "%.1f%%", (double)value / 10);
    else
        snprintf(cell.text, sizeof cell.text, "%" PRId64, value);
    return cell;
}

static void print_cell(const struct column *column, const char *text)
{
    printf(" %*s", (int)TG_MAX(strlen(column->heading) + 1, column->unit == PER_MILLE ? 7 : 10), text);
}

static void print_headings(const struct column *columns)
{
    for (const struct column *column = columns; column->heading; column++)
        print_cell(column, column->heading);
}

static void print_cells(const struct column *columns, const int64_t *values)
{
    for (size_t i = 0; columns[i].heading; i++)
        print_cell(&columns[i], format(values[i], columns[i].unit).text);
}

static int64_t share(int64_t amount, int64_t whole)
{
    return whole > 0 ? (int64_t)(1000 * (double)amount / (double)whole + 0.5) : TG_NONE;
}

static bool read_gpu_time(const struct tg_rank_summary *rank, int64_t *values)
{
    if (rank->gpu.scopes.count == 0)
        return false;
    const int64_t *figures = rank->gpu.scopes.items->figures;
    int64_t row[] = {figures[TG_GPU_KERNELS],
                     figures[TG_GPU_SPAN],
                     figures[TG_GPU_IDLE],
                     share(figures[TG_GPU_IDLE], figures[TG_GPU_SPAN]),
                     figures[TG_GPU_COMPUTE],
                     figures[TG_GPU_COMMUNICATION],
                     share(figures[TG_GPU_OVERLAPPED], figures[TG_GPU_COMMUNICATION]),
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

static const struct rank_table rank_tables[] = {
    {"Step times", read_steps, {{"steps", COUNT}, {"mean", TIME}, {"shortest", TIME}, {"longest", TIME}}},
    {"GPU time",
     read_gpu_time,
     {{"kernels", COUNT},
      {"span", TIME},
      {"idle", TIME},
      {"idle %", PER_MILLE},
      {"compute", TIME},
      {"communication", TIME},
      {"overlapped", PER_MILLE},
      {"copies", TIME}}},
    {"Why the GPU is idle, and the delay from a launch to its work",
     read_idle_time,
     {{"waits for host", TIME},
      {"between kernels", TIME},
      {"other", TIME},
      {"mean delay", TIME},
      {"longest delay", TIME}}},
    {"Peak memory", read_memory, {{"GPU allocated", BYTES}, {"GPU reserved", BYTES}, {"host", BYTES}}},
};

static void print_across_ranks(const struct column *columns, const struct tg_durations *across)
{
    static const char *const labels[] = {"least", "mean", "most"};
    for (size_t row = 0; row < TG_COUNT(labels); row++) {
        int64_t values[MAX_COLUMNS];
        for (size_t i = 0; i < MAX_COLUMNS; i++) {
            int64_t choices[] = {across[i].min, tg_durations_mean(&across[i]), across[i].max};
            values[i] = across[i].count ? choices[row] : TG_NONE;
        }
        printf("%6s", labels[row]);
        print_cells(columns, values);
        putchar('\n');
    }
}

/* print_rank_table, print_top_list and print_collectives return whether they printed anything. */

static bool print_rank_table(const struct tg_summary *summary, const struct rank_table *table)
{
    struct tg_durations across[MAX_COLUMNS] = {0};
    size_t rows = 0;
    for (size_t i = 0; i < summary->ranks.count; i++) {
        int64_t values[MAX_COLUMNS] = {0};
        if (!table->read(&summary->ranks.items[i], values))
            continue;
        for (size_t column = 0; column < MAX_COLUMNS; column++)
            if (values[column] != TG_NONE)
                tg_durations_add(&across[column], values[column]);
        if (rows == 0) {
            printf("%s\n%6s", table->title, "rank");
            print_headings(table->columns);
            putchar('\n');
        }
        if (rows++ >= MAX_RANKS)
            continue;
        printf("%6d", summary->ranks.items[i].rank);
        print_cells(table->columns, values);
        putchar('\n');
    }
    if (rows > MAX_RANKS)
        printf("   ... and %zu more; choose them with --ranks\n", rows - MAX_RANKS);
    if (rows > 1)
        print_across_ranks(table->columns, across);
    fputs(rows > 0 ? "\n" : "", stdout);
    return rows > 0;
}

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

static bool print_top_list(const char *title, const struct tg_tally_rows *rows, size_t ranks)
{
    const struct column columns[] = {{"total", TIME},
                                     {"count", COUNT},
                                     {"mean", TIME},
                                     {"longest", TIME},
                                     {ranks > 1 ? "most on rank" : NULL, COUNT},
                                     {"its share", PER_MILLE},
                                     {NULL}};
    if (rows->count == 0)
        return false;
    printf("%s%s\n", title, ranks > 1 ? ", over all ranks" : "");
    print_headings(columns);
    puts("  name");
    for (size_t i = 0; i < rows->count && i < MAX_ROWS; i++) {
        const struct tg_tally_row *row = &rows->items[i];
        print_cells(columns, (int64_t[]){row->durations.total, row->durations.count,
                                         tg_durations_mean(&row->durations), row->durations.max,
                                         row->busiest_rank, share(row->busiest_total, row->durations.total)});
        print_name(row->name);
    }
    putchar('\n');
    return true;
}

static bool print_collectives(const struct tg_collective_rows *rows, size_t ranks)
{
    static const struct column columns[] = {{"total", TIME}, {"count", COUNT},   {"mean", TIME},
                                            {"size", BYTES}, {"members", COUNT}, {"waiting", PER_MILLE},
                                            {NULL}};
    if (rows->count == 0)
        return false;
    printf("Collectives%s\n", ranks > 1 ? ", over all ranks" : "");
    print_headings(columns);
    puts("  bus GB/s  operation");
    for (size_t i = 0; i < rows->count && i < MAX_ROWS; i++) {
        const struct tg_collective_row *row = &rows->items[i];
        int64_t total = row->durations.total, bandwidth = tg_bus_bandwidth(row);
        print_cells(columns,
                    (int64_t[]){total, row->durations.count, tg_durations_mean(&row->durations),
                                row->bytes ? row->bytes : TG_NONE, row->members ? row->members : TG_NONE,
                                row->matched ? share(TG_MAX(total - row->transfer, 0), total) : TG_NONE});
        if (bandwidth == TG_NONE)
            printf(" %9s", "-");
        else
            printf(" %9.3f", (double)bandwidth / 1e9);
        print_name(tg_operation_name(row->kind));
    }
    putchar('\n');
    return true;
}

void tg_print_summary(const struct tg_summary *summary)
{
    static const char *const titles[] = {TG_TOP_LISTS(HEADING)};
    bool printed = false;
    for (size_t i = 0; i < TG_COUNT(rank_tables); i++)
        printed |= print_rank_table(summary, &rank_tables[i]);
    printed |= print_collectives(&summary->totals.collectives, summary->ranks.count);
    for (int list = 0; list < TG_TOP_LIST_COUNT; list++)
        printed |= print_top_list(titles[list], &summary->totals.top[list], summary->ranks.count);
    tg_print_folding(stdout, &summary->folding);
    if (!printed)
        puts("There is nothing to sum up: the selection has no range, call or GPU work.");
}
