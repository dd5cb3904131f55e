/* Charges the waiting in a table of summaries. Each step's waiting is for the rank that waited least, and
 * falls on the activities in which that rank spent more than the mean. A rank may be late for what it did in
 * an earlier step, so what its surplus does not cover is carried back, as far as the last time that it
 * waited. */
#ifndef TG_ANALYSIS_VERDICT_SUMMED_CHARGE_H
#define TG_ANALYSIS_VERDICT_SUMMED_CHARGE_H

#include "analysis/verdict/peers.h"

/* Fills in the costs, the waiters and the critical path, which is the busiest rank of each period. */
void tg_charge_summed_waits(struct tg_activity_table *table, const struct tg_peers *peers);

#endif
