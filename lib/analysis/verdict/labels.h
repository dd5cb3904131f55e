/* Describes a candidate: where its time went, of what kind it is, and how it lies in time. None of this
 * decides whether there is a delay. */
#ifndef TG_ANALYSIS_VERDICT_LABELS_H
#define TG_ANALYSIS_VERDICT_LABELS_H

#include "analysis/verdict/verdict.h"

/* shapes.c: the periods, the shape and the delay. It comes first. */
void tg_label_shape(struct tg_finding *finding, const struct tg_candidate *candidate,
                    const struct tg_activity_table *table, const struct tg_parameters *parameters);

/* causes.c: the cause, its parts and its kind. */
void tg_label_cause(struct tg_finding *finding, const struct tg_candidate *candidate,
                    const struct tg_activity_table *table, const struct tg_peers *peers,
                    const struct tg_parameters *parameters);

/* culprits.c: the ranks, their scope, and the ranks that wait for them. */
void tg_label_ranks(struct tg_finding *finding, const struct tg_candidate *candidate,
                    const struct tg_activity_table *table, const struct tg_parameters *parameters);

#endif
