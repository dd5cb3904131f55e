/* Reads files, lines and inlined functions from a module's DWARF. Only the units that samples fall into are
 * indexed. It is for one thread at a time. */
#ifndef TG_AGENT_STACKS_NATIVE_LINES_H
#define TG_AGENT_STACKS_NATIVE_LINES_H

#include "agent/stacks/native/modules.h"

struct tg_lines;

/* The texts last for good, and are NULL where unknown. A function's name may be mangled. */
struct tg_source_frame {
    const char *function, *file;
    uint32_t line;
};

struct tg_source {
    struct tg_source_frame frames[TG_MAX_INLINED]; /* The innermost comes first. */
    size_t count;
    const char *folder;       /* Files are relative to it. */
    const char *main_program; /* It is the name of the unit's Fortran program. */
    /* It is the function whose text is around the outermost frame's, if that is an outlined region. */
    const char *around_region;
    bool may_be_fortran;
};

/* Returns NULL if the DWARF cannot be read. */
struct tg_lines *tg_lines_open(const struct tg_module *module);

/* There is always one frame, though nothing may be known of it. `lines` may be NULL. */
void tg_source_at(struct tg_lines *lines, uint64_t offset, struct tg_source *source);

#endif
