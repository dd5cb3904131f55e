/* A nameless temporary file, for what does not fit in memory.
 *
 * It is created at the first write, and several threads may append at once. Its owner zeroes the struct, sets
 * the folder, and closes it. Callers need not check each write, because a failure sticks. */
#ifndef TG_IMPORT_SCRATCH_H
#define TG_IMPORT_SCRATCH_H

#include <stdatomic.h>

#include "core/array.h"

struct tg_scratch {
    const char *folder;
    int file;
    _Atomic uint64_t size;
    _Atomic bool is_open;
    _Atomic int error; /* This is an errno value. Once it is set, every call fails. */
};

struct tg_scratch_extent {
    uint64_t offset, size;
};

struct tg_scratch_extent tg_scratch_append(struct tg_scratch *scratch, const void *data, size_t size);
bool tg_scratch_read(struct tg_scratch *scratch, struct tg_scratch_extent extent, void *data);

/* Returns false, after logging why, if any call has failed. */
bool tg_scratch_check(const struct tg_scratch *scratch);

void tg_scratch_close(struct tg_scratch *scratch);

#endif
