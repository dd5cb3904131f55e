#include "store/file.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "core/log.h"
#include "store/driver.h"
#include "store/format_1.h"
#include "store/header.h"

enum {
    WRITERS_CACHE = 256 << 10,
    /* HDF5's default of 100, with its growing pauses, would seem to hang on a damaged file. */
    METADATA_READ_ATTEMPTS = 28,
};

/* A writer only appends, so its caches are kept small. HDF5 would let them grow with the file. */
static void prepare_for_writing(hid_t access)
{
    tg_use_coalescing_driver(access);
    H5AC_cache_config_t cache = {.version = H5AC__CURR_CACHE_CONFIG_VERSION};
    H5Pget_mdc_config(access, &cache);
    cache.set_initial_size = true;
    cache.initial_size = cache.min_size = cache.max_size = WRITERS_CACHE;
    H5Pset_mdc_config(access, &cache);
    H5Pset_cache(access, 0, 11, WRITERS_CACHE / 8, 1);
}

/* Returns the properties of access that reading and writing share, for the caller to close. */
static hid_t begin(struct tg_file *file, const char *path)
{
    /* Some cluster file systems have no flock, and writers keep each other out by lock.h. The variable is the
     * only switch that every HDF5 1.10 has, and it overrides the property that later versions add. */
    setenv("HDF5_USE_FILE_LOCKING", "FALSE", 1);
    /* These are meant for the job's own HDF5. They would give a trace another layout, or stop HDF5. */
    unsetenv("HDF5_DRIVER");
    unsetenv("HDF5_VOL_CONNECTOR");
    /* After a failed write, HDF5's own exit handler can crash. */
    H5dont_atexit();
    tg_hdf5_catch_errors();
    tg_hdf5_forget_cause();
    file->path = tg_path_format("%s", path);
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_libver_bounds(access, H5F_LIBVER_V110, H5F_LIBVER_V110);
    H5Pset_fclose_degree(access, H5F_CLOSE_STRONG);
    return access;
}

static struct tg_dataset_shape shape_of_plain_table(const struct tg_layout *layout)
{
    return (struct tg_dataset_shape){.name = tg_path_format("%s", layout->table->name),
                                     .group = {layout->fields, layout->field_count, 0, layout->row_size},
                                     .chunk_rows = layout->chunk_rows,
                                     .is_compound = true};
}

static struct tg_dataset_shape shape_of_batch_dataset(const struct tg_layout *layout, size_t dataset)
{
    return (struct tg_dataset_shape){.name = tg_layout_dataset_name(layout, dataset),
                                     .group = tg_layout_group(layout, dataset),
                                     .chunk_rows = layout->chunk_rows,
                                     .is_compound = !layout->is_by_column,
                                     .is_deflated = true};
}

/* All datasets are made at once, since HDF5 can add none to a file that others may be reading. */
static bool create_datasets(const struct tg_file *file)
{
    struct tg_layout layout;
    for (int index = 0; index < TG_PLAIN_TABLE_COUNT; index++) {
        if (!tg_layout_of(&layout, &tg_plain_tables[index], file->revision, 0))
            continue;
        struct tg_dataset_shape shape = shape_of_plain_table(&layout);
        if (!tg_dataset_create(file->handle, &shape))
            return false;
    }
    for (const struct tg_table *table = tg_batch_tables; table < tg_batch_tables + TG_BATCH_TABLE_COUNT;
         table++) {
        for (const uint16_t *size = table->chunk_sizes; *size != 0; size++) {
            if (!tg_layout_of(&layout, table, file->revision, *size))
                continue;
            for (size_t i = 0; i < layout.dataset_count; i++) {
                struct tg_dataset_shape shape = shape_of_batch_dataset(&layout, i);
                if (!tg_dataset_create(file->handle, &shape))
                    return false;
            }
        }
    }
    return true;
}

/* A table may be absent. It then has no rows, and read_last_commit refuses a commit that counts some. */
static bool open_plain_tables(struct tg_file *file)
{
    /* Commits come first, so that in a live file the tables opened after them hold all that they count. */
    for (int index = TG_PLAIN_TABLE_COUNT - 1; index >= 0; index--) {
        struct tg_layout layout;
        if (!tg_layout_of(&layout, &tg_plain_tables[index], file->revision, 0) ||
            H5Lexists(file->handle, layout.table->name, H5P_DEFAULT) == 0)
            continue;
        struct tg_dataset_shape shape = shape_of_plain_table(&layout);
        if (!tg_dataset_open(&file->plain[index], file->handle, &shape))
            return false;
    }
    return true;
}

struct tg_dataset *tg_file_datasets(struct tg_file *file, enum tg_batch_table table,
                                    const struct tg_layout *layout)
{
    struct tg_dataset **datasets = &file->datasets[table][layout->size_index];
    if (!*datasets)
        *datasets = tg_allocate(layout->table->column_count, sizeof **datasets);
    for (size_t i = 0; i < layout->dataset_count; i++) {
        if ((*datasets)[i].handle > 0)
            continue;
        struct tg_dataset_shape shape = shape_of_batch_dataset(layout, i);
        if (!tg_dataset_open(&(*datasets)[i], file->handle, &shape))
            return NULL;
    }
    return *datasets;
}

bool tg_file_create(struct tg_file *file, const char *unready, const char *path,
                    const struct tg_trace_header *header)
{
    struct tg_trace_header stored = *header;
    stored.revision = header->revision ? header->revision : TG_REVISION;
    file->revision = (int)stored.revision;
    hid_t access = begin(file, path);
    prepare_for_writing(access);
    file->handle = H5Fcreate(unready, H5F_ACC_TRUNC, H5P_DEFAULT, access);
    H5Pclose(access);
    bool created = file->handle >= 0 && tg_header_write(file->handle, &stored) && create_datasets(file) &&
                   H5Fstart_swmr_write(file->handle) >= 0 && open_plain_tables(file);
    return created || tg_fail("cannot write %s: %s", path, tg_hdf5_cause());
}

