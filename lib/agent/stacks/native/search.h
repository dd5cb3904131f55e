/* Searches a stack for what the unwind tables cannot give. Stacks are full of the remains of earlier calls,
 * so a find counts only if it fits the call instructions all the way up. Otherwise the stack is cut. */
#ifndef TG_AGENT_STACKS_NATIVE_SEARCH_H
#define TG_AGENT_STACKS_NATIVE_SEARCH_H

#include "agent/stacks/native/walk.h"

/* This is tg_step, but it searches for a frame pointer that is needed and unknown. A blocked thread does not
 * show its own, which code built with -O0 needs. */
enum tg_step tg_step_or_search(const struct tg_walk *walk, const struct tg_code *code,
                               struct tg_registers *registers);

/* Finds a caller of a library's function that has no usable table, as the assembly of a BLAS has none. Frames
 * in between may be left out. Returns false, and leaves the registers alone, if there is no certain one. */
bool tg_search_caller(const struct tg_walk *walk, struct tg_registers *registers);

#endif
