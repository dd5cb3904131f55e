/* A stack as the agent takes it from a thread, before any of it has a name.
 *
 * A spot is a point in native or in Python code, in one word. It means the same in all processes of the rank,
 * and stays valid after they have ended:
 *
 *     | module (16 bits) | offset in the module (48 bits) |        native.h
 *     | TG_PYTHON_MODULE | the number of a function's line |       python.h */
#ifndef TG_AGENT_STACKS_STACK_H
#define TG_AGENT_STACKS_STACK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "core/samples.h"

enum {
    TG_MAX_SPOTS = 256,
    TG_MAX_INLINED = 16,
    TG_OFFSET_BITS = 48,
    TG_PYTHON_MODULE = 0xffff,
};

/* The innermost frame comes first. */
struct tg_stack {
    size_t depth;
    uint64_t spots[TG_MAX_SPOTS];
    /* A native frame lies on the thread's stack below this address, and above that of the frame before it. */
    uint64_t frame_ends[TG_MAX_SPOTS];
};

/* What a spot is, with the meanings of tg_place. No text is NULL, and each lasts as long as the process. */
struct tg_spot_name {
    const char *function, *file, *module, *build_id;
    uint64_t offset;
    uint32_t line;
    enum tg_owner owner;
};

static inline bool tg_is_python_spot(uint64_t spot)
{
    return spot >> TG_OFFSET_BITS == TG_PYTHON_MODULE;
}

#endif
