/* An ELF file that is mapped for as long as the agent lives, and holds no descriptor. Opening it finds all
 * the parts that we read ourselves, so that any thread may use those without a lock. */
#ifndef TG_AGENT_STACKS_NATIVE_ELF_FILE_H
#define TG_AGENT_STACKS_NATIVE_ELF_FILE_H

#include <libelf.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>

struct tg_symbol_table {
    const Elf64_Sym *symbols;
    const char *names;
    size_t count, names_size;
};

/* The addresses from `start` up to, but not including, `end`. Both are 0 for none. */
struct tg_extent {
    uint64_t start, end;
};

enum {
    TG_MAX_BUILD_ID_TEXT = 129
};

/* A zeroed struct is a file that could not be read, and has nothing in it. */
struct tg_elf_file {
    Elf *elf;
    const uint8_t *image;
    size_t size;
    const Elf64_Phdr *segments;
    size_t segment_count;
    struct tg_symbol_table all_symbols, exported_symbols;
    struct tg_extent stubs; /* The procedure linkage tables lie here. */
    bool has_dwarf;
    char build_id[TG_MAX_BUILD_ID_TEXT];
    char *path;
    struct stat status;
};

bool tg_elf_open(struct tg_elf_file *file, const char *path);

/* On success the file owns the image, which was allocated. */
bool tg_elf_open_image(struct tg_elf_file *file, void *image, size_t size);

void tg_elf_close(struct tg_elf_file *file);

/* Returns false once the file has been overwritten in place. Reading it could then raise SIGBUS. */
bool tg_elf_is_intact(const struct tg_elf_file *file);

/* Opens the local file with this build id, which is given in hexadecimal digits. */
bool tg_elf_open_by_build_id(struct tg_elf_file *debug, const char *build_id);

/* Opens the local file that has the symbols and the DWARF which were stripped from the one at `path`. */
bool tg_elf_open_debug_file(struct tg_elf_file *debug, const struct tg_elf_file *file, const char *path);

void tg_format_build_id(char text[TG_MAX_BUILD_ID_TEXT], const void *bytes, ssize_t size);

/* Returns the bytes that are loaded at an address of the file, or NULL. */
const uint8_t *tg_elf_bytes(const struct tg_elf_file *file, uint64_t address, size_t size);

/* Returns the function around an address by the index of the unwind tables, which stripped code has too. */
struct tg_extent tg_elf_function_at(const struct tg_elf_file *file, uint64_t address);

const char *tg_symbol_name(const struct tg_symbol_table *table, const Elf64_Sym *symbol);

static inline bool tg_extent_holds(struct tg_extent extent, uint64_t address)
{
    return address >= extent.start && address < extent.end;
}

static inline int64_t tg_int32_at(const uint8_t *bytes)
{
    int32_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

#endif
