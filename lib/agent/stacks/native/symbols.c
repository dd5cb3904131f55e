#include "agent/stacks/native/symbols.h"

#include <string.h>

#include "agent/stacks/native/machine.h"

static bool is_function(const Elf64_Sym *symbol)
{
    int type = ELF64_ST_TYPE(symbol->st_info);
    return type == STT_FUNC && symbol->st_shndx != SHN_UNDEF && symbol->st_value != 0;
}

static const struct tg_symbol_table *fullest_table(const struct tg_module *module)
{
    if (module->file.all_symbols.count > 0)
        return &module->file.all_symbols;
    if (module->debug_file.all_symbols.count > 0)
        return &module->debug_file.all_symbols;
    return &module->file.exported_symbols;
}

struct tg_symbol_index tg_index_symbols(const struct tg_module *module)
{
    struct tg_symbol_index index = {fullest_table(module)};
    if (!TG_TRY_RESERVE(index.sorted, index.table->count))
        return index;
    bool is_vdso = strcmp(module->path, TG_VDSO) == 0;
    for (size_t i = 0; i < index.table->count; i++) {
        const Elf64_Sym *symbol = &index.table->symbols[i];
        if (!is_function(symbol))
            continue;
        /* The vdso's functions may only jump to the code that does their work, which has no symbol. */
        uint64_t body = is_vdso ? tg_jump_target(&module->file, symbol->st_value) : 0;
        index.sorted.items[index.sorted.count++] =
            (struct tg_indexed_symbol){(int64_t)(body ? body : symbol->st_value), symbol};
    }
    TG_TRIM(index.sorted);
    TG_SORT(index.sorted, tg_compare_int64);
    return index;
}

/* Of several names for one function, people know the one with the fewest underscores, and then the shortest.
 */
static bool is_plainer(const char *name, const char *other)
{
    int order = TG_COMPARE(strspn(name, "_"), strspn(other, "_"));
    if (order == 0)
        order = TG_COMPARE(strcspn(name, "@"), strcspn(other, "@"));
    return (order != 0 ? order : strcmp(name, other)) < 0;
}

struct tg_function tg_function_at(const struct tg_symbol_index *index, const struct tg_module *module,
                                  uint64_t offset)
{
    const struct tg_indexed_symbol *sorted = index->sorted.items;
    struct tg_function function = {NULL, tg_elf_function_at(&module->file, offset).start};
    size_t count = TG_COUNT_UP_TO(sorted, index->sorted.count, start, (int64_t)offset);
    for (size_t i = count; i-- > 0 && sorted[i].start == sorted[count - 1].start;) {
        uint64_t start = (uint64_t)sorted[i].start;
        const char *name = tg_symbol_name(index->table, sorted[i].symbol);
        /* In stripped code the nearest symbol is often that of another function. */
        bool covers = offset - start < sorted[i].symbol->st_size || start == function.start;
        if (covers && (!function.name || is_plainer(name, function.name)))
            function = (struct tg_function){name, start};
    }
    /* A stripped executable still tells where it starts. */
    if (!function.name && function.start &&
        function.start == ((const Elf64_Ehdr *)module->file.image)->e_entry)
        function.name = "_start";
    return function;
}
