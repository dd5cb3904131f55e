#include "executable.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/array.h"

static int check_runnable(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || access(path, X_OK) != 0)
        return errno;
    return S_ISREG(status.st_mode) ? 0 : EACCES;
}

static int find(const char *name, struct tg_path *path)
{
    *path = tg_path_format("%s", name);
    if (strchr(name, '/') || !*name)
        return check_runnable(name);
    int cause = ENOENT;
    const char *folders = getenv("PATH");
    folders = folders ? folders : "/bin:/usr/bin";
    do {
        int length = (int)strcspn(folders, ":");
        *path = tg_path_format("%.*s%s%s", length, folders, length > 0 ? "/" : "", name);
        int result = check_runnable(path->text);
        if (result == 0)
            return 0;
        cause = result == EACCES ? EACCES : cause;
        folders += length;
    } while (*folders++);
    return cause;
}

/* Finds the first segment of this type. For PT_LOAD, it finds the one that holds `address`. */
static bool find_segment(int file, const Elf64_Ehdr *header, Elf64_Word type, Elf64_Addr address,
                         Elf64_Phdr *segment)
{
    for (size_t i = 0; i < header->e_phnum &&
                       tg_read_at(file, segment, sizeof *segment, header->e_phoff + i * sizeof *segment);
         i++)
        if (segment->p_type == type && (type != PT_LOAD || address - segment->p_vaddr < segment->p_filesz))
            return true;
    return false;
}

static bool next_entry(int file, const Elf64_Phdr *dynamic, Elf64_Sxword tag, size_t *index, Elf64_Dyn *entry)
{
    while (tg_read_at(file, entry, sizeof *entry, dynamic->p_offset + (*index)++ * sizeof *entry) &&
           entry->d_tag != DT_NULL)
        if (entry->d_tag == tag)
            return true;
    return false;
}

static bool is_mpi_library(const char *name)
{
    static const char *const prefixes[] = {"libmpi.", "libmpi_", "libmpich", "libmpifort"};
    for (size_t i = 0; i < TG_COUNT(prefixes); i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

static void read_libraries(int file, struct tg_executable *executable)
{
    Elf64_Ehdr header;
    Elf64_Phdr dynamic, loaded;
    Elf64_Dyn entry;
    if (!tg_read_at(file, &header, sizeof header, 0) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
        header.e_ident[EI_CLASS] != ELFCLASS64)
        return;
    executable->is_static = !find_segment(file, &header, PT_INTERP, 0, &loaded);
    if (!find_segment(file, &header, PT_DYNAMIC, 0, &dynamic) ||
        !next_entry(file, &dynamic, DT_STRTAB, &(size_t){0}, &entry) ||
        !find_segment(file, &header, PT_LOAD, entry.d_un.d_ptr, &loaded))
        return;
    uint64_t strings = entry.d_un.d_ptr - loaded.p_vaddr + loaded.p_offset;
    for (size_t index = 0; next_entry(file, &dynamic, DT_NEEDED, &index, &entry);) {
        char name[12] = "";
        tg_read_at(file, name, sizeof name - 1, strings + entry.d_un.d_val);
        executable->links_mpi |= is_mpi_library(name);
    }
}

int tg_executable_inspect(const char *name, struct tg_executable *executable)
{
    *executable = (struct tg_executable){0};
    struct tg_path path;
    int cause = find(name, &path);
    int file = cause ? -1 : open(path.text, O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        read_libraries(file, executable);
        close(file);
    }
    return cause;
}
