/* An open trace file: what the writer and the reader share. Private to lib/store. */
#ifndef TG_STORE_FILE_H
#define TG_STORE_FILE_H

#include <hdf5.h>

#include "core/files.h"
#include "store/schema.h"

struct tg_file {
    struct tg_path path;
    hid_t handle;
    hid_t columns[TG_BATCH_TABLE_COUNT][TG_MAX_COLUMNS];
    enum {
        TG_LAYOUT_UNCHECKED,
        TG_LAYOUT_OURS,
        TG_LAYOUT_OTHER
    } layouts[TG_BATCH_TABLE_COUNT][TG_MAX_COLUMNS];
    hid_t plain[TG_PLAIN_TABLE_COUNT], row_types[TG_PLAIN_TABLE_COUNT];
    struct tg_trace_header header; /* when opened, not created */
    struct tg_commit_row commit;   /* the last one */
    size_t commit_count;
    bool can_grow; /* while it is read; a tool such as h5repack ends that */
    bool unclosed; /* its writer is still at work, or was killed */
};

/* These take a zeroed struct, log the cause of a failure, and need tg_file_close either way. */
bool tg_file_create(struct tg_file *file, const char *unready, const char *path,
                    const struct tg_trace_header *header);
bool tg_file_open(struct tg_file *file, const char *path, bool for_writing);

bool tg_file_close(struct tg_file *file);

/* For a thread that uses a file which another has opened. */
void tg_file_catch_errors(void);

/* Why this thread's last HDF5 call failed. */
const char *tg_file_cause(void);

hid_t tg_column_type(const struct tg_column *column);

/* -1 on failure. */
int64_t tg_dataset_rows(hid_t dataset);
bool tg_dataset_read(hid_t dataset, hid_t type, size_t first, size_t count, void *rows);

/* Extends the dataset to end with these rows. */
bool tg_dataset_write(hid_t dataset, hid_t type, size_t first, size_t count, const void *rows);

/* Allocates the committed rows of a plain table. NULL on failure. */
void *tg_file_read_table(const struct tg_file *file, enum tg_plain_table table);

#endif
