/* Reads the Python frames of another process from its memory, without stopping it.
 *
 * Any thread may call these functions, but an interpreter is for one thread at a time. */
#ifndef TG_AGENT_STACKS_PYTHON_H
#define TG_AGENT_STACKS_PYTHON_H

#include <sys/types.h>

#include "agent/stacks/stack.h"

struct tg_python;

/* Returns NULL if the process runs no Python that we can read. */
struct tg_python *tg_python_open(pid_t process);
void tg_python_close(struct tg_python *python);

/* Puts the thread's present Python frames into its native stack, in place of the interpreter's own frames.
 * That stack must have been taken just now, or else be empty. Returns false, and leaves the stack as it is,
 * if the thread has no Python frames or they changed while they were read. */
bool tg_python_join(struct tg_python *python, pid_t thread, struct tg_stack *stack);

struct tg_spot_name tg_name_python_spot(uint64_t spot);

#endif
