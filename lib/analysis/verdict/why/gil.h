/* Tells from a stack whether a thread waits for Python's GIL, or holds it. The outermost place comes first.
 *
 * Stacks lack the interpreter's own frames, so neither sign is proof alone. A delay is put down to the GIL
 * only where one thread shows the first while another of its process shows the second. */
#ifndef TG_ANALYSIS_VERDICT_WHY_GIL_H
#define TG_ANALYSIS_VERDICT_WHY_GIL_H

#include "store/samples.h"

/* The stack is a blocked thread's. */
bool tg_awaits_gil(const struct tg_frames *frames, const struct tg_place *const *stack, size_t depth);

/* The stack is a running thread's. */
bool tg_holds_gil(const struct tg_frames *frames, const struct tg_place *const *stack, size_t depth);

#endif
