#include "agent/stacks/native/space.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "agent/stacks/native/machine.h"
#include "agent/stacks/native/owners.h"
#include "core/array.h"
#include "core/clock.h"
#include "core/files.h"
#include "core/map.h"

#define DELETED " (deleted)"
#define GENERATED_CODE "[generated code]"

enum {
    CACHE_SIZE = 4096,
    /* After a reading of the mappings that did not help, the next waits for so many times what it took. */
    PAUSE_FACTOR = 2000,
};

#define MAX_PAUSE (5 * TG_SECOND)
/* After dlclose, another library can take the same addresses. So a region in use is checked this often. */
#define OWN_CODE_CHECK_PERIOD (100 * TG_MILLISECOND)
#define LIBRARY_CHECK_PERIOD (2 * TG_SECOND)

struct region {
    struct tg_mapping mapping;
    struct tg_module *module; /* It is NULL until the region is first used. */
    uint64_t bias;
    int64_t trusted_until;
};

struct regions {
    struct region *items;
    size_t count, capacity;
};

struct tg_address_space {
    pid_t process;
    struct regions regions;
    int64_t now, next_reading;
    struct tg_code *cache; /* Each address has one slot, which it takes from any other. */
};

static void free_regions(struct regions *regions)
{
    for (size_t i = 0; i < regions->count; i++)
        free(regions->items[i].mapping.path);
    free(regions->items);
}

static void cut_deleted(char *path)
{
    size_t length = strlen(path), mark = strlen(DELETED);
    if (length > mark && strcmp(path + length - mark, DELETED) == 0)
        path[length - mark] = '\0';
}

/* Returns false for a mapping that holds no code. */
static bool parse_mapping(char *line, struct tg_mapping *mapping)
{
    const char *rights = strchr(line, ' ');
    if (!rights || strnlen(rights, 5) < 5 || rights[3] != 'x')
        return false;
    char *next;
    mapping->start = strtoull(line, &next, 16);
    mapping->end = strtoull(next + 1, NULL, 16);
    mapping->file_offset = strtoull(rights + 5, &next, 16);
    mapping->device = strtoull(next, &next, 16) << 32;
    mapping->device |= strtoull(next + (*next == ':'), &next, 16);
    mapping->inode = strtoull(next, &next, 10);
    next += strspn(next, " ");
    next[strcspn(next, "\n")] = '\0';
    cut_deleted(next);
    mapping->path = strdup(mapping->inode || strcmp(next, TG_VDSO) == 0 ? next : GENERATED_CODE);
    return mapping->path != NULL;
}

/* A process that has ended shows no mappings, and then the last ones that were seen stay. */
static void read_regions(struct tg_address_space *space)
{
    FILE *file = fopen(tg_path_format("/proc/%d/maps", space->process).text, "re");
    if (!file)
        return;
    struct regions regions = {0};
    char *line = NULL;
    size_t size = 0;
    while (getline(&line, &size, file) > 0 && TG_TRY_RESERVE(regions, regions.count + 1)) {
        struct region region = {.trusted_until = space->now + OWN_CODE_CHECK_PERIOD};
        if (parse_mapping(line, &region.mapping))
            regions.items[regions.count++] = region;
    }
    bool is_whole = regions.count > 0 && !ferror(file);
    free(line);
    fclose(file);
    free_regions(is_whole ? &space->regions : &regions);
    if (is_whole)
        space->regions = regions;
}

static struct region *find_region(const struct tg_address_space *space, uint64_t address)
{
    size_t low = 0, high = space->regions.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        struct region *region = &space->regions.items[middle];
        if (address < region->mapping.start)
            high = middle;
        else if (address >= region->mapping.end)
            low = middle + 1;
        else
            return region;
    }
    return NULL;
}

/* One link costs a hundredth of the whole list. */
static bool is_still_mapped(const struct tg_address_space *space, const struct tg_mapping *mapping)
{
    char link[96];
    struct tg_path target;
    snprintf(link, sizeof link, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, space->process, mapping->start,
             mapping->end);
    ssize_t length = readlink(link, target.text, sizeof target.text - 1);
    if (length < 0)
        return false;
    target.text[length] = '\0';
    cut_deleted(target.text);
    return strcmp(target.text, mapping->path) == 0;
}

static bool is_trusted(const struct tg_address_space *space, struct region *region)
{
    if (space->now < region->trusted_until)
        return true;
    if (region->module && !tg_elf_is_intact(&region->module->file))
        region->module = NULL;
    bool is_own = !region->module || region->module->owner == TG_OWN_CODE;
    if (region->mapping.inode && !is_still_mapped(space, &region->mapping))
        return false;
    region->trusted_until = space->now + (is_own ? OWN_CODE_CHECK_PERIOD : LIBRARY_CHECK_PERIOD);
    return true;
}

