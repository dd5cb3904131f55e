#include "store/column.h"

#include <pthread.h>

#include "store/inflate.h"
#include "store/unpack.h"

_Static_assert(TG_INFLATE_SLACK <= TG_PLANES_SLACK, "inflating writes past the planes");

/* Few builds of HDF5 are safe for threads. Inflating, which is most of the work, needs no lock. */
static pthread_mutex_t hdf5_lock = PTHREAD_MUTEX_INITIALIZER;

struct reader {
    struct tg_layout layout;
    const struct tg_dataset *datasets;
    struct tg_column_choice choice;
    struct tg_bytes stored, planes;
};

static bool is_chosen(const struct tg_column_choice *choice, const struct tg_column *column)
{
    for (size_t i = 0; i < choice->count; i++)
        if (choice->offsets[i] == column->offset)
            return true;
    return choice->count == 0;
}

/* This way is several times slower than inflating the chunk ourselves. But HDF5 fills in a chunk of zeros,
 * converts the rows of other layouts, and says what is wrong with a damaged chunk. */
static bool read_through_filters(struct reader *reader, const struct tg_dataset *dataset, size_t row_size,
                                 size_t first, size_t count)
{
    TG_RESERVE(reader->stored, count * row_size);
    pthread_mutex_lock(&hdf5_lock);
    bool read = tg_dataset_read(dataset, first, count, reader->stored.items);
    pthread_mutex_unlock(&hdf5_lock);
    const char *restrict stored = reader->stored.items;
    for (size_t byte = 0; read && byte < row_size; byte++) {
        char *restrict plane = reader->planes.items + byte * reader->layout.chunk_rows;
        for (size_t i = 0; i < count; i++)
            plane[i] = stored[i * row_size + byte];
    }
    return read;
}

static bool read_planes(struct reader *reader, const struct tg_dataset *dataset, size_t row_size,
                        size_t first, size_t count)
{
    size_t size = reader->layout.chunk_rows * row_size;
    TG_RESERVE(reader->planes, size + TG_PLANES_SLACK);
    bool is_packed = false;
    if (dataset->has_our_chunks && first % reader->layout.chunk_rows == 0) {
        pthread_mutex_lock(&hdf5_lock);
        is_packed = tg_dataset_read_chunk(dataset, first, &reader->stored);
        pthread_mutex_unlock(&hdf5_lock);
    }
    if (is_packed &&
        tg_inflate(reader->stored.items, reader->stored.count, (uint8_t *)reader->planes.items, size))
        return true;
    return read_through_filters(reader, dataset, row_size, first, count);
}

/* Fills `count` rows from `done` on, out of the chunks that begin at the stored row `first`. */
static bool read_chunks(struct reader *reader, size_t first, void *rows, size_t done, size_t count)
{
    const struct tg_layout *layout = &reader->layout;
    for (size_t index = 0; index < layout->dataset_count; index++) {
        struct tg_field_group group = tg_layout_group(layout, index);
        if (layout->is_by_column && !is_chosen(&reader->choice, group.fields->column))
            continue;
        if (!read_planes(reader, &reader->datasets[index], group.size, first, count))
            return false;
        for (const struct tg_field *field = group.fields; field < group.fields + group.count; field++) {
            const char *planes = reader->planes.items + (field->offset - group.offset) * layout->chunk_rows;
            if (is_chosen(&reader->choice, field->column))
                tg_chunk_scatter(layout, field->column, (const uint8_t *)planes, rows, done, count);
        }
    }
    return true;
}

/* Returns false unless the datasets hold the rows, so that a damaged index cannot ask for endless memory. */
static bool find_rows(struct reader *reader, struct tg_file *file, const struct tg_batch_row *row,
                      enum tg_batch_table table)
{
    if (!tg_layout_of(&reader->layout, &tg_batch_tables[table], file->revision, row->chunk_rows[table]))
        return false;
    pthread_mutex_lock(&hdf5_lock);
    tg_hdf5_catch_errors();
    reader->datasets = tg_file_datasets(file, table, &reader->layout);
    pthread_mutex_unlock(&hdf5_lock);
    for (size_t i = 0; reader->datasets && i < reader->layout.dataset_count; i++)
        if (row->count[table] > reader->datasets[i].rows - row->first[table])
            return false;
    return reader->datasets != NULL;
}

bool tg_read_columns(struct tg_file *file, const struct tg_batch_row *row, enum tg_batch_table table,
                     struct tg_column_choice choice, struct tg_batch *batch)
{
    size_t count = (size_t)row->count[table];
    tg_batch_set_rows(batch, table, 0);
    if (count == 0)
        return true;
    struct reader reader = {.choice = choice};
    if (!find_rows(&reader, file, row, table))
        return false;
    void *rows = tg_batch_set_rows(batch, table, count);
    tg_rows_set_defaults(&reader.layout, rows, count);

    /* All columns of one chunk are filled together, while their rows are in the cache. */
    bool read = true;
    size_t chunk_rows = reader.layout.chunk_rows;
    for (size_t done = 0; read && done < count; done += chunk_rows)
        read = read_chunks(&reader, (size_t)row->first[table] + done, rows, done,
                           TG_MIN(count - done, chunk_rows));
    free(reader.stored.items);
    free(reader.planes.items);
    return read;
}
