#include "rebind.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/map.h"
#include "record/session.h"
#include "symbols.h"

struct tables {
    const Elf64_Sym *symbols;
    const char *names;
    struct relocations {
        const Elf64_Rela *items;
        size_t count;
    } calls, data; /* those of the procedure linkage table, and the rest: -fno-plt puts calls there */
    uintptr_t sealed_from, sealed_to; /* the pages that the linker has made read-only */
};

/* The dynamic linker relocates these entries on most processors, but not on all. */
static const void *address_in(const struct dl_phdr_info *object, const Elf64_Dyn *entry)
{
    return tg_map_pointer(entry->d_un.d_ptr +
                          (entry->d_un.d_ptr < object->dlpi_addr ? object->dlpi_addr : 0));
}

static void read_dynamic(const struct dl_phdr_info *object, const Elf64_Dyn *entry, struct tables *tables)
{
    for (; entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == DT_SYMTAB)
            tables->symbols = address_in(object, entry);
        else if (entry->d_tag == DT_STRTAB)
            tables->names = address_in(object, entry);
        else if (entry->d_tag == DT_JMPREL)
            tables->calls.items = address_in(object, entry);
        else if (entry->d_tag == DT_PLTRELSZ)
            tables->calls.count = entry->d_un.d_val / sizeof(Elf64_Rela);
        else if (entry->d_tag == DT_RELA)
            tables->data.items = address_in(object, entry);
        else if (entry->d_tag == DT_RELASZ)
            tables->data.count = entry->d_un.d_val / sizeof(Elf64_Rela);
    }
}

static struct tables read_tables(const struct dl_phdr_info *object, uintptr_t page_size)
{
    struct tables tables = {0};
    for (const Elf64_Phdr *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum;
         segment++) {
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_DYNAMIC) {
            read_dynamic(object, tg_map_pointer(start), &tables);
        } else if (segment->p_type == PT_GNU_RELRO) {
            tables.sealed_from = start / page_size * page_size;
            tables.sealed_to = (start + segment->p_memsz) / page_size * page_size;
        }
    }
    return tables;
}

/* Whether the relocation fills a word with a function's bare address. */
static bool is_plain_address(const Elf64_Rela *relocation)
{
    uint32_t type = ELF64_R_TYPE(relocation->r_info);
#if defined(__x86_64__)
    return type == R_X86_64_GLOB_DAT;
#elif defined(__aarch64__)
    return type == R_AARCH64_GLOB_DAT && relocation->r_addend == 0;
#else
    return type == R_PPC64_GLOB_DAT && relocation->r_addend == 0;
#endif
}

static void *own_library(void)
{
    static const char anchor = 0;
    Dl_info self;
    return dladdr(&anchor, &self) ? dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
}

struct rebinding {
    const char *prefix; /* of the names to rebind, which ends in MPI_ */
    bool fortran_only;
    void *ours;
};

static void rebind_one(const struct dl_phdr_info *object, const struct tables *tables,
                       const Elf64_Rela *relocation, const struct rebinding *rebinding)
{
    const Elf64_Sym *symbol = &tables->symbols[ELF64_R_SYM(relocation->r_info)];
    const char *name = tables->names + symbol->st_name;
    size_t length = strlen(rebinding->prefix);
    if (symbol->st_shndx != SHN_UNDEF || strncmp(name, rebinding->prefix, length) != 0)
        return;
    void *wrapper = dlsym(rebinding->ours, name + length - strlen("MPI_"));
    uintptr_t place = object->dlpi_addr + relocation->r_offset, page_size = (uintptr_t)sysconf(_SC_PAGESIZE);
    void **word = tg_map_pointer(place), *page = tg_map_pointer(place / page_size * page_size);
    bool sealed = place >= tables->sealed_from && place < tables->sealed_to;
    if (!wrapper || *word == wrapper || (sealed && mprotect(page, page_size, PROT_READ | PROT_WRITE) != 0))
        return;
    *word = wrapper;
    if (sealed)
        mprotect(page, page_size, PROT_READ);
}

static bool is_fortran_binding(const struct dl_phdr_info *object)
{
    return strstr(object->dlpi_name, "libmpi_mpifh") || strstr(object->dlpi_name, "libmpi_usempi");
}

static int rebind_object(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    const struct rebinding *rebinding = context;
    if (rebinding->fortran_only && !is_fortran_binding(object))
        return 0;
    struct tables tables = read_tables(object, (uintptr_t)sysconf(_SC_PAGESIZE));
    if (!tables.symbols || !tables.names)
        return 0;
    for (size_t i = 0; tables.calls.items && i < tables.calls.count; i++)
        rebind_one(object, &tables, &tables.calls.items[i], rebinding);
    for (size_t i = 0; tables.data.items && i < tables.data.count; i++)
        if (is_plain_address(&tables.data.items[i]))
            rebind_one(object, &tables, &tables.data.items[i], rebinding);
    return 0;
}

static void rebind(const char *prefix, bool fortran_only)
{
    struct rebinding rebinding = {prefix, fortran_only, own_library()};
    if (rebinding.ours)
        dl_iterate_phdr(rebind_object, &rebinding);
    dlerror(); /* the names that we do not wrap are no error of the program's */
}

static int count_fortran_binding(struct dl_phdr_info *object, size_t size, void *count)
{
    (void)size;
    *(int *)count += is_fortran_binding(object);
    return 0;
}

__attribute__((constructor)) void tg_mpi_rebind_fortran(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static _Atomic int rebound;
    int saved_errno = errno, loaded = 0;
    dl_iterate_phdr(count_fortran_binding, &loaded);
    if (loaded != rebound) {
        pthread_mutex_lock(&lock);
        rebind("PMPI_", true);
        rebound = loaded;
        pthread_mutex_unlock(&lock);
    }
    errno = saved_errno;
}

void tg_mpi_rebind(void)
{
    rebind("MPI_", false);
    tg_mpi_rebind_fortran();
}

/* A program hands a communicator to Fortran after loading that code, and at the same point on every rank. */
TG_EXPORT MPI_Fint MPI_Comm_c2f(MPI_Comm comm)
{
    static void *_Atomic hidden;
    if (!hidden)
        hidden = tg_mpi_next("MPI_Comm_c2f");
    tg_mpi_rebind_fortran();
    return ((__typeof__(MPI_Comm_c2f) *)hidden)(comm);
}
