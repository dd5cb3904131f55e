/* The functions of one module, sorted by address. */
#ifndef TG_AGENT_STACKS_NATIVE_SYMBOLS_H
#define TG_AGENT_STACKS_NATIVE_SYMBOLS_H

#include "agent/stacks/native/modules.h"
#include "core/array.h"

struct tg_indexed_symbol {
    int64_t start;
    const Elf64_Sym *symbol;
};

struct tg_symbol_index {
    const struct tg_symbol_table *table;
    TG_ARRAY(struct tg_indexed_symbol) sorted;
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
