/* A nameless file for what does not fit in memory. It is made when first written. */
#ifndef TG_IMPORT_SCRATCH_H
#define TG_IMPORT_SCRATCH_H

#include "core/array.h"

struct tg_scratch {
    const char *folder;
    int file;
    uint64_t size;
    bool is_open, has_failed; /* the first failure is logged, and later calls fail too */
};

struct tg_extent {
    uint64_t offset, size;
};

struct tg_extent tg_scratch_append(struct tg_scratch *scratch, const void *data, size_t size);
bool tg_scratch_read(struct tg_scratch *scratch, struct tg_extent extent, void *data);
void tg_scratch_close(struct tg_scratch *scratch);

#endif
