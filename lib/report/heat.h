/* The values of the heat map, which has a row for each rank and a column for one or more rounds (rounds.h). A
 * rank's heat in a round is the waiting that it caused, divided by the number of other ranks. The text and
 * the page share these functions. */
#ifndef TG_REPORT_HEAT_H
#define TG_REPORT_HEAT_H

#include "analysis/verdict/stragglers.h"

/* Returns how many rounds each column must cover. */
static inline size_t tg_rounds_per_column(const struct tg_stragglers *result, size_t max_columns)
{
    return TG_MAX((result->table.rounds.each.count + max_columns - 1) / max_columns, 1);
}

/* Returns the rank's heat in these periods together, in nanoseconds. That of a group of step summaries is
 * their mean. */
double tg_heat_in(const struct tg_stragglers *result, int rank, struct tg_interval periods);

/* Returns the rank's highest heat in `count` rounds from `first_round` on. */
double tg_heat(const struct tg_stragglers *result, int rank, size_t first_round, size_t count);

/* Returns the heat that gets the darkest shade. It has a floor, so that a healthy job looks pale. */
double tg_darkest_heat(const struct tg_stragglers *result);

/* Returns "step", "iteration", "round" or, for timed summaries, "interval". */
const char *tg_round_name(const struct tg_stragglers *result);

/* Returns the number of the period's round, or TG_NONE if it is in none. */
int64_t tg_round_number(const struct tg_stragglers *result, size_t period);

#endif
