/* Under Yama's ptrace_scope 1, a process may read another's stacks only if it is its ancestor, or has been
 * named by it. The agent is no ancestor, so each process of the rank names it.
 *
 * A process has one such name, which cannot be read back. Open MPI sets it to "any" in MPI_Init for its
 * shared memory, and a program may make a choice of its own. Neither may be narrowed, so the agent is named
 * once, as early as possible, and never after MPI has started. */
#ifndef TG_RUNTIME_PTRACER_H
#define TG_RUNTIME_PTRACER_H

#include "runtime/control/control.h"

/* Names the agent, if it has started and is wanted. The caller must know that MPI has not started. */
void tg_name_ptracer(const struct tg_control *control);

/* A child does not inherit the name. */
void tg_ptracer_after_fork(const struct tg_control *control);

/* A worker that started before its rank's profile had no agent to name then. It calls this when it first
 * records, which may be in a signal handler. */
void tg_ptracer_before_recording(const struct tg_control *control);

#endif
