/* An open trace file, with its header, its last commit and its datasets. The writer and the reader are both
 * built on it. Private to lib/store. */
#ifndef TG_STORE_FILE_H
#define TG_STORE_FILE_H

#include "store/dataset.h"
#include "store/hdf5_internals.h"

struct tg_file {
    struct tg_path path;
    hid_t handle;
    struct tg_superblock superblock;
    struct tg_trace_header
        header;                  /* It is read when a file is opened, and stays empty when one is created. */
    int revision;                /* The file's, or ours if the file's is later. */
    struct tg_commit_row commit; /* The last one, as of opening. */
    size_t commit_count;

    struct tg_dataset plain[TG_PLAIN_TABLE_COUNT];
    struct tg_dataset *datasets[TG_BATCH_TABLE_COUNT][TG_MAX_CHUNK_SIZES]; /* See tg_file_datasets. */
};

/* These two take a zeroed struct, log the cause of a failure, and need tg_file_close either way. A new file
 * is made under the name `unready`, and messages call it `path`. */
bool tg_file_create(struct tg_file *file, const char *unready, const char *path,
                    const struct tg_trace_header *header);
bool tg_file_open(struct tg_file *file, const char *path, bool for_writing);

bool tg_file_close(struct tg_file *file);

/* Returns the layout's `dataset_count` datasets, which are opened when they are first wanted. Returns NULL on
 * failure, with the cause in tg_hdf5_cause. */
struct tg_dataset *tg_file_datasets(struct tg_file *file, enum tg_batch_table table,
                                    const struct tg_layout *layout);

/* Reads some rows of a plain table into their structs. A failure is logged. */
bool tg_file_read_rows(const struct tg_file *file, enum tg_plain_table table, size_t first, size_t count,
                       void *rows);

/* Returns the committed rows of a plain table, allocated. Returns NULL on failure, with a message. */
void *tg_file_read_table(const struct tg_file *file, enum tg_plain_table table);

/* Writes rows of a plain table from their structs. A failure leaves its cause in tg_hdf5_cause. */
bool tg_file_write_rows(struct tg_file *file, enum tg_plain_table table, size_t first, size_t count,
                        const void *rows);

#endif
