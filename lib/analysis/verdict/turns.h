/* Recognises ranks that are late in turn within each iteration. They have equal work in all, so the load is
 * uneven in each part of the iteration, and none of them is a straggler.
 *
 *     rank 0   work------ sum work- wait sum
 *     rank 1   work- wait sum work------ sum */
#ifndef TG_ANALYSIS_VERDICT_TURNS_H
#define TG_ANALYSIS_VERDICT_TURNS_H

#include "analysis/verdict/comparison.h"

/* Whether the rank makes up for most of its delays within the same iterations. */
bool tg_makes_up_for_it(const struct tg_comparison *comparison, const struct tg_ranks *peers, int rank);

#endif
