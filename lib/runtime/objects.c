#include "runtime/objects.h"

#include <string.h>
#include <unistd.h>

#include "core/map.h"

/* The dynamic linker relocates these entries on most processors, but not on all. */
static const void *address_in(const struct dl_phdr_info *info, const Elf64_Dyn *entry)
{
    return tg_map_pointer(entry->d_un.d_ptr + (entry->d_un.d_ptr < info->dlpi_addr ? info->dlpi_addr : 0));
}

static void read_dynamic(const struct dl_phdr_info *info, const Elf64_Dyn *entry, struct tg_object *object)
{
    for (; entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == DT_SYMTAB)
            object->symbols = address_in(info, entry);
        else if (entry->d_tag == DT_STRTAB)
            object->names = address_in(info, entry);
        else if (entry->d_tag == DT_GNU_HASH)
            object->gnu_hash = address_in(info, entry);
        else if (entry->d_tag == DT_HASH)
            object->old_hash = address_in(info, entry);
        else if (entry->d_tag == DT_JMPREL)
            object->calls.items = address_in(info, entry);
        else if (entry->d_tag == DT_PLTRELSZ)
            object->calls.count = entry->d_un.d_val / sizeof(Elf64_Rela);
        else if (entry->d_tag == DT_RELA)
            object->data.items = address_in(info, entry);
        else if (entry->d_tag == DT_RELASZ)
            object->data.count = entry->d_un.d_val / sizeof(Elf64_Rela);
    }
}

struct tg_object tg_object_read(const struct dl_phdr_info *info)
{
    uintptr_t page_size = (uintptr_t)sysconf(_SC_PAGESIZE);
    struct tg_object object = {.base = info->dlpi_addr};
    for (const Elf64_Phdr *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum;
         segment++) {
        uintptr_t start = info->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_DYNAMIC) {
            read_dynamic(info, tg_map_pointer(start), &object);
        } else if (segment->p_type == PT_GNU_RELRO) {
            object.read_only_from = start / page_size * page_size;
            object.read_only_to = (start + segment->p_memsz) / page_size * page_size;
        }
    }
    object.symbols = object.names ? object.symbols : NULL;
    return object;
}

static int read_if_own(struct dl_phdr_info *info, size_t size, void *own)
{
    (void)size;
    for (const Elf64_Phdr *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum;
         segment++) {
        if (segment->p_type == PT_LOAD &&
            (uintptr_t)read_if_own - info->dlpi_addr - segment->p_vaddr < segment->p_memsz) {
            *(struct tg_object *)own = tg_object_read(info);
            return 1;
        }
    }
    return 0;
}

struct tg_object tg_own_object(void)
{
    struct tg_object own = {0};
    dl_iterate_phdr(read_if_own, &own);
    return own;
}

static void *address_if_named(const struct tg_object *object, uint32_t index, const char *name)
{
    const Elf64_Sym *symbol = &object->symbols[index];
    bool fits = symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
                strcmp(object->names + symbol->st_name, name) == 0;
    return fits ? tg_map_pointer(object->base + symbol->st_value) : NULL;
}

/* A GNU hash table has four counts, a Bloom filter, the buckets, and then a word for each symbol. That word
 * is odd at the end of a chain. */
static void *find_by_gnu_hash(const struct tg_object *object, const char *name)
{
    uint32_t bucket_count = object->gnu_hash[0], first_symbol = object->gnu_hash[1], hash = 5381;
    const uint32_t *buckets = object->gnu_hash + 4 + 2 * (size_t)object->gnu_hash[2],
                   *chains = buckets + bucket_count;
    for (const char *next = name; *next; next++)
        hash = hash * 33 + (unsigned char)*next;
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index >= first_symbol && index > 0;
         index++) {
        void *found = address_if_named(object, index, name);
        if (found || chains[index - first_symbol] & 1)
            return found;
    }
    return NULL;
}

void *tg_object_function(const struct tg_object *object, const char *name)
{
    if (object->symbols && object->gnu_hash)
        return find_by_gnu_hash(object, name);
    void *found = NULL;
    for (uint32_t i = 0; !found && object->symbols && object->old_hash && i < object->old_hash[1]; i++)
        found = address_if_named(object, i, name);
    return found;
}

bool tg_object_find_all(const struct dl_phdr_info *info, const struct tg_wanted_function *functions,
                        size_t count)
{
    struct tg_object object = tg_object_read(info);
    size_t found = 0;
    while (found < count && (*functions[found].address = tg_object_function(&object, functions[found].name)))
        found++;
    return found == count;
}
