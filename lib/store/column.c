/* Reads a column's chunks past HDF5's filters, which are several times slower than chunk.c. */
#include "store/chunk.h"
#include "store/file.h"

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
    return H5Dread_chunk(dataset, H5P_DEFAULT, &first, &skipped_filters, packed->items) >= 0 &&
           skipped_filters == 0;
}

bool tg_file_read_column(struct tg_file *file, enum tg_batch_table table, size_t column, size_t first,
                         size_t count, void *values)
{
    const struct tg_table *layout = &tg_batch_tables[table];
    const struct tg_column *field = &layout->columns[column];
    hid_t dataset = file->columns[table][column];
    if (file->layouts[table][column] == TG_LAYOUT_UNCHECKED)
        file->layouts[table][column] =
            has_our_layout(dataset, layout, field) ? TG_LAYOUT_OURS : TG_LAYOUT_OTHER;
    bool direct = file->layouts[table][column] == TG_LAYOUT_OURS && first % layout->chunk_rows == 0,
         read = true;
    struct tg_bytes packed = {0};
    for (size_t done = 0; read && done < count; done += layout->chunk_rows) {
        size_t rows = TG_MIN(count - done, layout->chunk_rows);
        char *place = (char *)values + done * field->size;
        /* HDF5 fills in a chunk of zeros, which is not stored, and says what is wrong with a damaged one. */
        read = (direct && read_packed(dataset, first + done, &packed) &&
                tg_chunk_unpack(&packed, layout, field, place, rows)) ||
               tg_dataset_read(dataset, tg_column_type(field), first + done, rows, place);
    }
    free(packed.items);
    return read;
}
