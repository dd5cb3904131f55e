/* Steps from a frame to its caller, in a copy of a stack. */
#ifndef TG_AGENT_STACKS_NATIVE_WALK_H
#define TG_AGENT_STACKS_NATIVE_WALK_H

#include "agent/stacks/native/space.h"

/* The copy has the `size` bytes from the address `start` on. */
struct tg_walk {
    struct tg_address_space *space;
    const uint8_t *copy;
    uint64_t start, size;
};

enum tg_step {
    TG_STEPPED,
    TG_OUTERMOST,
    TG_BEYOND_COPY,
    TG_LOST,
};

/* Returns 0 for an address that is not in the copy. */
static inline uint64_t tg_stack_word(const struct tg_walk *walk, uint64_t address)
{
    uint64_t word = 0, at = address - walk->start;
    if (at < walk->size && walk->size - at >= sizeof word)
        memcpy(&word, walk->copy + at, sizeof word);
    return word;
}

/* Turns a frame's registers into its caller's. The stack pointer moves on whenever the frame's end is known.
 */
enum tg_step tg_step(const struct tg_walk *walk, const struct tg_unwind_rule *rule,
                     struct tg_registers *registers);

#endif
