/* Asks libdw how to find the caller of the code at an address, and boils the answer down to a rule that takes
 * a few nanoseconds to apply. The CFA, or canonical frame address, is the caller's stack pointer. */
#ifndef TG_AGENT_STACKS_NATIVE_RULES_H
#define TG_AGENT_STACKS_NATIVE_RULES_H

#include "agent/stacks/native/modules.h"

enum tg_base {
    TG_BASE_UNKNOWN,
    TG_BASE_ZERO,
    TG_BASE_SP,
    TG_BASE_FP,
    TG_BASE_LR,
    TG_BASE_CFA,
    TG_BASE_COUNT,
};

/* The value is the base plus the offset, or else the word in memory at that sum. */
struct tg_formula {
    int32_t offset;
    uint8_t base;
    bool in_memory;
};

/* A zeroed rule finds no caller. */
struct tg_unwind_rule {
    struct tg_formula cfa, return_address, fp;
    uint16_t pushed; /* Registers are saved in so many bytes below the frame pointer. */
    bool is_outermost;
    bool is_signal; /* The caller was interrupted, so its address is not that after a call. */
};

struct tg_unwind_rule tg_unwind_rule_at(struct tg_module *module, uint64_t offset);

#endif
