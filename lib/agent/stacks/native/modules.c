#include "agent/stacks/native/modules.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "agent/stacks/native.h"
#include "agent/stacks/native/owners.h"
#include "core/array.h"
#include "core/files.h"
#include "core/map.h"

enum {
    MAX_MODULES = 8192,
    MAX_COPIED_BYTES = 64 << 20, /* This is for all the modules that are copied from memory. */
    HEADER_BYTES = 1024,         /* A file's first bytes hold its segments and its build id. */
};

static struct {
    pthread_mutex_t lock;
    struct tg_module *_Atomic by_number[MAX_MODULES];
    struct tg_map number_of_file;
    uint16_t last;
    size_t copied_bytes;
} modules = {.lock = PTHREAD_MUTEX_INITIALIZER};

static bool read_memory(pid_t process, uint64_t address, void *data, size_t size)
{
    struct iovec here = {data, size}, there = {tg_map_pointer(address), size};
    return process_vm_readv(process, &here, 1, &there, 1, 0) == (ssize_t)size;
}

/* Returns what is added to the file's addresses, by the executable segment that the mapping shows. */
static uint64_t bias_of(const Elf64_Phdr *segments, size_t count, const struct tg_mapping *mapping)
{
    uint64_t bias = mapping->start - mapping->file_offset;
    uint64_t mapped_end = mapping->file_offset + (mapping->end - mapping->start);
    for (const Elf64_Phdr *segment = segments; count-- > 0; segment++)
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X && segment->p_offset < mapped_end &&
            segment->p_offset + segment->p_filesz > mapping->file_offset)
            return bias + segment->p_offset - segment->p_vaddr;
    return bias;
}

uint64_t tg_module_bias(const struct tg_module *module, const struct tg_mapping *mapping)
{
    return bias_of(module->file.segments, module->file.segment_count, mapping);
}

/* The path may lead to a newer file by now. Layered file systems can show another inode for the right one. */
static bool open_if_mapped(struct tg_elf_file *file, const char *path, pid_t process,
                           const struct tg_mapping *mapping)
{
    if (!tg_elf_open(file, path))
        return false;
    if (file->status.st_ino == mapping->inode)
        return true;
    uint8_t header[HEADER_BYTES];
    if (*file->build_id && file->size >= sizeof header &&
        read_memory(process, bias_of(file->segments, file->segment_count, mapping), header, sizeof header) &&
        memcmp(header, file->image, sizeof header) == 0)
        return true;
    tg_elf_close(file);
    return false;
}

/* The process may have ended, have another root, or run a file that was deleted. */
static bool open_from_disk(struct tg_elf_file *file, pid_t process, const struct tg_mapping *mapping)
{
    return open_if_mapped(file, mapping->path, process, mapping) ||
           open_if_mapped(file, tg_path_format("/proc/%d/root%s", process, mapping->path).text, process,
                          mapping) ||
           open_if_mapped(file, tg_path_format("/proc/%d/exe", process).text, process, mapping) ||
           open_if_mapped(file,
                          tg_path_format("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, process, mapping->start,
                                         mapping->end)
                              .text,
                          process, mapping);
}

static void open_from_memory(struct tg_elf_file *file, pid_t process, uint64_t start, size_t size,
                             bool has_sections)
{
    bool fits = size >= sizeof(Elf64_Ehdr) && size <= MAX_COPIED_BYTES - modules.copied_bytes;
    Elf64_Ehdr *image = fits ? malloc(size) : NULL;
    if (image && read_memory(process, start, image, size)) {
        if (!has_sections)
            image->e_shoff = image->e_shnum = image->e_shstrndx = 0;
        if (tg_elf_open_image(file, image, size)) {
            modules.copied_bytes += size;
            return;
        }
    }
    free(image);
}

/* A deleted library's code and unwind tables are still in memory, usually laid out as in the file. */
static void open_deleted_library(struct tg_elf_file *file, pid_t process, const struct tg_mapping *mapping)
{
    struct {
        Elf64_Ehdr header;
        Elf64_Phdr segments[HEADER_BYTES / sizeof(Elf64_Phdr)];
    } first;
    uint64_t start = mapping->start - mapping->file_offset, size = 0;
    if (!read_memory(process, start, &first, sizeof first) || memcmp(&first, ELFMAG, SELFMAG) != 0 ||
        first.header.e_phoff != sizeof first.header)
        return;
    for (size_t i = 0; i < TG_MIN(first.header.e_phnum, TG_COUNT(first.segments)); i++) {
        const Elf64_Phdr *segment = &first.segments[i];
        if (segment->p_type != PT_LOAD || segment->p_flags & PF_W)
            continue;
        if (segment->p_vaddr != segment->p_offset)
            return;
        size = TG_MAX(size, segment->p_offset + segment->p_filesz);
    }
    open_from_memory(file, process, start, size, false);
}

static struct tg_module *open_module(pid_t process, const struct tg_mapping *mapping)
{
    struct tg_module *module = modules.last + 1 < MAX_MODULES ? calloc(1, sizeof *module) : NULL;
    if (!module || !(module->path = strdup(mapping->path))) {
        free(module);
        return NULL;
    }
    module->number = ++modules.last;
    module->owner = tg_owner_of_path(module->path);
    pthread_mutex_init(&module->cfi_lock, NULL);
    if (strcmp(mapping->path, TG_VDSO) == 0)
        open_from_memory(&module->file, process, mapping->start, mapping->end - mapping->start, true);
    else if (mapping->inode && !open_from_disk(&module->file, process, mapping))
        open_deleted_library(&module->file, process, mapping);
    if (module->file.elf) {
        module->cfi = dwarf_getcfi_elf(module->file.elf);
        if (!module->file.has_dwarf)
            tg_elf_open_debug_file(&module->debug_file, &module->file, module->path);
    }
    modules.by_number[module->number] = module;
    return module;
}

struct tg_module *tg_module_of_mapping(pid_t process, const struct tg_mapping *mapping)
{
    uint64_t key =
        tg_hash_bytes(tg_hash_mix(mapping->device, mapping->inode), mapping->path, strlen(mapping->path));
    pthread_mutex_lock(&modules.lock);
    uint64_t *number = tg_map_try_add(&modules.number_of_file, key);
    struct tg_module *module = number ? modules.by_number[*number] : NULL;
    if (number && (!module || !tg_elf_is_intact(&module->file))) {
        module = open_module(process, mapping);
        *number = module ? module->number : 0;
    }
    pthread_mutex_unlock(&modules.lock);
    return module;
}

struct tg_module *tg_module_of_spot(uint64_t spot)
{
    uint64_t number = spot >> TG_OFFSET_BITS;
    return number < MAX_MODULES ? modules.by_number[number] : NULL;
}

enum tg_owner tg_owner_of_module(uint64_t spot)
{
    const struct tg_module *module = tg_module_of_spot(spot);
    return module ? module->owner : TG_OWN_CODE;
}
