/* The file and the mappings behind this process's spool (control/spool_format.h). Both grow with the spool,
 * so that it takes no storage or address space that it does not use.
 *
 * No descriptor is kept open: it would count against the program's limit, and some programs close all those
 * that they do not know. The caller keeps other threads out, and provides a large stack (core/stack.h). */
#ifndef TG_RUNTIME_SPOOL_FILE_H
#define TG_RUNTIME_SPOOL_FILE_H

#include "runtime/control/control.h"
#include "runtime/control/spool_format.h"

struct tg_spool_file {
    struct tg_spool_header *_Atomic header; /* It is NULL until the file has been made. */
    char name[32];
    struct tg_file_id id;
    uint32_t block_count; /* The file may grow to this many blocks. */
    uint32_t allocated;   /* This many blocks have storage behind them, and are mapped. */

    /* Threads are writing in the blocks, so no mapping can move. Each is half as large as all before it. */
    uint32_t mapping_count;
    struct tg_spool_mapping {
        char *address;
        size_t offset, end; /* These are places in the file. */
    } mappings[64];
};

/* Returns how many blocks a spool may have: what --spool-limit allows, or a small share of the process's
 * limit on its address space if that is less. `reason` says which. */
uint32_t tg_spool_file_limit(const struct tg_control *control, enum tg_drop_reason *reason);

/* Makes the file, or adds blocks to it up to the limit. A failure leaves its cause in errno. */
bool tg_spool_file_extend(struct tg_spool_file *spool, struct tg_control *control, uint32_t limit);

struct tg_block *tg_spool_file_block(const struct tg_spool_file *spool, uint32_t block);

void tg_spool_file_unmap(struct tg_spool_file *spool);

#endif
