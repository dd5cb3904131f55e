#include "rebind.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/map.h"
#include "runtime/objects.h"
#include "runtime/session.h"
#include "symbols.h"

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

struct rebinding {
    const char *prefix; /* The names to rebind begin with this: "MPI_" or "PMPI_". */
    bool fortran_only;
    struct tg_object ours;
};

static void rebind_one(const struct tg_object *tables, const Elf64_Rela *relocation,
                       const struct rebinding *rebinding)
{
    const Elf64_Sym *symbol = &tables->symbols[ELF64_R_SYM(relocation->r_info)];
    const char *name = tables->names + symbol->st_name;
    size_t length = strlen(rebinding->prefix);
    if (symbol->st_shndx != SHN_UNDEF || strncmp(name, rebinding->prefix, length) != 0)
        return;
    void *wrapper = tg_object_function(&rebinding->ours, name + length - strlen("MPI_"));
    uintptr_t address = tables->base + relocation->r_offset, page_size = (uintptr_t)sysconf(_SC_PAGESIZE);
    void **word = tg_map_pointer(address), *page = tg_map_pointer(address / page_size * page_size);
    /* The dynamic linker has made a part of the table read-only (RELRO). */
    bool is_read_only = address >= tables->read_only_from && address < tables->read_only_to;
    if (!wrapper || *word == wrapper ||
        (is_read_only && mprotect(page, page_size, PROT_READ | PROT_WRITE) != 0))
        return;
    *word = wrapper;
    if (is_read_only)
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
    struct tg_object tables = tg_object_read(object);
    if (!tables.symbols)
        return 0;
    for (size_t i = 0; tables.calls.items && i < tables.calls.count; i++)
        rebind_one(&tables, &tables.calls.items[i], rebinding);
    /* Code that was built with -fno-plt calls through the relocations of data. */
    for (size_t i = 0; tables.data.items && i < tables.data.count; i++)
        if (is_plain_address(&tables.data.items[i]))
            rebind_one(&tables, &tables.data.items[i], rebinding);
    return 0;
}

static void rebind(const char *prefix, bool fortran_only)
{
    dl_iterate_phdr(rebind_object, &(struct rebinding){prefix, fortran_only, tg_own_object()});
}

static int count_fortran_binding(struct dl_phdr_info *object, size_t size, void *count)
{
    (void)size;
    if (is_fortran_binding(object))
        ++*(int *)count;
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

/* Fortran code may be loaded after MPI_Init. A program must convert a communicator before it passes one to
 * that code, and does so at the same point on every rank. So this is the moment to rebind. */
TG_EXPORT MPI_Fint MPI_Comm_c2f(MPI_Comm comm)
{
    static void *_Atomic hidden;
    if (!hidden)
        hidden = tg_mpi_next("MPI_Comm_c2f");
    tg_mpi_rebind_fortran();
    return ((__typeof__(MPI_Comm_c2f) *)hidden)(comm);
}
