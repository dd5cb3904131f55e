/* Tells the table who communicates with whom, by the summaries' communicators and their counts of messages.
 */
#ifndef TG_ANALYSIS_VERDICT_SUMMED_PARTNERS_H
#define TG_ANALYSIS_VERDICT_SUMMED_PARTNERS_H

#include "analysis/verdict/table.h"
#include "store/summaries.h"

/* Sets each rank's `component`, and deselects the ranks that have no summary in the series. Returns false if
 * the trace is damaged. */
bool tg_find_partners(struct tg_activity_table *table, struct tg_summary_series *series);

/* Adds the messages of one of the rank's batches to the table's pairs. */
void tg_add_messages(struct tg_activity_table *table, int rank, const struct tg_batch *batch);

/* Sets the ranks' `replies`, once all messages have been added. */
void tg_infer_replies(struct tg_activity_table *table);

#endif
