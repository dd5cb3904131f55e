/* Checks our reading of an Ascend file against the profiler's own.
 *
 * The file's layer Overlap Analysis shows when the NPU computed and when it communicated, and the vendor's
 * step_trace_time.csv is its sum. CANN's tasks change with its releases, so this is what tells a user that a
 * new kind of task was misread. A zeroed struct is empty. */
#ifndef TG_IMPORT_CHROME_ASCEND_TOTALS_H
#define TG_IMPORT_CHROME_ASCEND_TOTALS_H

#include <stdbool.h>
#include <stdint.h>

/* The time that some slices cover, which come in the order of their starts. */
struct tg_covered_time {
    int64_t length, until;
    bool has_begun;
};

struct tg_ascend_times {
    struct tg_covered_time compute, communication;
};

struct tg_ascend_totals {
    struct tg_ascend_times ours, vendors;
};

void tg_covered_time_add(struct tg_covered_time *time, int64_t start, int64_t duration);

/* Prints a note for each total that is more than 1% from the vendor's, if the file has those. */
void tg_ascend_compare_totals(const struct tg_ascend_totals *totals, const char *path);

#endif
