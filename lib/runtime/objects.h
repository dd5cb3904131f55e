/* Reads the symbol and relocation tables of the loaded shared objects, without the dynamic linker.
 *
 * dlopen and dlsym cannot be used inside dl_iterate_phdr, where they take the linker's locks in the wrong
 * order. Nor can they at the exit, where dlopen runs a library's constructors again. */
#ifndef TG_RUNTIME_OBJECTS_H
#define TG_RUNTIME_OBJECTS_H

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

struct tg_relocations {
    const Elf64_Rela *items;
    size_t count;
};

struct tg_object {
    uintptr_t base;
    const Elf64_Sym *symbols; /* It is NULL if the object has none. */
    const char *names;
    const uint32_t *gnu_hash, *old_hash;
    struct tg_relocations calls, data;      /* The procedure linkage table's, and all others. */
    uintptr_t read_only_from, read_only_to; /* The linker has made these pages read-only. */
};

struct tg_object tg_object_read(const struct dl_phdr_info *info);

/* Returns the object that holds this code. */
struct tg_object tg_own_object(void);

/* Returns a function's address, or NULL unless this very object defines it. */
void *tg_object_function(const struct tg_object *object, const char *name);

struct tg_wanted_function {
    const char *name;
    void **address;
};

/* Stores the address of each function, and returns whether this one object defines them all. */
bool tg_object_find_all(const struct dl_phdr_info *info, const struct tg_wanted_function *functions,
                        size_t count);

#endif
