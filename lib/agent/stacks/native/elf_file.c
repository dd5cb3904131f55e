#include "agent/stacks/native/elf_file.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "core/array.h"
#include "core/files.h"

#define DEBUG_FOLDER "/usr/lib/debug"

static void start_libelf(void)
{
    elf_version(EV_CURRENT);
}

static void need_libelf(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_libelf);
}

static struct tg_symbol_table read_symbol_table(Elf *elf, Elf_Scn *section, const Elf64_Shdr *header)
{
    const Elf_Data *symbols = elf_getdata(section, NULL);
    const Elf_Data *names = elf_getdata(elf_getscn(elf, header->sh_link), NULL);
    if (!symbols || !symbols->d_buf || !names || !names->d_buf || names->d_size == 0 ||
        ((const char *)names->d_buf)[names->d_size - 1] != '\0')
        return (struct tg_symbol_table){0};
    return (struct tg_symbol_table){symbols->d_buf, names->d_buf, symbols->d_size / sizeof(Elf64_Sym),
                                    names->d_size};
}

static void note_stubs(struct tg_extent *stubs, const Elf64_Shdr *header)
{
    enum {
        MAX_PADDING = 64
    };
    if (stubs->end == 0)
        *stubs = (struct tg_extent){header->sh_addr, header->sh_addr};
    if (header->sh_addr - stubs->end < MAX_PADDING)
        stubs->end = header->sh_addr + header->sh_size;
}

static void read_sections(struct tg_elf_file *file)
{
    size_t names;
    if (elf_getshdrstrndx(file->elf, &names) != 0)
        return;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        const Elf64_Shdr *header = elf64_getshdr(section);
        const char *name = header ? elf_strptr(file->elf, names, header->sh_name) : NULL;
        if (!name || header->sh_type == SHT_NOBITS)
            continue;
        if (header->sh_type == SHT_SYMTAB)
            file->all_symbols = read_symbol_table(file->elf, section, header);
        else if (header->sh_type == SHT_DYNSYM)
            file->exported_symbols = read_symbol_table(file->elf, section, header);
        else if (strncmp(name, ".plt", 4) == 0)
            note_stubs(&file->stubs, header);
        else if (strcmp(name, ".debug_info") == 0 || strcmp(name, ".zdebug_info") == 0)
            file->has_dwarf = true;
    }
}

void tg_format_build_id(char text[TG_MAX_BUILD_ID_TEXT], const void *bytes, ssize_t size)
{
    text[0] = '\0';
    for (ssize_t i = 0; i < size && i < TG_MAX_BUILD_ID_TEXT / 2; i++)
        snprintf(text + 2 * i, 3, "%02x", ((const uint8_t *)bytes)[i]);
}

static bool read_parts(struct tg_elf_file *file)
{
    file->image = (const uint8_t *)elf_rawfile(file->elf, &file->size);
    if (!file->image || !elf64_getehdr(file->elf)) {
        tg_elf_close(file);
        return false;
    }
    file->segments = elf64_getphdr(file->elf);
    if (!file->segments || elf_getphdrnum(file->elf, &file->segment_count) != 0)
        file->segment_count = 0;
    read_sections(file);
    const void *build_id = NULL;
    ssize_t size = dwelf_elf_gnu_build_id(file->elf, &build_id);
    tg_format_build_id(file->build_id, build_id, size);
    return true;
}

bool tg_elf_open(struct tg_elf_file *file, const char *path)
{
    need_libelf();
    *file = (struct tg_elf_file){0};
    /* Merely opening a device can have effects. */
    if (stat(path, &file->status) != 0 || !S_ISREG(file->status.st_mode))
        return false;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    file->elf = elf_begin(descriptor, ELF_C_READ_MMAP, NULL);
    elf_cntl(file->elf, ELF_C_FDDONE);
    close(descriptor);
    file->path = strdup(path);
    return read_parts(file);
}

bool tg_elf_open_image(struct tg_elf_file *file, void *image, size_t size)
{
    need_libelf();
    *file = (struct tg_elf_file){.elf = elf_memory(image, size)};
    return read_parts(file);
}

void tg_elf_close(struct tg_elf_file *file)
{
    elf_end(file->elf);
    free(file->path);
    *file = (struct tg_elf_file){0};
}

