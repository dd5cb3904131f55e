/* Follows which code a process has mapped, and caches what is known of the addresses that its stacks hold. */
#ifndef TG_AGENT_STACKS_NATIVE_SPACE_H
#define TG_AGENT_STACKS_NATIVE_SPACE_H

#include "agent/stacks/native.h"
#include "agent/stacks/native/rules.h"

/* What is known of one address. `module` is NULL if there is no code. */
struct tg_code {
    struct tg_module *module;
    uint64_t offset;
    uint64_t function; /* The function starts at this offset, or 0 if that is unknown. */
    struct tg_unwind_rule rule;
    bool is_call; /* The address is the last byte of a call instruction. */
};

/* Call this before each stack. It tells the time, by which old knowledge is checked again. */
void tg_address_space_wake(struct tg_address_space *space);

struct tg_code tg_code_at(struct tg_address_space *space, uint64_t address);

/* Returns the mapped code around an address, or none. This is for words that may be no addresses at all, so
 * it does not read the mappings again. */
struct tg_extent tg_code_around(struct tg_address_space *space, uint64_t address);

#endif
