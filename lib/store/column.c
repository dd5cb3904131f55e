#include "store/column.h"

#include <pthread.h>

#include "store/unpack.h"

/* Few builds of HDF5 are safe for threads. Inflating, which is most of the work, needs no lock. */
static pthread_mutex_t hdf5_lock = PTHREAD_MUTEX_INITIALIZER;

enum {
    LARGEST_PACKED_CHUNK = 1 << 17
};

/* A tool such as h5repack may have given the file other chunks or filters. */
static bool has_our_layout(hid_t dataset, const struct tg_table *table, const struct tg_column *column)
{
    hid_t properties = H5Dget_create_plist(dataset), type = H5Dget_type(dataset);
    hsize_t rows = 0;
    bool ours = H5Tequal(type, tg_column_type(column)) > 0 && H5Pget_chunk(properties, 1, &rows) == 1 &&
                rows == table->chunk_rows && H5Pget_nfilters(properties) == 2;
    for (unsigned i = 0; ours && i < 2; i++)
        ours = H5Pget_filter2(properties, i, NULL, NULL, NULL, 0, NULL, NULL) ==
               (i == 0 ? H5Z_FILTER_SHUFFLE : H5Z_FILTER_DEFLATE);
    H5Tclose(type);
    H5Pclose(properties);
    return ours;
}

static bool read_packed(hid_t dataset, hsize_t first, struct tg_bytes *packed)
{
    hsize_t size = 0;
    uint32_t skipped_filters = 0;
    if (H5Dget_chunk_storage_size(dataset, &first, &size) < 0 || size == 0 || size > LARGEST_PACKED_CHUNK)
        return false;
    TG_RESERVE(*packed, size);
    packed->count = size;
#if H5_VERSION_GE(2, 0, 0)
    herr_t status =
        H5Dread_chunk2(dataset, H5P_DEFAULT, &first, &skipped_filters, packed->items, &(size_t){size});
#else
    herr_t status = H5Dread_chunk(dataset, H5P_DEFAULT, &first, &skipped_filters, packed->items);
#endif
    return status >= 0 && skipped_filters == 0;
}

struct reader {
    struct tg_file *file;
    enum tg_batch_table table;
    struct tg_bytes packed;
    union tg_chunk_values values;
};

/* Past HDF5's filters where it can, since they are several times slower. */
static bool read_chunk(struct reader *reader, size_t index, size_t first, size_t count)
{
    const struct tg_table *table = &tg_batch_tables[reader->table];
    const struct tg_column *column = &table->columns[index];
    hid_t dataset = reader->file->columns[reader->table][index];
    __typeof__(**reader->file->layouts) *layout = &reader->file->layouts[reader->table][index];
    pthread_mutex_lock(&hdf5_lock);
    if (*layout == TG_LAYOUT_UNCHECKED)
        *layout = has_our_layout(dataset, table, column) ? TG_LAYOUT_OURS : TG_LAYOUT_OTHER;
    bool is_packed = *layout == TG_LAYOUT_OURS && first % table->chunk_rows == 0 &&
                     read_packed(dataset, first, &reader->packed);
    pthread_mutex_unlock(&hdf5_lock);
    if (is_packed && tg_chunk_unpack(&reader->packed, table, column, &reader->values, count))
        return true;

    /* HDF5 fills in a chunk of zeros, which is not stored, and says what is wrong with a damaged one. */
    pthread_mutex_lock(&hdf5_lock);
    bool read = tg_dataset_read(dataset, tg_column_type(column), first, count, &reader->values);
    pthread_mutex_unlock(&hdf5_lock);
    return read;
}

bool tg_read_columns(struct tg_file *file, const struct tg_batch_row *row, enum tg_batch_table table,
                     size_t only_offset, struct tg_batch *batch)
{
    const struct tg_table *layout = &tg_batch_tables[table];
    size_t count = (size_t)row->count[table];
    pthread_mutex_lock(&hdf5_lock);
    tg_file_catch_errors();
    bool read =
        count == 0 || row->count[table] <= tg_dataset_rows(file->columns[table][0]) - row->first[table];
    pthread_mutex_unlock(&hdf5_lock);
    void *rows = tg_batch_set_rows(batch, table, read ? count : 0);

    struct reader reader;
    reader.file = file;
    reader.table = table;
    reader.packed = (struct tg_bytes){0};
    /* A chunk of every column in turn, while its rows are in the cache. */
    for (size_t done = 0; read && done < count; done += layout->chunk_rows) {
        size_t part = TG_MIN(count - done, layout->chunk_rows);
        for (size_t i = 0; read && layout->columns[i].name; i++) {
            if (only_offset != TG_ALL_COLUMNS && layout->columns[i].offset != only_offset)
                continue;
            read = read_chunk(&reader, i, (size_t)row->first[table] + done, part);
            if (read)
                tg_chunk_scatter(layout, &layout->columns[i], &reader.values, rows, done, part);
        }
    }
    free(reader.packed.items);
    return read;
}