bool tg_elf_is_intact(const struct tg_elf_file *file)
{
    struct stat now;
    if (!file->path || stat(file->path, &now) != 0 || now.st_ino != file->status.st_ino)
        return true;
    return now.st_size == file->status.st_size && now.st_mtim.tv_sec == file->status.st_mtim.tv_sec &&
           now.st_mtim.tv_nsec == file->status.st_mtim.tv_nsec;
}

/* A debug file of another build would give wrong names. */
static bool open_if_matching(struct tg_elf_file *debug, const char *path, const char *build_id, uint32_t crc)
{
    if (!tg_elf_open(debug, path))
        return false;
    bool matches =
        *build_id ? strcmp(debug->build_id, build_id) == 0 : crc32_z(0, debug->image, debug->size) == crc;
    if (matches && (debug->has_dwarf || debug->all_symbols.count > 0))
        return true;
    tg_elf_close(debug);
    return false;
}

bool tg_elf_open_by_build_id(struct tg_elf_file *debug, const char *build_id)
{
    return *build_id &&
           open_if_matching(
               debug, tg_path_format(DEBUG_FOLDER "/.build-id/%.2s/%s.debug", build_id, build_id + 2).text,
               build_id, 0);
}

bool tg_elf_open_debug_file(struct tg_elf_file *debug, const struct tg_elf_file *file, const char *path)
{
    if (tg_elf_open_by_build_id(debug, file->build_id))
        return true;
    GElf_Word crc;
    const char *link = dwelf_elf_gnu_debuglink(file->elf, &crc);
    static const struct {
        const char *before, *after;
    } folders[] = {{"", ""}, {"", "/.debug"}, {DEBUG_FOLDER, ""}};
    for (size_t i = 0; link && i < TG_COUNT(folders); i++) {
        struct tg_path candidate =
            tg_path_format("%s%s%s/%s", folders[i].before, tg_path_folder(path).text, folders[i].after, link);
        if (strcmp(candidate.text, path) != 0 && open_if_matching(debug, candidate.text, file->build_id, crc))
            return true;
    }
    return false;
}

const uint8_t *tg_elf_bytes(const struct tg_elf_file *file, uint64_t address, size_t size)
{
    for (size_t i = 0; i < file->segment_count; i++) {
        const Elf64_Phdr *segment = &file->segments[i];
        uint64_t within = address - segment->p_vaddr, offset = segment->p_offset + within;
        if (segment->p_type == PT_LOAD && within < segment->p_filesz && size <= segment->p_filesz - within)
            return offset <= file->size && size <= file->size - offset ? file->image + offset : NULL;
    }
    return NULL;
}

/* libdw searches this index too, but does not tell where the function starts. All linkers write it alike:
 *
 *     | version and encodings | .eh_frame | count | start, entry | start, entry | ...      4 bytes each
 *     an entry:  | length | common entry | start | size | ...                                            */
static struct tg_extent search_index(const struct tg_elf_file *file, uint64_t index, uint64_t address)
{
    static const uint8_t usual[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                    DW_EH_PE_datarel | DW_EH_PE_sdata4};
    const uint8_t *header = tg_elf_bytes(file, index, 12);
    if (!header || memcmp(header, usual, sizeof usual) != 0)
        return (struct tg_extent){0};
    size_t low = 0, high = (uint32_t)tg_int32_at(header + 8);
    const uint8_t *rows = tg_elf_bytes(file, index + 12, high * 8);
    while (rows && low < high) {
        size_t middle = low + (high - low) / 2;
        if (index + tg_int32_at(rows + middle * 8) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == 0)
        return (struct tg_extent){0};
    uint64_t start = index + tg_int32_at(rows + low * 8 - 8), entry = index + tg_int32_at(rows + low * 8 - 4);
    const uint8_t *range = tg_elf_bytes(file, entry + 8, 8);
    if (!range || entry + 8 + tg_int32_at(range) != start || address >= start + tg_int32_at(range + 4))
        return (struct tg_extent){0};
    return (struct tg_extent){start, start + tg_int32_at(range + 4)};
}

struct tg_extent tg_elf_function_at(const struct tg_elf_file *file, uint64_t address)
{
    for (size_t i = 0; i < file->segment_count; i++)
        if (file->segments[i].p_type == PT_GNU_EH_FRAME)
            return search_index(file, file->segments[i].p_vaddr, address);
    return (struct tg_extent){0};
}

const char *tg_symbol_name(const struct tg_symbol_table *table, const Elf64_Sym *symbol)
{
    return symbol->st_name < table->names_size ? table->names + symbol->st_name : "";
}
