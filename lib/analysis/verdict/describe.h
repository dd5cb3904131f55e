/* Fills in the fields of a finding that describe its candidate: when the delay happens, where the time went,
 * and which ranks have it. Each function is in the file of its name. None of them decides whether there is a
 * delay. */
#ifndef TG_ANALYSIS_VERDICT_DESCRIBE_H
#define TG_ANALYSIS_VERDICT_DESCRIBE_H

#include "analysis/verdict/verdict.h"

/* Sets the periods, the shape and the size of the delay. It must be called before tg_describe_cause. */
void tg_describe_shape(struct tg_finding *finding, const struct tg_candidate *candidate,
                       const struct tg_activity_table *table, const struct tg_parameters *parameters);

/* Sets the cause, its shares and its kind. */
void tg_describe_cause(struct tg_finding *finding, const struct tg_candidate *candidate,
                       const struct tg_activity_table *table, const struct tg_peers *peers,
                       const struct tg_parameters *parameters);

/* Returns a weight for each cell, such that a weighted sum of times is the candidate's extra time. Its own
 * cells weigh 1 each. Its peers' cells in the same periods together weigh as much, but negative. The caller
 * frees the result. */
double *tg_weigh_cells(const struct tg_candidate *candidate, const struct tg_activity_table *table,
                       const struct tg_peers *peers);

/* Sets the ranks, their scope, and the ranks that wait for them. */
void tg_describe_ranks(struct tg_finding *finding, const struct tg_candidate *candidate,
                       const struct tg_activity_table *table, const struct tg_parameters *parameters);

#endif
