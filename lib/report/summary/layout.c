#include "report/summary/layout.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "report/phrases.h"

enum {
    MAX_RANKS = 16
};

static struct tg_duration_text format(int64_t value, enum tg_unit unit)
{
    struct tg_duration_text cell = {"-"};
    if (value < 0)
        return cell;
    if (unit == TG_UNIT_TIME)
        return tg_duration(value);
    if (unit == TG_UNIT_BYTES)
        return tg_size(value);
    if (unit == TG_UNIT_GB_PER_S)
        snprintf(cell.text, sizeof cell.text, "%.3f", (double)value / 1e9);
    else if (unit == TG_UNIT_PER_MILLE)
        snprintf(cell.text, sizeof cell.text, "%.1f%%", (double)value / 10);
    else
        snprintf(cell.text, sizeof cell.text, "%" PRId64, value);
    return cell;
}

static void print_cell(const struct tg_table_column *column, const char *text)
{
    printf(" %*s", (int)TG_MAX(strlen(column->heading) + 1, column->unit == TG_UNIT_PER_MILLE ? 7 : 10),
           text);
}

void tg_print_headings(const struct tg_table_column *columns)
{
    for (const struct tg_table_column *column = columns; column->heading; column++)
        print_cell(column, column->heading);
}

void tg_print_cells(const struct tg_table_column *columns, const int64_t *values)
{
    for (size_t i = 0; columns[i].heading; i++)
        print_cell(&columns[i], format(values[i], columns[i].unit).text);
}

int64_t tg_per_mille(int64_t amount, int64_t whole)
{
    return whole > 0 ? (int64_t)(1000 * (double)amount / (double)whole + 0.5) : TG_NONE;
}

static void print_across_ranks(const struct tg_table_column *columns, const struct tg_durations *across)
{
    static const char *const labels[] = {"least", "mean", "most"};
    for (size_t row = 0; row < TG_COUNT(labels); row++) {
        int64_t values[TG_TABLE_COLUMNS];
        for (size_t i = 0; i < TG_TABLE_COLUMNS; i++) {
            int64_t choices[] = {across[i].min, tg_durations_mean(&across[i]), across[i].max};
            values[i] = across[i].count ? choices[row] : TG_NONE;
        }
        printf("%6s", labels[row]);
        tg_print_cells(columns, values);
        putchar('\n');
    }
}

bool tg_print_rank_table(const struct tg_summary *summary, const struct tg_rank_table *table)
{
    struct tg_durations across[TG_TABLE_COLUMNS] = {0};
    size_t rows = 0;
    for (size_t i = 0; i < summary->ranks.count; i++) {
        int64_t values[TG_TABLE_COLUMNS] = {0};
        if (!table->read(&summary->ranks.items[i], values))
            continue;
        for (size_t column = 0; column < TG_TABLE_COLUMNS; column++)
            if (values[column] != TG_NONE)
                tg_durations_add(&across[column], values[column]);
        if (rows == 0) {
            printf("%s\n%6s", table->title, "rank");
            tg_print_headings(table->columns);
            putchar('\n');
        }
        if (rows++ >= MAX_RANKS)
            continue;
        printf("%6d", summary->ranks.items[i].rank);
        tg_print_cells(table->columns, values);
        putchar('\n');
    }
    if (rows > MAX_RANKS)
        printf("   ... and %zu more; choose them with --ranks\n", rows - MAX_RANKS);
    if (rows > 1)
        print_across_ranks(table->columns, across);
    fputs(rows > 0 ? "\n" : "", stdout);
    return rows > 0;
}