bool tg_file_read_rows(const struct tg_file *file, enum tg_plain_table table, size_t first, size_t count,
                       void *rows)
{
    struct tg_layout layout;
    tg_layout_of(&layout, &tg_plain_tables[table], file->revision, 0);
    void *stored = tg_allocate(count, layout.row_size);
    bool read = tg_dataset_read(&file->plain[table], first, count, stored);
    tg_rows_restore(&layout, stored, count, rows);
    free(stored);
    return read || tg_fail_damaged(file->path.text);
}

bool tg_file_write_rows(struct tg_file *file, enum tg_plain_table table, size_t first, size_t count,
                        const void *rows)
{
    struct tg_layout layout;
    tg_layout_of(&layout, &tg_plain_tables[table], file->revision, 0);
    struct tg_bytes stored = {0};
    tg_rows_store(&layout, rows, count, &stored);
    bool written = tg_dataset_write(&file->plain[table], first, count, stored.items);
    free(stored.items);
    return written;
}

static bool read_last_commit(struct tg_file *file)
{
    const char *path = file->path.text;
    int64_t count = file->plain[TG_COMMITS].rows;
    /* A kill can leave the last row counted but not yet written. */
    for (int64_t row = count - 1; row >= TG_MAX(count - 2, 0) && file->commit.file_size == 0; row--) {
        if (!tg_file_read_rows(file, TG_COMMITS, (size_t)row, 1, &file->commit))
            return false;
        file->commit_count = (size_t)row + 1;
    }
    if (file->commit.file_size == 0)
        return tg_fail_damaged(path);
    struct stat status;
    if (stat(path, &status) != 0)
        return tg_fail("cannot open %s: %s", path, strerror(errno));
    if (file->superblock.unclosed && status.st_size < file->commit.file_size)
        return tg_fail("%s is cut off: it is truncated at %jd bytes", path, (intmax_t)status.st_size);
    for (int table = 0; table < TG_COMMITS; table++) {
        int64_t rows = file->commit.rows[table];
        if (rows < 0 || rows > file->plain[table].rows || rows > status.st_size)
            return tg_fail_damaged(path);
    }
    return true;
}

static hid_t open_for_writing(const struct tg_file *file, hid_t access)
{
    if (file->superblock.unclosed && !tg_hdf5_repair(file->path.text, access))
        return H5I_INVALID_HID;
    prepare_for_writing(access);
    return H5Fopen(file->path.text, H5F_ACC_RDWR | H5F_ACC_SWMR_WRITE, access);
}

static hid_t open_for_reading(const struct tg_file *file, hid_t access)
{
    H5Pset_libver_bounds(access, H5F_LIBVER_EARLIEST, H5F_LIBVER_LATEST);
    H5Pset_metadata_read_attempts(access, METADATA_READ_ATTEMPTS);
    /* A merge may open or close the file at any moment, or may have been killed while it repaired it. An HDF5
     * that cannot ignore that still reads all other traces, so a failure here is not final. */
    if (!tg_hdf5_ignore_open_mark(access) || (file->superblock.can_grow && !tg_hdf5_ignore_length(access)))
        tg_hdf5_forget_cause();
    return H5Fopen(file->path.text, H5F_ACC_RDONLY | (file->superblock.can_grow ? H5F_ACC_SWMR_READ : 0),
                   access);
}

bool tg_file_open(struct tg_file *file, const char *path, bool for_writing)
{
    if (!tg_hdf5_read_superblock(path, &file->superblock))
        return false;
    hid_t access = begin(file, path);
    file->handle = for_writing ? open_for_writing(file, access) : open_for_reading(file, access);
    H5Pclose(access);
    if (file->handle < 0 && for_writing)
        return tg_fail("cannot write %s: %s", path, tg_hdf5_cause());
    if (file->handle < 0)
        return tg_fail_damaged(path);
    if (!tg_header_read(file->handle, path, &file->header))
        return false;
    if (for_writing && file->header.revision > TG_REVISION)
        return tg_fail("%s was begun by a newer tracegather, and only such a one can add to it", path);
    file->revision = (int)TG_MIN(file->header.revision, TG_REVISION);
    return (open_plain_tables(file) || tg_fail_damaged(path)) && read_last_commit(file);
}

bool tg_file_close(struct tg_file *file)
{
    for (int table = 0; table < TG_PLAIN_TABLE_COUNT; table++)
        tg_dataset_forget(&file->plain[table]);
    for (int table = 0; table < TG_BATCH_TABLE_COUNT; table++) {
        for (int size = 0; size < TG_MAX_CHUNK_SIZES; size++) {
            struct tg_dataset *datasets = file->datasets[table][size];
            for (size_t i = 0; datasets && i < tg_batch_tables[table].column_count; i++)
                tg_dataset_forget(&datasets[i]);
            free(datasets);
        }
    }
    tg_header_free(&file->header);
    return file->handle <= 0 || H5Fclose(file->handle) >= 0;
}

void *tg_file_read_table(const struct tg_file *file, enum tg_plain_table table)
{
    size_t count = (size_t)file->commit.rows[table];
    void *rows = tg_allocate(count, tg_plain_tables[table].row_size);
    if (!tg_file_read_rows(file, table, 0, count, rows)) {
        free(rows);
        return NULL;
    }
    if (table == TG_DROPS && file->revision == 1)
        tg_format_1_complete_drops(rows, count);
    return rows;
}
