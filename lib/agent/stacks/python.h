/* Reads the Python frames of another process from its memory, without stopping it.
 *
 * Any thread may call these functions, but an interpreter is for one thread at a time. The folder `python`
 * has the parts:
 *
 *     layout   where each version keeps what we read       code    an instruction's function, file and line
 *     memory   copies of the process's memory              spots   numbers and names those lines
 *     walk     from a thread to its frames */
#ifndef TG_AGENT_STACKS_PYTHON_H
#define TG_AGENT_STACKS_PYTHON_H

#include <sys/types.h>

#include "agent/stacks/python/spots.h"

struct tg_python;

/* Returns NULL if the process runs no Python that we can read. The interpreter need not have started. */
struct tg_python *tg_python_open(pid_t process);
void tg_python_close(struct tg_python *python);

/* Puts the thread's present Python frames into its native stack, in place of the interpreter's own frames.
 * That stack must have been taken just now, or else be empty. Native frames that the thread has plainly left
 * since are dropped. Returns false, and leaves the stack as it is,
 * if the thread has no Python frames or they changed while they were read. */
bool tg_python_join(struct tg_python *python, pid_t thread, struct tg_stack *stack);

#endif
