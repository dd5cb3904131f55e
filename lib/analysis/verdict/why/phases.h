/* Reads the ranges and marks that the source torch records, with their arguments. Only findings need those.
 */
#ifndef TG_ANALYSIS_VERDICT_WHY_PHASES_H
#define TG_ANALYSIS_VERDICT_WHY_PHASES_H

#include "store/cursor.h"

/* Returns false only if none of the rank's selected events has an argument with this key. It reads no events,
 * so other jobs pay little for the question. */
bool tg_may_have_argument(const struct tg_trace *trace, const struct tg_selection *selection, int rank,
                          const char *key);

/* Is as tg_for_each_event, but visits only those ranges and marks. */
bool tg_for_each_phase(const struct tg_trace *trace, const struct tg_selection *selection, int rank,
                       bool (*visit)(void *context, const struct tg_item *item), void *context);

/* Returns the event's argument, or NULL if it has no such text. */
const char *tg_text_argument(const struct tg_item *item, const char *key);

#endif
