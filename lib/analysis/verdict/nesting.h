/* Decides which of two nested loops is the step of the program. The calls cannot prove that, since these two
 * programs can make the same ones:
 *
 *     for each step: assemble; repeat until converged: exchange        the step is the outer loop
 *     for each step: exchange; every 20th step: write output           the step is the inner loop
 *
 * So it is the outer loop, unless that looks like an event in the inner one: it comes on a schedule, or it
 * changes the sizes of the messages, as a new neighbour list does. */
#ifndef TG_ANALYSIS_VERDICT_NESTING_H
#define TG_ANALYSIS_VERDICT_NESTING_H

#include "analysis/verdict/markers.h"

/* Whether the outer marker is only an event in the loop of the inner one. */
bool tg_only_interrupts(const struct tg_calls *calls, const struct tg_marker *outer,
                        const struct tg_marker *inner);

#endif
