/* Infers a controller that waits for its workers (graph/pauses.h) from their common starts.
 *
 * Only ranks that end a task at different times, and yet begin the next together, say anything. Three things
 * can bring that about, and they differ in what a start follows:
 *
 *     a controller        the end of the last rank's task
 *     a timer             the same start in the step before
 *     the rank itself     the end of its own task
 *
 * Where the times vary, the steadiest of these distances tells which it is. Where they do not, it takes a
 * sign that a timer would show only by coincidence. It all happens before the trace is divided into sections,
 * so it does not depend on those. */
#ifndef TG_ANALYSIS_VERDICT_CONTROLLER_H
#define TG_ANALYSIS_VERDICT_CONTROLLER_H

#include "analysis/graph/pauses.h"

/* Takes a zeroed struct, and leaves it so if there is no sign of a controller. Returns false, with a message,
 * for a damaged trace. */
bool tg_infer_controller(struct tg_controller *controller, const struct tg_trace *trace,
                         const struct tg_selection *selection);

#endif
