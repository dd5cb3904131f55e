/* Finds a thread's state in an interpreter, and follows its frames. The thread runs on meanwhile, so every
 * pointer may be stale: a walk is bounded, checks what it finds, and starts again if that makes no sense. */
#ifndef TG_AGENT_STACKS_PYTHON_WALK_H
#define TG_AGENT_STACKS_PYTHON_WALK_H

#include "agent/stacks/python/code.h"
#include "agent/stacks/stack.h"

/* The owner sets `layout` and `memory.process`, and zeroes the rest. */
struct tg_python_walker {
    struct tg_python_layout layout;
    struct tg_python_codes codes;
    struct tg_map threads;
    struct tg_remote_memory memory;
};

/* Reads the thread's innermost frames. Each one's `frame_ends` is an address within the native frame that
 * evaluates it, or UINT64_MAX where that is unknown, as it may be beyond `reach`. Returns false if there are
 * no frames, or they kept changing. */
bool tg_python_walk(struct tg_python_walker *walker, pid_t thread, uint64_t reach, struct tg_stack *frames);

void tg_python_walker_free(struct tg_python_walker *walker);

#endif
