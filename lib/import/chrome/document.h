/* One file in Chrome's trace-event format, once it is parsed: its records, sorted by time, and what it says
 * about itself. JSON's keys come in any order, so nothing is interpreted until the whole file is read.
 *
 * The document owns its strings and its sorters, and so their scratch files. */
#ifndef TG_IMPORT_CHROME_DOCUMENT_H
#define TG_IMPORT_CHROME_DOCUMENT_H

#include "core/names.h"
#include "import/chrome/record.h"
#include "import/json/scanner.h"
#include "import/rank_trace.h"
#include "import/sorter.h"

/* A pid or a tid that is not a number is given one. Such a tid's text becomes the thread's name. */
struct tg_file_thread {
    int64_t pid, tid;
    uint32_t name; /* in `names` */
};

struct tg_document {
    const char *path;
    struct tg_scan_options options;
    struct tg_interned interned; /* the strings of the records */
    struct tg_sorter records;
    struct tg_sorter begins_and_ends; /* These wait here until they are paired. */
    TG_ARRAY(struct tg_file_thread) threads;
    struct tg_map thread_index;                  /* by tg_thread_key, an index plus one */
    struct tg_names names;                       /* the strings of the metadata */
    struct tg_map process_names, process_labels; /* by pid, an id in `names` */
    struct tg_map group_ranks;      /* by the hash of a group's name, its list of members in `names` */
    struct tg_map hccl_connections; /* Its keys are the connection ids of HCCL's operations. */
    struct tg_map hccl_sizes;       /* by thread, one more than the highest rank that a plane of HCCL names */
    TG_ARRAY(struct tg_device_note) devices;

    int64_t rank, world_size; /* or TG_NONE */
    int64_t base;             /* Kineto's baseTimeNanoseconds, to be added to the times */
    uint32_t host;            /* in `names` */
    int64_t first_positive;   /* the earliest start above 0, or INT64_MAX */
    int64_t last_end;
    int64_t host_process; /* This pid made the first call to a GPU's runtime, if `has_launch` is set. */
    int64_t lost[TG_LOSS_COUNT];
    bool has_base, has_launch, is_truncated;
    bool has_connections; /* Some of CANN's calls or HCCL's operations have a connection id. */
    bool is_export;       /* tracegather wrote the file, so each pid is a rank plus one. */
};

static inline uint64_t tg_thread_key(int64_t pid, int64_t tid)
{
    return tg_hash_mix(tg_hash_mix(0, (uint64_t)pid), (uint64_t)tid);
}

void tg_document_start(struct tg_document *document, const char *path, const char *scratch_folder);
void tg_document_free(struct tg_document *document);

/* Adds a record. Those of an export are sorted by rank first, so that each rank's come together. */
void tg_document_add(struct tg_document *document, const struct tg_draft *draft);

/* Returns the name under this key in one of the maps above, or "". */
const char *tg_document_name(const struct tg_document *document, const struct tg_map *map, uint64_t key);

#endif
