#include "agent/stacks/native/lines.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <setjmp.h>
#include <string.h>

#include "core/array.h"
#include "core/files.h"
#include "core/map.h"

enum {
    MAX_NESTING = 64
};

struct range {
    int64_t start, end;
    Dwarf_Die die;
};

struct ranges {
    struct range *items;
    size_t count, capacity;
};

struct unit {
    struct ranges functions;
    TG_ARRAY(Dwarf_Die) definitions; /* These include the functions that were only inlined. */
    const char *main_program;
};

/* libdw's own search needs .debug_aranges, which clang leaves out, and misses functions in namespaces. */
struct tg_lines {
    Dwarf *dwarf;
    struct tg_elf_file shared_file;
    struct ranges units;
    struct tg_map unit_at; /* The key is a unit's offset. */
    bool has_failed;
};

static _Thread_local jmp_buf *when_out_of_memory;

/* libdw would end the process. */
__attribute__((noreturn)) static void give_up(void)
{
    longjmp(*when_out_of_memory, 1);
}

static void add_ranges(struct ranges *ranges, Dwarf_Die *die)
{
    Dwarf_Addr base, start, end;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;) {
        /* The linker leaves the code that it has discarded at address 0. */
        if (start == 0 || start >= end)
            continue;
        if (!TG_TRY_RESERVE(*ranges, ranges->count + 1))
            give_up();
        ranges->items[ranges->count++] = (struct range){(int64_t)start, (int64_t)end, *die};
    }
}

static Dwarf_Die *find_range(const struct ranges *ranges, uint64_t offset)
{
    if (!ranges->items)
        return NULL;
    size_t count = TG_COUNT_UP_TO(ranges->items, ranges->count, start, (int64_t)offset);
    return count > 0 && (int64_t)offset < ranges->items[count - 1].end ? &ranges->items[count - 1].die : NULL;
}

static const char *text_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static uint32_t number_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &number) == 0 ? (uint32_t)number : 0;
}

static bool is_main_program(Dwarf_Die *die)
{
    return dwarf_hasattr_integrate(die, DW_AT_main_subprogram) ||
           number_of(die, DW_AT_calling_convention) == DW_CC_program;
}

static const char *function_name(Dwarf_Die *die)
{
    const char *name = is_main_program(die) ? NULL : text_of(die, DW_AT_linkage_name);
    return name ? name : text_of(die, DW_AT_name);
}

static void index_function(struct unit *unit, Dwarf_Die *die)
{
    add_ranges(&unit->functions, die);
    if (is_main_program(die))
        unit->main_program = text_of(die, DW_AT_name);
    if (!TG_TRY_RESERVE(unit->definitions, unit->definitions.count + 1))
        give_up();
    unit->definitions.items[unit->definitions.count++] = *die;
}

/* Lambdas, contained procedures and OpenMP regions are described within other functions. */
static bool may_hold_functions(int tag)
{
    return tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_subprogram ||
           tag == DW_TAG_lexical_block || tag == DW_TAG_structure_type || tag == DW_TAG_class_type;
}

static void index_functions(struct unit *unit, Dwarf_Die *root)
{
    Dwarf_Die path[MAX_NESTING];
    for (int depth = dwarf_child(root, &path[0]) == 0 ? 0 : -1; depth >= 0;) {
        Dwarf_Die *die = &path[depth];
        int tag = dwarf_tag(die);
        bool is_wanted = may_hold_functions(tag) && !dwarf_hasattr(die, DW_AT_declaration);
        if (is_wanted && tag == DW_TAG_subprogram)
            index_function(unit, die);
        if (is_wanted && depth + 1 < MAX_NESTING && dwarf_child(die, die + 1) == 0)
            depth++;
        else
            while (depth >= 0 && dwarf_siblingof(&path[depth], &path[depth]) != 0)
                depth--;
    }
    TG_SORT(unit->functions, tg_compare_int64);
}

static struct unit *indexed_unit(struct tg_lines *lines, Dwarf_Die *root)
{
    uint64_t *slot = tg_map_try_add(&lines->unit_at, dwarf_dieoffset(root));
    if (slot && *slot)
        return tg_map_pointer(*slot);
    struct unit *unit = slot ? calloc(1, sizeof *unit) : NULL;
    if (!unit)
        give_up();
    *slot = (uintptr_t)unit;
    index_functions(unit, root);
    return unit;
}

/* dwz moves what several files share into one more. libdw would keep a descriptor of it. */
static bool open_shared_dwarf(struct tg_lines *lines, const char *path)
{
    const char *name;
    const void *bytes;
    ssize_t size = dwelf_dwarf_gnu_debugaltlink(lines->dwarf, &name, &bytes);
    if (size <= 0)
        return true;
    char build_id[TG_MAX_BUILD_ID_TEXT];
    tg_format_build_id(build_id, bytes, size);
    struct tg_elf_file *file = &lines->shared_file;
    if (!tg_elf_open_by_build_id(file, build_id))
        tg_elf_open(file,
                    *name == '/' ? name : tg_path_format("%s/%s", tg_path_folder(path).text, name).text);
    Dwarf *shared =
        strcmp(file->build_id, build_id) == 0 ? dwarf_begin_elf(file->elf, DWARF_C_READ, NULL) : NULL;
    if (!shared)
        return false;
    dwarf_new_oom_handler(shared, give_up);
    dwarf_setalt(lines->dwarf, shared);
    return true;
}

