/* How a table's rows are stored in one revision of the schema.
 *
 * A stored row is the revision's columns, end to end with no gaps. Rank 0 stores chunks as the ranks deflated
 * them, and HDF5 gives all chunks of a dataset one size. So a batch table has a dataset for each of several
 * sizes, and a batch's rows go to the one that they fill well:
 *
 *     events/8            whole rows, in chunks of 8         a window of five events
 *     events/256          whole rows, in chunks of 256       a step of 1,220 events, in five chunks
 *     events/8192/start   one column, in chunks of 8,192     a full batch; its columns can be read singly
 *
 * Revision 1 has only the largest size, always by column, under names such as events/start. */
#ifndef TG_STORE_LAYOUT_H
#define TG_STORE_LAYOUT_H

#include "core/files.h"
#include "store/schema.h"

/* Where a column lies in a stored row. */
struct tg_field {
    const struct tg_column *column;
    size_t offset, size;
};

struct tg_layout {
    const struct tg_table *table;
    int revision;
    struct tg_field fields[TG_MAX_COLUMNS];
    size_t field_count, row_size;

    size_t chunk_rows;
    size_t size_index; /* This is the index of `chunk_rows` among the table's sizes. */
    bool is_by_column; /* Each field then has a dataset of its own. */
    size_t dataset_count;
};

/* The neighbouring fields that one dataset holds, and their bytes in a stored row. */
struct tg_field_group {
    const struct tg_field *fields;
    size_t count, offset, size;
};

/* Lays a table out in chunks of this many rows, where 0 stands for its largest size. Returns false if the
 * revision has no such table or no such size. */
bool tg_layout_of(struct tg_layout *layout, const struct tg_table *table, int revision, size_t chunk_rows);

/* Returns the size of chunk in which to store this many rows. */
size_t tg_choose_chunk_rows(const struct tg_table *table, int revision, size_t count);

static inline size_t tg_layout_chunks(const struct tg_layout *layout, size_t rows)
{
    return (rows + layout->chunk_rows - 1) / layout->chunk_rows;
}

struct tg_field_group tg_layout_group(const struct tg_layout *layout, size_t dataset);

/* Returns the path in the file of one of a batch table's datasets. */
struct tg_path tg_layout_dataset_name(const struct tg_layout *layout, size_t dataset);

/* These two convert the rows of a plain table between its struct and its stored form. */
void tg_rows_store(const struct tg_layout *layout, const void *rows, size_t count, struct tg_bytes *stored);
void tg_rows_restore(const struct tg_layout *layout, const void *stored, size_t count, void *rows);

/* Gives their defaults to the columns that came after the layout's revision. */
void tg_rows_set_defaults(const struct tg_layout *layout, void *rows, size_t count);

#endif
