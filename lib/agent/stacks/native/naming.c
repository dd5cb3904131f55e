/* Names a spot by its module's symbols and lines. One lock covers all of this, and unwinding never takes it.
 */
#include <stdlib.h>
#include <string.h>

#include "agent/stacks/native.h"
#include "agent/stacks/native/lines.h"
#include "agent/stacks/native/owners.h"
#include "agent/stacks/native/spelling.h"
#include "agent/stacks/native/symbols.h"
#include "core/files.h"
#include "core/map.h"

#define STUB_NAME "(PLT stub)"

struct indexes {
    struct tg_symbol_index symbols;
    struct tg_lines *lines;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct tg_map indexes_of_module, kept_texts, name_of_symbol;

/* Each text is kept once, so they take no more room than the modules have names. */
static const char *keep(const char *text)
{
    uint64_t *slot = tg_map_try_add(&kept_texts, tg_hash_bytes(0, text, strlen(text)));
    if (slot && !*slot)
        *slot = (uintptr_t)strdup(text);
    return slot && *slot ? tg_map_pointer(*slot) : "";
}

/* Symbols stay where they are, so their addresses tell them apart. */
static const char *spelled(const char *symbol, bool may_be_fortran)
{
    uint64_t *slot =
        symbol ? tg_map_try_add(&name_of_symbol, tg_hash_mix((uintptr_t)symbol, may_be_fortran)) : NULL;
    if (slot && !*slot)
        *slot = (uintptr_t)keep(tg_spell_symbol(symbol, may_be_fortran).text);
    return slot ? tg_map_pointer(*slot) : "";
}

static struct indexes *indexes_of(const struct tg_module *module)
{
    uint64_t *slot = tg_map_try_add(&indexes_of_module, module->number);
    if (!slot || *slot)
        return slot ? tg_map_pointer(*slot) : NULL;
    struct indexes *indexes = malloc(sizeof *indexes);
    if (indexes)
        *indexes = (struct indexes){tg_index_symbols(module),
                                    tg_module_has_lines(module) ? tg_lines_open(module) : NULL};
    *slot = (uintptr_t)indexes;
    return indexes;
}

static const char *function_of(const struct tg_source *source, const char *symbol)
{
    const char *name = spelled(symbol, source->may_be_fortran);
    if (source->main_program && strcmp(name, TG_FORTRAN_MAIN) == 0)
        return keep(source->main_program);
    if (source->around_region && strcmp(name, TG_OUTLINED_REGION) == 0)
        return spelled(source->around_region, false);
    return name;
}

static const char *file_of(const struct tg_source *source, const char *file)
{
    if (*file == '/' || !source->folder || *source->folder != '/')
        return keep(file);
    return keep(tg_path_format("%s/%s", source->folder, strncmp(file, "./", 2) == 0 ? file + 2 : file).text);
}

/* `names[0]` comes with what the module tells. */
static size_t name_frames(const struct tg_module *module, struct indexes *indexes, bool is_exact,
                          struct tg_spot_name names[TG_MAX_INLINED])
{
    const struct tg_spot_name bare = names[0];
    struct tg_function function = tg_function_at(&indexes->symbols, module, bare.offset);
    struct tg_source source;
    tg_source_at(indexes->lines, bare.offset, &source);
    /* The symbol tells the scope of a static C++ function, which DWARF does not. */
    if (function.name)
        source.frames[source.count - 1].function = function.name;
    /* Where the unwinder has kept the exact offset of a named function's call, it can be resolved later. */
    bool keeps_offset =
        is_exact || !function.start ||
        (function.name && !indexes->lines && tg_elf_function_at(&module->file, bare.offset).start);
    for (size_t i = 0; i < source.count; i++) {
        const struct tg_source_frame *frame = &source.frames[i];
        names[i] = bare;
        names[i].function = function_of(&source, frame->function);
        if (frame->file) {
            names[i].file = file_of(&source, frame->file);
            names[i].line = frame->line;
        }
        if (!names[i].line && !keeps_offset)
            names[i].offset = function.start;
        if (bare.owner == TG_OWN_CODE)
            names[i].owner = tg_owner_of_function(names[i].function, names[i].file);
    }
    return source.count;
}

size_t tg_name_native_spot(uint64_t spot, struct tg_spot_name names[TG_MAX_INLINED])
{
    const struct tg_module *module = tg_module_of_spot(spot);
    names[0] = (struct tg_spot_name){"", "", "", "", spot & (TG_EXACT_SPOT - 1), .owner = TG_LIBRARY_CODE};
    if (!module)
        return 1;
    names[0].module = module->path;
    names[0].build_id = module->file.build_id;
    if (tg_extent_holds(module->file.stubs, names[0].offset)) {
        names[0].function = STUB_NAME;
        names[0].offset = module->file.stubs.start;
        names[0].owner = module->owner == TG_OWN_CODE ? TG_LIBRARY_CODE : module->owner;
        return 1;
    }
    names[0].owner = module->owner;
    if (!tg_elf_is_intact(&module->file) || !tg_elf_is_intact(&module->debug_file))
        return 1;
    pthread_mutex_lock(&lock);
    struct indexes *indexes = indexes_of(module);
    size_t count = indexes ? name_frames(module, indexes, spot & TG_EXACT_SPOT, names) : 1;
    pthread_mutex_unlock(&lock);
    return count;
}
