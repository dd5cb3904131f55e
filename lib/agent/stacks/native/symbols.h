/* The functions of one module, in buckets of neighbouring addresses. Filling those takes a tenth of the time
 * of a full sort, which counts for a library with half a million symbols. */
#ifndef TG_AGENT_STACKS_NATIVE_SYMBOLS_H
#define TG_AGENT_STACKS_NATIVE_SYMBOLS_H

#include "agent/stacks/native/modules.h"

struct tg_symbol_index {
    const struct tg_symbol_table *table;
    uint32_t *symbols;     /* These are rows of the table, bucket by bucket. */
    uint32_t *bucket_ends; /* An address's bucket is the address shifted right. */
    size_t bucket_count;
    unsigned shift;
    bool follows_jumps;
};

/* The name is as the linker has it, or NULL. Without any knowledge of the function, it starts at 0. */
struct tg_function {
    const char *name;
    uint64_t start;
};

/* The index is empty if memory runs out. */
struct tg_symbol_index tg_index_symbols(const struct tg_module *module);

struct tg_function tg_function_at(const struct tg_symbol_index *index, const struct tg_module *module,
                                  uint64_t offset);

#endif
