/* The tables of the shared objects that are loaded, read without the dynamic linker. Its own functions cannot
 * be used inside dl_iterate_phdr, where they take its locks in the wrong order, nor at the exit, where dlopen
 * runs a library's constructors again. */
#ifndef TG_RUNTIME_OBJECTS_H
#define TG_RUNTIME_OBJECTS_H

#include <link.h>
#include <stdint.h>

struct tg_relocations {
    const Elf64_Rela *items;
    size_t count;
};

struct tg_object {
    uintptr_t base;
    const Elf64_Sym *symbols; /* NULL if it has none */
    const char *names;
    const uint32_t *gnu_hash, *old_hash;
    struct tg_relocations calls, data; /* those of the procedure linkage table, and the rest */
    uintptr_t sealed_from, sealed_to;  /* the pages that the linker has made read-only */
};

struct tg_object tg_object_read(const struct dl_phdr_info *info);

/* This library. */
struct tg_object tg_own_object(void);

/* NULL unless the object itself defines it. */
void *tg_object_function(const struct tg_object *object, const char *name);

#endif
