/* Sorts any number of records in a fixed amount of memory: by part, then by start, the longer first, and then
 * as they came. Kineto writes a thread or a category at a time, but steps, launches, arrows and collectives
 * are all simple to follow in the order of time. */
#ifndef TG_IMPORT_CHROME_SORTER_H
#define TG_IMPORT_CHROME_SORTER_H

#include "import/chrome/record.h"
#include "import/scratch.h"

struct tg_sort_key {
    int64_t start, duration;
    uint32_t partition, position;
};

struct tg_sorted_run {
    struct tg_scratch_extent unread;
    struct tg_bytes buffer;
    size_t next;
};

/* Starts zeroed, but for the scratch file's folder. */
struct tg_sorter {
    struct tg_scratch scratch;
    struct tg_bytes records;
    TG_ARRAY(struct tg_sort_key) keys; /* of the records in memory; while merging, a heap of the runs */
    TG_ARRAY(struct tg_sorted_run) runs;
    size_t given;
};

void tg_sorter_add(struct tg_sorter *sorter, const struct tg_draft *draft, uint32_t partition);

/* Ends the adding. A record lasts until the next call. NULL at the end, or if the scratch file has failed. */
const struct tg_file_record *tg_sorter_next(struct tg_sorter *sorter);

void tg_sorter_free(struct tg_sorter *sorter);

#endif
