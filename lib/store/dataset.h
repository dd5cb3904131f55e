/* One HDF5 dataset of stored rows (layout.h). A function that fails leaves the cause in tg_hdf5_cause, and
 * logs nothing. Private to lib/store. */
#ifndef TG_STORE_DATASET_H
#define TG_STORE_DATASET_H

#include <hdf5.h>

#include "store/layout.h"

struct tg_dataset_shape {
    struct tg_path name;
    struct tg_field_group group;
    size_t chunk_rows;
    bool is_compound; /* Otherwise the dataset holds the bare values of one column. */
    bool is_deflated;
};

/* A zeroed dataset is not open. */
struct tg_dataset {
    hid_t handle;
    hid_t type; /* HDF5 converts the rows to this type of ours, where the file's differs. */
    int64_t rows;
    /* False if a later revision has added columns, or a tool such as h5repack has changed chunks or filters.
     */
    bool has_our_chunks;
};

/* Creates an empty dataset, and leaves it closed. */
bool tg_dataset_create(hid_t file, const struct tg_dataset_shape *shape);

bool tg_dataset_open(struct tg_dataset *dataset, hid_t file, const struct tg_dataset_shape *shape);

/* Frees what closing the file does not. */
void tg_dataset_forget(struct tg_dataset *dataset);

bool tg_dataset_extend(struct tg_dataset *dataset, size_t rows);
bool tg_dataset_read(const struct tg_dataset *dataset, size_t first, size_t count, void *rows);

/* Writes these rows, and makes the dataset end with them. */
bool tg_dataset_write(struct tg_dataset *dataset, size_t first, size_t count, const void *rows);

/* These two move the chunk that begins at row `first` as it is stored, past HDF5's filters. Reading fails for
 * a chunk of zeros, which is not stored. */
bool tg_dataset_read_chunk(const struct tg_dataset *dataset, hsize_t first, struct tg_bytes *packed);
bool tg_dataset_write_chunk(const struct tg_dataset *dataset, hsize_t first, const void *packed, size_t size);

/* Returns a type for UTF-8 text of a fixed size, which the caller closes. */
hid_t tg_text_type(size_t size);

#endif