static uint64_t identity_of(const struct region *region)
{
    return region ? tg_hash_mix(region->mapping.start, region->mapping.inode) : 0;
}

/* A reading that finds a new library is free, since a process loads only so many. */
static struct region *current_region(struct tg_address_space *space, uint64_t address)
{
    struct region *region = find_region(space, address);
    if (region && is_trusted(space, region))
        return region;
    if (space->now < space->next_reading) {
        if (region)
            region->trusted_until = space->next_reading;
        return region;
    }
    uint64_t before = identity_of(region);
    int64_t start = tg_now();
    read_regions(space);
    region = find_region(space, address);
    if (!region || !region->mapping.inode || identity_of(region) == before)
        space->next_reading = start + TG_MIN((tg_now() - start) * PAUSE_FACTOR, MAX_PAUSE);
    return region;
}

static bool open_region(const struct tg_address_space *space, struct region *region)
{
    if (region && !region->module) {
        region->module = tg_module_of_mapping(space->process, &region->mapping);
        region->bias = region->module ? tg_module_bias(region->module, &region->mapping) : 0;
    }
    return region && region->module;
}

/* Generated code comes and goes, so all of it is one spot. */
static uint64_t offset_in(const struct region *region, uint64_t address)
{
    return region->mapping.inode || region->module->file.elf ? address - region->bias : 0;
}

struct tg_address_space *tg_address_space_open(pid_t process)
{
    struct tg_address_space *space = tg_allocate(1, sizeof *space);
    space->process = process;
    tg_address_space_wake(space);
    read_regions(space);
    return space;
}

void tg_address_space_close(struct tg_address_space *space)
{
    if (!space)
        return;
    free_regions(&space->regions);
    free(space->cache);
    free(space);
}

void tg_address_space_wake(struct tg_address_space *space)
{
    space->now = tg_now();
}

struct tg_extent tg_code_around(struct tg_address_space *space, uint64_t address)
{
    const struct region *region = find_region(space, address);
    return region ? (struct tg_extent){region->mapping.start, region->mapping.end} : (struct tg_extent){0};
}

struct tg_code tg_code_at(struct tg_address_space *space, uint64_t address)
{
    struct region *region = current_region(space, address);
    if (!space->cache)
        space->cache = calloc(CACHE_SIZE, sizeof *space->cache);
    if (!open_region(space, region) || !space->cache)
        return (struct tg_code){0};
    struct tg_module *module = region->module;
    uint64_t offset = offset_in(region, address);
    struct tg_code *code = &space->cache[tg_hash_mix(0, address) % CACHE_SIZE];
    if (code->module != module || code->offset != offset)
        *code = (struct tg_code){module, offset, tg_elf_function_at(&module->file, offset).start,
                                 tg_unwind_rule_at(module, offset),
                                 tg_call_before(&module->file, offset + 1).exists};
    return *code;
}

uint64_t tg_spot_of_call(struct tg_address_space *space, uint64_t return_address)
{
    tg_address_space_wake(space);
    struct region *region = return_address ? current_region(space, return_address - 1) : NULL;
    if (!open_region(space, region))
        return 0;
    return tg_spot_in(region->module, offset_in(region, return_address - 1)) | TG_EXACT_SPOT;
}

static struct tg_symbol find_in_table(const struct region *region, const struct tg_symbol_table *table,
                                      const char *name)
{
    for (size_t i = 0; i < table->count; i++) {
        const Elf64_Sym *symbol = &table->symbols[i];
        if (symbol->st_shndx != SHN_UNDEF && strcmp(tg_symbol_name(table, symbol), name) == 0)
            return (struct tg_symbol){symbol->st_value + region->bias,
                                      tg_spot_in(region->module, symbol->st_value), symbol->st_size};
    }
    return (struct tg_symbol){0};
}

struct tg_symbol tg_find_symbol(struct tg_address_space *space, const char *name)
{
    struct tg_path executable = {""};
    if (readlink(tg_path_format("/proc/%d/exe", space->process).text, executable.text,
                 sizeof executable.text - 1) > 0)
        cut_deleted(executable.text);
    struct tg_symbol symbol = {0};
    /* The executable lies lowest, so its copy of a library's variable is found first. */
    for (size_t i = 0; i < space->regions.count && !symbol.address; i++) {
        struct region *region = &space->regions.items[i];
        const char *path = region->mapping.path;
        if ((strcmp(path, executable.text) != 0 && tg_owner_of_path(path) != TG_INTERPRETER_CODE) ||
            !open_region(space, region))
            continue;
        symbol = find_in_table(region, &region->module->file.exported_symbols, name);
        if (!symbol.address)
            symbol = find_in_table(region, &region->module->file.all_symbols, name);
    }
    return symbol;
}
