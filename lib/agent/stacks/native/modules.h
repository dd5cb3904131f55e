/* The executables and libraries that the rank's processes have run. A module is opened when an address in it
 * is first seen, and is kept for good, so a spot can be named after its process has ended. */
#ifndef TG_AGENT_STACKS_NATIVE_MODULES_H
#define TG_AGENT_STACKS_NATIVE_MODULES_H

#include <elfutils/libdw.h>
#include <pthread.h>
#include <sys/types.h>

#include "agent/stacks/native/elf_file.h"
#include "agent/stacks/stack.h"

#define TG_VDSO "[vdso]"

/* A call site's spot has this bit, and keeps its exact offset even in stripped code. */
#define TG_EXACT_SPOT (UINT64_C(1) << (TG_OFFSET_BITS - 1))

/* A line of /proc/PID/maps. Code that was generated at run time has no inode. */
struct tg_mapping {
    uint64_t start, end, file_offset;
    uint64_t device, inode;
    char *path;
};

/* Nothing in a module changes once it is open, except what libdw caches under `cfi`. */
struct tg_module {
    uint16_t number;
    enum tg_owner owner;
    char *path;
    struct tg_elf_file file, debug_file;
    Dwarf_CFI *cfi;
    pthread_mutex_t cfi_lock;
};

/* Returns NULL only if there is no room for another module. One whose file cannot be read has just a path. */
struct tg_module *tg_module_of_mapping(pid_t process, const struct tg_mapping *mapping);

/* Returns NULL for a spot that is not native. */
struct tg_module *tg_module_of_spot(uint64_t spot);

/* Returns what is added to an address of the module's file to give that in the mapping. */
uint64_t tg_module_bias(const struct tg_module *module, const struct tg_mapping *mapping);

/* Only the program's own code is worth the cost of reading DWARF. */
static inline bool tg_module_has_lines(const struct tg_module *module)
{
    return module->owner == TG_OWN_CODE && (module->file.has_dwarf || module->debug_file.has_dwarf);
}

static inline uint64_t tg_spot_in(const struct tg_module *module, uint64_t offset)
{
    return (uint64_t)module->number << TG_OFFSET_BITS | (offset & (TG_EXACT_SPOT - 1));
}

#endif
