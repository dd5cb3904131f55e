#include "agent/stacks/native/symbols.h"

#include <string.h>

#include "agent/stacks/native/machine.h"
#include "core/array.h"

enum {
    SYMBOLS_IN_BUCKET = 8
};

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

/* The vdso's functions may only jump to the code that does their work, which has no symbol. */
static uint64_t start_of(const struct tg_symbol_index *index, const struct tg_module *module, size_t row)
{
    uint64_t start = index->table->symbols[row].st_value;
    uint64_t body = index->follows_jumps ? tg_jump_target(&module->file, start) : 0;
    return body ? body : start;
}

static size_t bucket_of(const struct tg_symbol_index *index, uint64_t address)
{
    return TG_MIN(address >> index->shift, index->bucket_count - 1);
}

static uint64_t end_of_code(const struct tg_elf_file *file)
{
    uint64_t end = 0;
    for (size_t i = 0; i < file->segment_count; i++)
        if (file->segments[i].p_type == PT_LOAD && file->segments[i].p_flags & PF_X)
            end = TG_MAX(end, file->segments[i].p_vaddr + file->segments[i].p_memsz);
    return end;
}

struct tg_symbol_index tg_index_symbols(const struct tg_module *module)
{
    const struct tg_symbol_table *table = fullest_table(module);
    struct tg_symbol_index index = {table, .bucket_count = table->count / SYMBOLS_IN_BUCKET + 2,
                                    .follows_jumps = strcmp(module->path, TG_VDSO) == 0};
    while (end_of_code(&module->file) >> index.shift >= index.bucket_count)
        index.shift++;
    index.bucket_ends = calloc(index.bucket_count + table->count, sizeof(uint32_t));
    if (!index.bucket_ends)
        return (struct tg_symbol_index){0};
    index.symbols = index.bucket_ends + index.bucket_count;
    /* Each bucket's entry is first its size, then its start, and at last its end. */
    for (size_t i = 0; i < table->count; i++)
        if (is_function(&table->symbols[i]))
            index.bucket_ends[bucket_of(&index, start_of(&index, module, i))]++;
    for (uint32_t i = 0, start = 0; i < index.bucket_count; i++) {
        start += index.bucket_ends[i];
        index.bucket_ends[i] = start - index.bucket_ends[i];
    }
    for (uint32_t i = 0; i < table->count; i++)
        if (is_function(&table->symbols[i]))
            index.symbols[index.bucket_ends[bucket_of(&index, start_of(&index, module, i))]++] = i;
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
    const uint64_t unwound_start = tg_elf_function_at(&module->file, offset).start;
    struct tg_function function = {NULL, unwound_start};
    size_t nearest_bucket = 0;
    for (size_t i = index->symbols ? index->bucket_ends[bucket_of(index, offset)] : 0; i-- > 0;) {
        const Elf64_Sym *symbol = &index->table->symbols[index->symbols[i]];
        uint64_t start = start_of(index, module, index->symbols[i]);
        if (bucket_of(index, start) < nearest_bucket)
            break;
        if (start > offset)
            continue;
        nearest_bucket = bucket_of(index, start);
        /* In stripped code the nearest symbol is often that of another function. */
        if (offset - start >= symbol->st_size && start != unwound_start)
            continue;
        const char *name = tg_symbol_name(index->table, symbol);
        if (!function.name || start > function.start ||
            (start == function.start && is_plainer(name, function.name)))
            function = (struct tg_function){name, start};
    }
    /* A stripped executable still tells where it starts. */
    if (!function.name && function.start &&
        function.start == ((const Elf64_Ehdr *)module->file.image)->e_entry)
        function.name = "_start";
    return function;
}
