/* Fills in the fields of a finding that describe its candidate: when the delay happens, where the time went,
 * and which ranks have it. Each function is in the file of its name. None of them decides whether there is a
 * delay. */
#ifndef TG_ANALYSIS_VERDICT_LABELS_H
#define TG_ANALYSIS_VERDICT_LABELS_H

#include "analysis/verdict/verdict.h"

/* Sets the periods, the shape and the size of the delay. It must be called before tg_label_cause. */
void tg_label_shape(struct tg_finding *finding, const struct tg_candidate *candidate,
                    const struct tg_activity_table *table, const struct tg_parameters *parameters);

/* Sets the cause, its parts and its kind. */
void tg_label_cause(struct tg_finding *finding, const struct tg_candidate *candidate,
                    const struct tg_activity_table *table, const struct tg_peers *peers,
                    const struct tg_parameters *parameters);

/* Sets the ranks, their scope, and the ranks that wait for them. */
void tg_label_ranks(struct tg_finding *finding, const struct tg_candidate *candidate,
                    const struct tg_activity_table *table, const struct tg_parameters *parameters);

#endif
