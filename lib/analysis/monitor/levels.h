/* Measures by how much each rank of a running job is slower than its peers, with the verdict's noise test.
 *
 * A level is what a rank's excess reaches in most of the latest blocks, and a peak what it keeps below. Both
 * are shares of the time. */
#ifndef TG_ANALYSIS_MONITOR_LEVELS_H
#define TG_ANALYSIS_MONITOR_LEVELS_H

#include "analysis/monitor/course.h"

/* Fills two arrays by rank. The course must have at least TG_LATEST_BLOCKS blocks. */
void tg_find_levels(const struct tg_course *course, double *levels, double *peaks);

#endif