struct tg_lines *tg_lines_open(const struct tg_module *module)
{
    const struct tg_elf_file *file = module->file.has_dwarf ? &module->file : &module->debug_file;
    struct tg_lines *lines = calloc(1, sizeof *lines);
    if (!lines)
        return NULL;
    lines->dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
    lines->has_failed = !lines->dwarf || !open_shared_dwarf(lines, file->path ? file->path : "");
    if (lines->dwarf)
        dwarf_new_oom_handler(lines->dwarf, give_up);
    return lines;
}

static void index_units(struct tg_lines *lines)
{
    Dwarf_Die root;
    if (!TG_TRY_RESERVE(lines->units, 1))
        give_up();
    for (Dwarf_CU *unit = NULL; dwarf_get_units(lines->dwarf, unit, &unit, NULL, NULL, &root, NULL) == 0;)
        add_ranges(&lines->units, &root);
    TG_SORT(lines->units, tg_compare_int64);
}

/* Returns the function, and the inlined calls in it that hold the offset, from the outside in. */
static size_t find_scopes(Dwarf_Die *function, uint64_t offset, Dwarf_Die scopes[TG_MAX_INLINED + 1])
{
    size_t count = 0;
    Dwarf_Die die;
    scopes[count++] = *function;
    for (int result = dwarf_child(function, &die); result == 0 && count <= TG_MAX_INLINED;) {
        int tag = dwarf_tag(&die);
        bool is_scope = tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block;
        if (!is_scope || dwarf_haspc(&die, offset) != 1) {
            result = dwarf_siblingof(&die, &die);
            continue;
        }
        if (tag == DW_TAG_inlined_subroutine)
            scopes[count++] = die;
        result = dwarf_child(&die, &die);
    }
    return count;
}

static struct tg_source_frame call_of(Dwarf_Die *root, Dwarf_Die *inlined)
{
    Dwarf_Files *files;
    struct tg_source_frame frame = {.line = number_of(inlined, DW_AT_call_line)};
    if (dwarf_getsrcfiles(root, &files, NULL) == 0)
        frame.file = dwarf_filesrc(files, number_of(inlined, DW_AT_call_file), NULL, NULL);
    return frame;
}

static bool is_nameless_region(const char *name)
{
    return name && *name == '.';
}

/* A lambda in a region can start on the region's own line. */
static bool may_hold_region(Dwarf_Die *function)
{
    const char *name = text_of(function, DW_AT_name);
    return name && !is_nameless_region(name) && strcmp(name, "operator()") != 0;
}

/* The function that starts last before a region in the same file is the one that holds it. */
static const char *function_around(struct unit *unit, Dwarf_Die *region)
{
    uint32_t file = number_of(region, DW_AT_decl_file), limit = number_of(region, DW_AT_decl_line), best = 0;
    const char *around = NULL;
    for (size_t i = 0; i < unit->definitions.count; i++) {
        Dwarf_Die *die = &unit->definitions.items[i];
        uint32_t line = number_of(die, DW_AT_decl_line);
        if (line > best && line <= limit && number_of(die, DW_AT_decl_file) == file && may_hold_region(die)) {
            best = line;
            around = function_name(die);
        }
    }
    return around;
}

static bool is_fortran(int language)
{
    enum {
        FORTRAN_18 = 0x2d /* Older versions of dwarf.h lack it. */
    };
    return language == DW_LANG_Fortran77 || language == DW_LANG_Fortran90 || language == DW_LANG_Fortran95 ||
           language == DW_LANG_Fortran03 || language == DW_LANG_Fortran08 || language == FORTRAN_18;
}

static void read_source(struct tg_lines *lines, uint64_t offset, struct tg_source *source)
{
    if (!lines->units.items)
        index_units(lines);
    Dwarf_Die *root = find_range(&lines->units, offset);
    if (!root)
        return;
    struct unit *unit = indexed_unit(lines, root);
    source->folder = text_of(root, DW_AT_comp_dir);
    source->main_program = unit->main_program;
    source->may_be_fortran = is_fortran(dwarf_srclang(root));
    Dwarf_Line *row = dwarf_getsrc_die(root, offset);
    int line;
    if (row && dwarf_lineno(row, &line) == 0)
        source->frames[0] = (struct tg_source_frame){NULL, dwarf_linesrc(row, NULL, NULL), (uint32_t)line};
    Dwarf_Die *function = find_range(&unit->functions, offset), scopes[TG_MAX_INLINED + 1];
    if (!function)
        return;
    /* Where inlining is too deep, the innermost functions are left out. */
    size_t found = find_scopes(function, offset, scopes), count = TG_MIN(found, TG_MAX_INLINED);
    for (size_t i = 0; i < count; i++) {
        struct tg_source_frame *frame = &source->frames[count - 1 - i];
        if (i + 1 < found)
            *frame = call_of(root, &scopes[i + 1]);
        frame->function = function_name(&scopes[i]);
    }
    source->count = count;
    if (is_nameless_region(source->frames[count - 1].function))
        source->around_region = function_around(unit, function);
}

void tg_source_at(struct tg_lines *lines, uint64_t offset, struct tg_source *source)
{
    static const struct tg_source nothing = {.count = 1, .may_be_fortran = true};
    *source = nothing;
    if (!lines || lines->has_failed)
        return;
    jmp_buf escape;
    when_out_of_memory = &escape;
    if (setjmp(escape) == 0) {
        read_source(lines, offset, source);
    } else {
        lines->has_failed = true;
        *source = nothing;
    }
    when_out_of_memory = NULL;
}
