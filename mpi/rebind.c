#include "rebind.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/map.h"

struct tables {
    const Elf64_Sym *symbols;
    const char *names;
    const Elf64_Rela *calls; /* the relocations of the procedure linkage table */
    size_t call_count;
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
            tables->calls = address_in(object, entry);
        else if (entry->d_tag == DT_PLTRELSZ)
            tables->call_count = entry->d_un.d_val / sizeof *tables->calls;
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

static int rebind_object(struct dl_phdr_info *object, size_t size, void *ours)
{
    (void)size;
    uintptr_t page_size = (uintptr_t)sysconf(_SC_PAGESIZE);
    struct tables tables = read_tables(object, page_size);
    for (size_t i = 0; tables.symbols && tables.names && tables.calls && i < tables.call_count; i++) {
        const Elf64_Sym *symbol = &tables.symbols[ELF64_R_SYM(tables.calls[i].r_info)];
        const char *name = tables.names + symbol->st_name;
        void *wrapper =
            symbol->st_shndx == SHN_UNDEF && strncmp(name, "MPI_", 4) == 0 ? dlsym(ours, name) : NULL;
        uintptr_t place = object->dlpi_addr + tables.calls[i].r_offset;
        void *page = tg_map_pointer(place / page_size * page_size);
        bool sealed = place >= tables.sealed_from && place < tables.sealed_to;
        if (!wrapper || (sealed && mprotect(page, page_size, PROT_READ | PROT_WRITE) != 0))
            continue;
        *(void **)tg_map_pointer(place) = wrapper;
        if (sealed)
            mprotect(page, page_size, PROT_READ);
    }
    return 0;
}

void tg_mpi_rebind(void)
{
    static const char anchor = 0;
    Dl_info self;
    void *ours = dladdr(&anchor, &self) ? dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (ours)
        dl_iterate_phdr(rebind_object, ours);
}
