/* Fills the table from step summaries. Of the ranks that communication connects, the one that spends least
 * time on it in a step has waited for nobody. So its time is the transfer, and the others' excess is waiting.
 *
 *     rank 0   [ work ........ ][ waiting ....... | transfer ]
 *     rank 1   [ work .......................... ][ transfer ]
 *
 * That takes no clock. It is done for every step, and only then are steps merged into periods, as far as the
 * memory requires. */
#ifndef TG_ANALYSIS_VERDICT_SUMMED_GATHER_H
#define TG_ANALYSIS_VERDICT_SUMMED_GATHER_H

#include "analysis/verdict/table.h"
#include "store/summaries.h"

/* Takes a table that has been begun, and finishes it. Returns false if the trace is damaged. */
bool tg_gather_summaries(struct tg_activity_table *table, struct tg_summary_series *series, int64_t memory);

#endif
