#include "store/dataset.h"

enum {
    MAX_PACKED_CHUNK = 1 << 20 /* No chunk of ours is as large, so a larger one is left to HDF5. */
};

hid_t tg_text_type(size_t size)
{
    hid_t type = H5Tcopy(H5T_C_S1);
    H5Tset_size(type, size);
    H5Tset_cset(type, H5T_CSET_UTF8);
    return type;
}

static hid_t field_type(const struct tg_field *field)
{
    if (field->column->type == TG_CHARACTERS)
        return tg_text_type(field->size);
    /* Format 1 stored as signed the columns that later revisions narrow. */
    bool is_unnarrowed = field->column->stored_size != 0 && field->size != field->column->stored_size;
    hid_t type =
        H5Tcopy(field->column->type == TG_UNSIGNED && !is_unnarrowed ? H5T_STD_U64LE : H5T_STD_I64LE);
    H5Tset_size(type, field->size);
    return type;
}

static hid_t row_type(struct tg_field_group group, bool is_compound)
{
    if (!is_compound)
        return field_type(group.fields);
    hid_t row = H5Tcreate(H5T_COMPOUND, group.size);
    for (const struct tg_field *field = group.fields; field < group.fields + group.count; field++) {
        hid_t type = field_type(field);
        H5Tinsert(row, field->column->name, field->offset - group.offset, type);
        H5Tclose(type);
    }
    return row;
}

bool tg_dataset_create(hid_t file, const struct tg_dataset_shape *shape)
{
    hid_t space = H5Screate_simple(1, &(hsize_t){0}, &(hsize_t){H5S_UNLIMITED});
    hid_t links = H5Pcreate(H5P_LINK_CREATE), properties = H5Pcreate(H5P_DATASET_CREATE);
    hid_t type = row_type(shape->group, shape->is_compound);
    H5Pset_create_intermediate_group(links, 1);
    H5Pset_chunk(properties, 1, &(hsize_t){shape->chunk_rows});
    if (shape->is_deflated) {
        H5Pset_shuffle(properties);
        H5Pset_deflate(properties, 1);
    }
    hid_t dataset = H5Dcreate2(file, shape->name.text, type, space, links, properties, H5P_DEFAULT);
    H5Tclose(type);
    H5Pclose(properties);
    H5Pclose(links);
    H5Sclose(space);
    return dataset >= 0 && H5Dclose(dataset) >= 0;
}

static bool has_our_chunks(const struct tg_dataset *dataset, hid_t stored_type, size_t chunk_rows)
{
    hid_t properties = H5Dget_create_plist(dataset->handle);
    hsize_t rows = 0;
    bool ours = H5Tequal(stored_type, dataset->type) > 0 && H5Pget_chunk(properties, 1, &rows) == 1 &&
                rows == chunk_rows && H5Pget_nfilters(properties) == 2 &&
                H5Pget_filter2(properties, 0, NULL, NULL, NULL, 0, NULL, NULL) == H5Z_FILTER_SHUFFLE &&
                H5Pget_filter2(properties, 1, NULL, NULL, NULL, 0, NULL, NULL) == H5Z_FILTER_DEFLATE;
    H5Pclose(properties);
    return ours;
}

/* HDF5 converts rows by the names of their fields, and would pass over a missing one in silence. */
static bool has_fields(hid_t stored_type, struct tg_field_group group)
{
    for (size_t i = 0; i < group.count; i++)
        if (H5Tget_member_index(stored_type, group.fields[i].column->name) < 0)
            return false;
    return true;
}

bool tg_dataset_open(struct tg_dataset *dataset, hid_t file, const struct tg_dataset_shape *shape)
{
    struct tg_dataset opened = {H5Dopen2(file, shape->name.text, H5P_DEFAULT)};
    if (opened.handle < 0)
        return false;
    opened.type = row_type(shape->group, shape->is_compound);
    hid_t space = H5Dget_space(opened.handle), stored_type = H5Dget_type(opened.handle);
    opened.rows = H5Sget_simple_extent_ndims(space) == 1 ? H5Sget_simple_extent_npoints(space) : -1;
    bool valid = opened.rows >= 0 && (!shape->is_compound || has_fields(stored_type, shape->group));
    opened.has_our_chunks =
        valid && shape->is_deflated && has_our_chunks(&opened, stored_type, shape->chunk_rows);
    H5Tclose(stored_type);
    H5Sclose(space);
    if (valid)
        *dataset = opened;
    else
        tg_dataset_forget(&opened);
    return valid;
}

void tg_dataset_forget(struct tg_dataset *dataset)
{
    if (dataset->type > 0)
        H5Tclose(dataset->type);
}

bool tg_dataset_extend(struct tg_dataset *dataset, size_t rows)
{
    dataset->rows = (int64_t)rows;
    return H5Dset_extent(dataset->handle, &(hsize_t){rows}) >= 0;
}

/* Reads into `to` if it is set, and otherwise writes from `from`. */
static bool transfer(const struct tg_dataset *dataset, hsize_t first, hsize_t count, void *to,
                     const void *from)
{
    hid_t stored = H5Dget_space(dataset->handle), memory = H5Screate_simple(1, &count, NULL);
    herr_t status = H5Sselect_hyperslab(stored, H5S_SELECT_SET, &first, NULL, &count, NULL);
    if (status >= 0 && to)
        status = H5Dread(dataset->handle, dataset->type, memory, stored, H5P_DEFAULT, to);
    else if (status >= 0)
        status = H5Dwrite(dataset->handle, dataset->type, memory, stored, H5P_DEFAULT, from);
    H5Sclose(memory);
    H5Sclose(stored);
    return status >= 0;
}

bool tg_dataset_read(const struct tg_dataset *dataset, size_t first, size_t count, void *rows)
{
    return count == 0 || transfer(dataset, first, count, rows, NULL);
}

bool tg_dataset_write(struct tg_dataset *dataset, size_t first, size_t count, const void *rows)
{
    return count == 0 ||
           (tg_dataset_extend(dataset, first + count) && transfer(dataset, first, count, NULL, rows));
}

bool tg_dataset_read_chunk(const struct tg_dataset *dataset, hsize_t first, struct tg_bytes *packed)
{
    hsize_t size = 0;
    uint32_t skipped_filters = 0;
    if (H5Dget_chunk_storage_size(dataset->handle, &first, &size) < 0 || size == 0 || size > MAX_PACKED_CHUNK)
        return false;
    TG_RESERVE(*packed, size);
    packed->count = size;
#if H5_VERSION_GE(2, 0, 0)
    herr_t status = H5Dread_chunk2(dataset->handle, H5P_DEFAULT, &first, &skipped_filters, packed->items,
                                   &(size_t){size});
#else
    herr_t status = H5Dread_chunk(dataset->handle, H5P_DEFAULT, &first, &skipped_filters, packed->items);
#endif
    return status >= 0 && skipped_filters == 0;
}

bool tg_dataset_write_chunk(const struct tg_dataset *dataset, hsize_t first, const void *packed, size_t size)
{
    return H5Dwrite_chunk(dataset->handle, H5P_DEFAULT, 0, &first, size, packed) >= 0;
}
