#include "store/layout.h"

#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "stored rows and packets are little-endian");

enum {
    /* Smaller chunks hold whole rows, since every chunk costs bytes in the file and a call to HDF5. */
    MIN_ROWS_BY_COLUMN = 8192,
    /* Inflating this many zeros costs less than fetching one more chunk. */
    FREE_PADDING_BYTES = 2048,
    /* Beyond that, padding may add one row to this many. */
    ROWS_FOR_ONE_OF_PADDING = 4,
};

static size_t count_sizes(const struct tg_table *table)
{
    size_t count = 0;
    while (table->chunk_sizes[count] != 0)
        count++;
    return count;
}

static size_t stored_size(const struct tg_column *column, int revision)
{
    /* Format 1 narrowed no column. */
    if (revision == 1)
        return TG_MAX(column->size, column->stored_size);
    return column->stored_size ? column->stored_size : column->size;
}

static void list_fields(struct tg_layout *layout)
{
    layout->field_count = layout->row_size = 0;
    for (size_t i = 0; i < layout->table->column_count; i++) {
        const struct tg_column *column = &layout->table->columns[i];
        if (column->since > layout->revision)
            continue;
        size_t size = stored_size(column, layout->revision);
        layout->fields[layout->field_count++] = (struct tg_field){column, layout->row_size, size};
        layout->row_size += size;
    }
}

bool tg_layout_of(struct tg_layout *layout, const struct tg_table *table, int revision, size_t chunk_rows)
{
    layout->table = table;
    layout->revision = revision;
    list_fields(layout);

    size_t index = count_sizes(table) - 1;
    while (revision > 1 && chunk_rows != 0 && index > 0 && table->chunk_sizes[index] != chunk_rows)
        index--;
    layout->size_index = index;
    layout->chunk_rows = table->chunk_sizes[index];
    layout->is_by_column = revision == 1 || layout->chunk_rows >= MIN_ROWS_BY_COLUMN;
    layout->dataset_count = layout->is_by_column ? layout->field_count : 1;
    return table->since <= revision && (chunk_rows == 0 || chunk_rows == layout->chunk_rows);
}

size_t tg_choose_chunk_rows(const struct tg_table *table, int revision, size_t count)
{
    const uint16_t *sizes = table->chunk_sizes;
    size_t index = count_sizes(table) - 1;
    if (revision == 1)
        return sizes[index];
    while (index > 0 && sizes[index - 1] >= count)
        index--;
    size_t allowed = TG_MAX(count / ROWS_FOR_ONE_OF_PADDING, FREE_PADDING_BYTES / table->row_size);
    while (index > 0 && (sizes[index] - count % sizes[index]) % sizes[index] > allowed)
        index--;
    return sizes[index];
}

struct tg_field_group tg_layout_group(const struct tg_layout *layout, size_t dataset)
{
    if (!layout->is_by_column)
        return (struct tg_field_group){layout->fields, layout->field_count, 0, layout->row_size};
    const struct tg_field *field = &layout->fields[dataset];
    return (struct tg_field_group){field, 1, field->offset, field->size};
}

struct tg_path tg_layout_dataset_name(const struct tg_layout *layout, size_t dataset)
{
    const char *table = layout->table->name, *column = layout->fields[dataset].column->name;
    if (layout->revision == 1)
        return tg_path_format("%s/%s", table, column);
    if (layout->is_by_column)
        return tg_path_format("%s/%zu/%s", table, layout->chunk_rows, column);
    return tg_path_format("%s/%zu", table, layout->chunk_rows);
}

void tg_rows_store(const struct tg_layout *layout, const void *rows, size_t count, struct tg_bytes *stored)
{
    TG_RESERVE(*stored, stored->count + count * layout->row_size);
    for (size_t i = 0; i < count; i++, stored->count += layout->row_size) {
        const char *from = (const char *)rows + i * layout->table->row_size;
        char *to = memset(stored->items + stored->count, 0, layout->row_size);
        for (const struct tg_field *field = layout->fields; field < layout->fields + layout->field_count;
             field++)
            memcpy(to + field->offset, from + field->column->offset,
                   TG_MIN(field->size, field->column->size));
    }
}

void tg_rows_restore(const struct tg_layout *layout, const void *stored, size_t count, void *rows)
{
    for (size_t i = 0; i < count; i++) {
        const char *from = (const char *)stored + i * layout->row_size;
        char *to = memset((char *)rows + i * layout->table->row_size, 0, layout->table->row_size);
        for (const struct tg_field *field = layout->fields; field < layout->fields + layout->field_count;
             field++)
            memcpy(to + field->column->offset, from + field->offset,
                   TG_MIN(field->size, field->column->size));
    }
    tg_rows_set_defaults(layout, rows, count);
}

void tg_rows_set_defaults(const struct tg_layout *layout, void *rows, size_t count)
{
    const struct tg_table *table = layout->table;
    for (const struct tg_column *column = table->columns; column < table->columns + table->column_count;
         column++) {
        if (column->since <= layout->revision)
            continue;
        for (size_t i = 0; i < count; i++)
            memcpy((char *)rows + i * table->row_size + column->offset, &column->default_value,
                   TG_MIN(column->size, sizeof column->default_value));
    }
}
