/* Sorts any number of records in a fixed amount of memory, by an external merge sort.
 *
 * Profilers write one thread, category or table at a time, but steps, launches, arrows and collectives are
 * simple to follow only in the order of time. Records are sorted by partition, then by start, then the longer
 * first, and then as they came. Whenever the memory is full, it goes to the sorter's own scratch file as a
 * sorted run. */
#ifndef TG_IMPORT_SORTER_H
#define TG_IMPORT_SORTER_H

#include "import/scratch.h"

struct tg_sort_key {
    int64_t start, duration;
    uint32_t partition;
    uint32_t position; /* the record's offset in memory; while merging, the index of its run */
    size_t size;       /* of the record */
};

struct tg_sorted_run {
    struct tg_scratch_extent unread;
    struct tg_bytes buffer;
    size_t next;
};

/* A sorter starts zeroed, but for the folder of its scratch file. */
struct tg_sorter {
    struct tg_scratch scratch;
    struct tg_bytes records;
    TG_ARRAY(struct tg_sort_key) keys; /* of the records in memory; while merging, a heap of the runs */
    TG_ARRAY(struct tg_sorted_run) runs;
    size_t given; /* how many records have been returned */
};

/* Begins a record. The caller appends it to the bytes that are returned, in a multiple of 8. */
struct tg_bytes *tg_sorter_add(struct tg_sorter *sorter, uint32_t partition, int64_t start, int64_t duration);

/* Returns the next record, which is valid until the next call. Returns NULL at the end, or if the scratch
 * file has failed. Nothing may be added after the first call. */
const void *tg_sorter_next(struct tg_sorter *sorter);

void tg_sorter_free(struct tg_sorter *sorter);

#endif
