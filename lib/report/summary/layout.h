/* Prints the columns of the summary's tables on standard output, and its tables that have a row for each
 * rank. */
#ifndef TG_REPORT_SUMMARY_LAYOUT_H
#define TG_REPORT_SUMMARY_LAYOUT_H

#include "analysis/summary/summary.h"

/* These limits keep the tables short. The JSON has more. */
enum {
    TG_TABLE_ROWS = 8,
    TG_TABLE_COLUMNS = 8,
};

enum tg_unit {
    TG_UNIT_COUNT,
    TG_UNIT_TIME,
    TG_UNIT_BYTES,
    TG_UNIT_PER_MILLE,
    TG_UNIT_GB_PER_S, /* The value is in bytes a second. */
};

/* A list of columns ends at the first without a heading. */
struct tg_table_column {
    const char *heading;
    enum tg_unit unit;
};

/* `read` fills in a rank's values, and returns false if it has none. */
struct tg_rank_table {
    const char *title;
    bool (*read)(const struct tg_rank_summary *rank, int64_t *values);
    struct tg_table_column columns[TG_TABLE_COLUMNS + 1];
};

/* Neither ends the line. A value of TG_NONE is printed as a dash. */
void tg_print_headings(const struct tg_table_column *columns);
void tg_print_cells(const struct tg_table_column *columns, const int64_t *values);

/* Returns whether any rank had values, and prints nothing if none had. */
bool tg_print_rank_table(const struct tg_summary *summary, const struct tg_rank_table *table);

/* Returns the amount in thousandths of the whole, or TG_NONE if the whole is 0. */
int64_t tg_per_mille(int64_t amount, int64_t whole);

#endif
