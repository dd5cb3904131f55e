/* One file in Chrome's trace-event format, read into sorted records and what it says of itself. Keys come in
 * any order, so nothing is interpreted until all is read. */
#ifndef TG_IMPORT_CHROME_DOCUMENT_H
#define TG_IMPORT_CHROME_DOCUMENT_H

#include "core/names.h"
#include "core/notes.h"
#include "import/chrome/sorter.h"
#include "import/json/scanner.h"

enum tg_loss {
    TG_LOSS_NO_TIME,
    TG_LOSS_BACKWARDS,
    TG_LOSS_NO_BEGIN,
    TG_LOSS_PHASE,
    TG_LOSS_COUNT,
};

/* A pid and a tid. Those that are not numbers are given one, and keep their text as their name. */
struct tg_file_thread {
    int64_t pid, tid;
    uint32_t name; /* in `names` */
};

struct tg_document {
    const char *path;
    struct tg_interned interned;
    struct tg_sorter records;
    struct tg_sorter begins_and_ends; /* begins and ends, until they are joined */
    TG_ARRAY(struct tg_file_thread) threads;
    struct tg_map thread_index;
    struct tg_names names;
    struct tg_map process_names, process_labels; /* by pid */
    struct tg_map group_ranks;                   /* by the hash of a group's name */
    TG_ARRAY(struct tg_device_note) devices;

    int64_t rank, world_size; /* or TG_NONE */
    int64_t base;             /* added to its times */
    uint32_t host;
    int64_t first_positive, last_end;
    int64_t host_process; /* of the first launch */
    int64_t lost[TG_LOSS_COUNT];
    bool has_base, has_launch, is_cut;
    bool is_export; /* ours, in which each pid is a rank plus one */
};

/* False on failure, with a message. The document needs tg_document_free either way. */
bool tg_document_read(struct tg_document *document, const char *path, const char *scratch_folder);
void tg_document_free(struct tg_document *document);

/* The name under this key in one of the maps above, or "". */
const char *tg_document_name(const struct tg_document *document, const struct tg_map *map, uint64_t key);

uint64_t tg_text_key(const char *text);

/* For document.c alone. */
void tg_read_events(struct tg_document *document, struct tg_scanner *scanner);
void tg_pair_begins_and_ends(struct tg_document *document);
void tg_document_add(struct tg_document *document, const struct tg_draft *draft);

#endif
