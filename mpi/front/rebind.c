#include "front/rebind.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/array.h"
#include "core/map.h"
#include "front/backend.h"
#include "front/sites.h"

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
    struct tg_mpi_library mpi;
    struct tg_object ours;
    bool includes_exported;
    size_t skip, visited;
    bool in_fortran_binding;
};

/* Returns NULL for a name that is not to be redirected. */
static void *wrapper_for(const char *name, const struct rebinding *rebinding)
{
    bool is_profiling_name = rebinding->in_fortran_binding && name[0] == 'P';
    name += is_profiling_name ? 1 : 0;
    if (strncmp(name, "MPI", strlen("MPI")) != 0 ||
        (!is_profiling_name && !rebinding->includes_exported && tg_object_function(&rebinding->ours, name)))
        return NULL;
    /* Another library may have a function of this name, with handles of its own. */
    char other_name[64];
    snprintf(other_name, sizeof other_name, "P%s", name);
    if (!tg_object_function(&rebinding->mpi.object, other_name))
        return NULL;
    void *wrapper = tg_wrapper_of(name, rebinding->mpi.abi);
    if (wrapper || strncmp(name, "MPIX_", strlen("MPIX_")) != 0)
        return wrapper;
    snprintf(other_name, sizeof other_name, "MPI%s", name + strlen("MPIX"));
    return tg_wrapper_of(other_name, rebinding->mpi.abi);
}

static void rebind_one(const struct tg_object *tables, const Elf64_Rela *relocation,
                       const struct rebinding *rebinding)
{
    const Elf64_Sym *symbol = &tables->symbols[ELF64_R_SYM(relocation->r_info)];
    void *wrapper =
        symbol->st_shndx == SHN_UNDEF ? wrapper_for(tables->names + symbol->st_name, rebinding) : NULL;
    if (!wrapper)
        return;
    uintptr_t address = tables->base + relocation->r_offset, page_size = (uintptr_t)sysconf(_SC_PAGESIZE);
    void **word = tg_map_pointer(address), *page = tg_map_pointer(address / page_size * page_size);
    /* The dynamic linker has made a part of the table read-only (RELRO). */
    bool is_read_only = address >= tables->read_only_from && address < tables->read_only_to;
    /* A weak reference that is null stays so, since its object has not been given this MPI. */
    if (!*word || *word == wrapper ||
        (is_read_only && mprotect(page, page_size, PROT_READ | PROT_WRITE) != 0))
        return;
    *word = wrapper;
    if (is_read_only)
        mprotect(page, page_size, PROT_READ);
}

static bool is_fortran_binding(const struct dl_phdr_info *object)
{
    static const char *const names[] = {"libmpi_mpifh", "libmpi_usempi", "libmpifort", "libmpichfort"};
    for (size_t i = 0; i < TG_COUNT(names); i++)
        if (strstr(object->dlpi_name, names[i]))
            return true;
    return false;
}

static int rebind_object(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    struct rebinding *rebinding = context;
    if (rebinding->visited++ < rebinding->skip)
        return 0;
    struct tg_object tables = tg_object_read(object);
    if (!tables.symbols)
        return 0;
    rebinding->in_fortran_binding = is_fortran_binding(object);
    if (rebinding->in_fortran_binding || tables.symbols == rebinding->ours.symbols)
        tg_add_binding(object);
    for (size_t i = 0; tables.calls.items && i < tables.calls.count; i++)
        rebind_one(&tables, &tables.calls.items[i], rebinding);
    /* Code that was built with -fno-plt calls through the relocations of data. */
    for (size_t i = 0; tables.data.items && i < tables.data.count; i++)
        if (is_plain_address(&tables.data.items[i]))
            rebind_one(&tables, &tables.data.items[i], rebinding);
    return 0;
}

/* The dynamic linker counts the objects that it has ever loaded and unloaded. */
struct loads {
    unsigned long long added, removed;
};

static int count_loads(struct dl_phdr_info *object, size_t size, void *loads)
{
    (void)size;
    *(struct loads *)loads = (struct loads){object->dlpi_adds, object->dlpi_subs};
    return 1;
}

static void rebind(bool all)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static _Atomic unsigned long long added;
    static unsigned long long removed;
    static size_t done;
    struct loads loads = {0};
    dl_iterate_phdr(count_loads, &loads);
    if (!all && loads.added == added)
        return;
    int saved_errno = errno;
    pthread_mutex_lock(&lock);
    /* New objects come last, so the others can be skipped unless one has gone. */
    struct rebinding rebinding = {tg_mpi_library(), tg_own_object(), all,
                                  .skip = all || loads.removed != removed ? 0 : done};
    if (rebinding.mpi.object.symbols)
        dl_iterate_phdr(rebind_object, &rebinding);
    done = rebinding.visited;
    removed = loads.removed;
    added = loads.added;
    pthread_mutex_unlock(&lock);
    errno = saved_errno;
}

__attribute__((constructor)) void tg_mpi_rebind_new_objects(void)
{
    rebind(false);
}

void tg_mpi_rebind_all(void)
{
    rebind(true);
}
