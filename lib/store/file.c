#include "store/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/log.h"
#include "store/driver.h"

enum {
    WRITERS_CACHE = 256 << 10
};

static _Thread_local char cause[256];

static herr_t keep_innermost(unsigned depth, const H5E_error2_t *error, void *unused)
{
    (void)unused;
    if (depth > 0)
        return 0;
    /* HDF5 buries the system's own words in a long line. */
    static const char marker[] = "error message = '";
    const char *description = error->desc ? error->desc : "an HDF5 error";
    const char *system = strstr(description, marker);
    const char *text = system ? system + strlen(marker) : description;
    snprintf(cause, sizeof cause, "%.*s", (int)strcspn(text, system ? "'" : "\n"), text);
    return 0;
}

static herr_t remember_error(hid_t stack, void *unused)
{
    return H5Ewalk2(stack, H5E_WALK_UPWARD, keep_innermost, unused);
}

void tg_file_catch_errors(void)
{
    H5Eset_auto2(H5E_DEFAULT, remember_error, NULL);
}

const char *tg_file_cause(void)
{
    return cause[0] ? cause : "its tables contradict each other";
}

/* A writer only appends, and HDF5 would let its cache grow with the file. */
static void prepare_for_writing(hid_t access)
{
    tg_use_joining_driver(access);
    H5AC_cache_config_t cache = {.version = H5AC__CURR_CACHE_CONFIG_VERSION};
    H5Pget_mdc_config(access, &cache);
    cache.set_initial_size = true;
    cache.initial_size = cache.min_size = cache.max_size = WRITERS_CACHE;
    H5Pset_mdc_config(access, &cache);
    H5Pset_cache(access, 0, 11, WRITERS_CACHE / 8, 1);
}

static hid_t begin(struct tg_file *file, const char *path)
{
    /* Some cluster file systems have no flock. Writers keep each other out with locks of their own. */
    setenv("HDF5_USE_FILE_LOCKING", "FALSE", 1);
    /* After a failed write, HDF5's own exit handler can crash. */
    H5dont_atexit();
    tg_file_catch_errors();
    cause[0] = '\0';
    file->path = tg_path_format("%s", path);
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_libver_bounds(access, H5F_LIBVER_V110, H5F_LIBVER_V110);
    H5Pset_fclose_degree(access, H5F_CLOSE_STRONG);
    return access;
}

hid_t tg_column_type(const struct tg_column *column)
{
    if (column->size == 1)
        return H5T_STD_U8LE;
    if (column->type == TG_UNSIGNED)
        return column->size == 8 ? H5T_STD_U64LE : H5T_STD_U32LE;
    return column->size == 8 ? H5T_STD_I64LE : H5T_STD_I32LE;
}

static hid_t text_type(size_t size)
{
    hid_t type = H5Tcopy(H5T_C_S1);
    H5Tset_size(type, size);
    H5Tset_cset(type, H5T_CSET_UTF8);
    return type;
}

static hid_t row_type(const struct tg_table *table)
{
    hid_t row = H5Tcreate(H5T_COMPOUND, table->row_size);
    for (const struct tg_column *column = table->columns; column->name; column++) {
        hid_t type =
            column->type == TG_CHARACTERS ? text_type(column->size) : H5Tcopy(tg_column_type(column));
        H5Tinsert(row, column->name, column->offset, type);
        H5Tclose(type);
    }
    return row;
}

static hid_t create_dataset(hid_t file, const char *name, hid_t type, hsize_t chunk_rows, bool deflated)
{
    hid_t space = H5Screate_simple(1, &(hsize_t){0}, &(hsize_t){H5S_UNLIMITED});
    hid_t links = H5Pcreate(H5P_LINK_CREATE), layout = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_create_intermediate_group(links, 1);
    H5Pset_chunk(layout, 1, &chunk_rows);
    if (deflated) {
        H5Pset_shuffle(layout);
        H5Pset_deflate(layout, 1);
    }
    hid_t dataset = H5Dcreate2(file, name, type, space, links, layout, H5P_DEFAULT);
    H5Pclose(layout);
    H5Pclose(links);
    H5Sclose(space);
    return dataset;
}

static hid_t open_dataset(hid_t file, const char *name, hid_t type, hsize_t chunk_rows, bool deflated)
{
    (void)type, (void)chunk_rows, (void)deflated;
    return H5Dopen2(file, name, H5P_DEFAULT);
}

static bool attach_datasets(struct tg_file *file, hid_t (*attach)(hid_t, const char *, hid_t, hsize_t, bool))
{
    /* Commits first: in a live file, the tables opened after them hold at least what they count. */
    for (int index = TG_PLAIN_TABLE_COUNT - 1; index >= 0; index--) {
        const struct tg_table *table = &tg_plain_tables[index];
        file->row_types[index] = row_type(table);
        file->plain[index] =
            attach(file->handle, table->name, file->row_types[index], table->chunk_rows, false);
        if (file->plain[index] < 0)
            return false;
    }
    for (int index = 0; index < TG_BATCH_TABLE_COUNT; index++) {
        const struct tg_table *table = &tg_batch_tables[index];
        for (size_t i = 0; table->columns[i].name; i++) {
            struct tg_path name = tg_path_format("%s/%s", table->name, table->columns[i].name);
            file->columns[index][i] =
                attach(file->handle, name.text, tg_column_type(&table->columns[i]), table->chunk_rows, true);
            if (file->columns[index][i] < 0)
                return false;
        }
    }
    return true;
}

static bool write_attribute(hid_t file, const char *name, hid_t type, const void *value)
{
    hid_t space = H5Screate(H5S_SCALAR);
    hid_t attribute = H5Acreate2(file, name, type, space, H5P_DEFAULT, H5P_DEFAULT);
    bool written = attribute >= 0 && H5Awrite(attribute, type, value) >= 0 && H5Aclose(attribute) >= 0;
    H5Sclose(space);
    return written;
}

static bool write_text(hid_t file, const char *name, const char *text)
{
    hid_t type = text_type(strlen(text) + 1);
    bool written = write_attribute(file, name, type, text);
    H5Tclose(type);
    return written;
}

/* Opens an attribute that holds exactly one value. */
static hid_t open_attribute(hid_t file, const char *name)
{
    hid_t attribute = H5Aopen(file, name, H5P_DEFAULT);
    if (attribute < 0)
        return attribute;
    hid_t space = H5Aget_space(attribute);
    bool single = H5Sget_simple_extent_npoints(space) == 1;
    H5Sclose(space);
    return single ? attribute : H5I_INVALID_HID;
}

static bool read_number(hid_t file, const char *name, hid_t type, void *value)
{
    hid_t attribute = open_attribute(file, name);
    return attribute >= 0 && H5Aread(attribute, type, value) >= 0 && H5Aclose(attribute) >= 0;
}

/* Allocated, or NULL. */
static char *read_text(hid_t file, const char *name)
{
    hid_t attribute = open_attribute(file, name);
    if (attribute < 0)
        return NULL;
    hid_t type = H5Aget_type(attribute);
    char *text = NULL;
    if (H5Tget_class(type) == H5T_STRING && !H5Tis_variable_str(type) && H5Tget_size(type) < 1 << 24) {
        text = tg_allocate(H5Tget_size(type) + 1, 1);
        H5Aread(attribute, type, text);
    }
    H5Tclose(type);
    H5Aclose(attribute);
    return text;
}

bool tg_file_create(struct tg_file *file, const char *unready, const char *path,
                    const struct tg_trace_header *header)
{
    hid_t access = begin(file, path);
    prepare_for_writing(access);
    hid_t handle = file->handle = H5Fcreate(unready, H5F_ACC_TRUNC, H5P_DEFAULT, access);
    H5Pclose(access);
    bool created = handle >= 0 && write_text(handle, "format", TG_FORMAT_NAME) &&
                   write_attribute(handle, "format_version", H5T_STD_I64LE, &(int64_t){TG_FORMAT_VERSION}) &&
                   write_attribute(handle, "world_size", H5T_STD_I64LE, &header->world_size) &&
                   write_attribute(handle, "job", H5T_STD_U64LE, &header->job) &&
                   write_attribute(handle, "max_drift_ppm", H5T_STD_I64LE, &header->max_drift_ppm) &&
                   write_attribute(handle, "max_wander_ppm", H5T_STD_I64LE, &header->max_wander_ppm) &&
                   write_attribute(handle, "continuous", H5T_STD_I64LE, &header->continuous) &&
                   write_text(handle, "command", header->command) &&
                   write_text(handle, "settings", header->settings) &&
                   attach_datasets(file, create_dataset) && H5Fstart_swmr_write(handle) >= 0;
    return created || tg_fail("cannot write %s: %s", path, tg_file_cause());
}

/* HDF5 does not check the length of a file that it reads as live, and its errors do not tell the cases apart.
 */
static bool inspect_superblock(struct tg_file *file, const char *path)
{
    static const char signature[8] = "\x89HDF\r\n\x1a\n";
    struct {
        char signature[8];
        uint8_t version, offset_size, length_size, flags;
        uint8_t base[8], extension[8], end[8];
    } block = {0};
    struct stat status;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return tg_fail("cannot open %s: %s", path, strerror(errno));
    bool regular = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
    ssize_t length = regular ? pread(descriptor, &block, sizeof block, 0) : -1;
    close(descriptor);

    if (length <= 0 || memcmp(block.signature, signature, TG_MIN((size_t)length, sizeof signature)) != 0)
        return tg_fail("%s is not a tracegather trace: it is %s", path,
                       !regular      ? "not a regular file"
                       : length == 0 ? "empty"
                                     : "not an HDF5 file");
    int64_t end = 0;
    if (block.version >= 2 && block.offset_size == sizeof end) {
        file->unclosed = block.flags != 0;
        file->can_grow = block.version >= 3;
        memcpy(&end, block.end, sizeof end);
    }
    if ((size_t)length < sizeof block || (!file->unclosed && status.st_size < end))
        return tg_fail("%s is cut off: it is truncated at %jd bytes", path, (intmax_t)status.st_size);
    return true;
}

static bool fail_damaged(const struct tg_file *file)
{
    return tg_fail("%s is damaged or cut off: %s", file->path.text, tg_file_cause());
}

static char *setting(const char *line, const char *name_and_sign)
{
    while (*line && strncmp(line, name_and_sign, strlen(name_and_sign)) != 0) {
        line += strcspn(line, "\n");
        line += *line == '\n';
    }
    line += *line ? strlen(name_and_sign) : 0;
    return strndup(line, strcspn(line, "\n"));
}

static bool read_header(struct tg_file *file)
{
    char *format = read_text(file->handle, "format");
    bool ours = format && strcmp(format, TG_FORMAT_NAME) == 0;
    free(format);
    int64_t version = 0;
    if (!ours && H5Aexists(file->handle, "format") < 0)
        return fail_damaged(file);
    if (!ours || !read_number(file->handle, "format_version", H5T_NATIVE_INT64, &version) || version < 1)
        return tg_fail("%s is not a tracegather trace: it is an HDF5 file of another kind", file->path.text);
    if (version > TG_FORMAT_VERSION)
        return tg_fail("%s has format version %" PRId64
                       ", newer than the version %d that this tracegather reads; "
                       "upgrade tracegather",
                       file->path.text, version, TG_FORMAT_VERSION);

    struct tg_trace_header *header = &file->header;
    header->command = read_text(file->handle, "command");
    header->settings = read_text(file->handle, "settings");
    header->revision = version;
    if (header->settings) {
        header->imported = strncmp(header->settings, TG_IMPORTED, strlen(TG_IMPORTED)) == 0;
        header->step_range = setting(header->settings, "step-range=");
        header->spool_folder = setting(header->settings, "spooled-in=");
    }
    return (header->command && header->settings &&
            read_number(file->handle, "world_size", H5T_NATIVE_INT64, &header->world_size) &&
            read_number(file->handle, "job", H5T_NATIVE_UINT64, &header->job) &&
            read_number(file->handle, "max_drift_ppm", H5T_NATIVE_INT64, &header->max_drift_ppm) &&
            read_number(file->handle, "max_wander_ppm", H5T_NATIVE_INT64, &header->max_wander_ppm) &&
            read_number(file->handle, "continuous", H5T_NATIVE_INT64, &header->continuous) &&
            header->world_size >= 1 && header->world_size <= TG_MAX_RANKS) ||
           fail_damaged(file);
}

static bool read_last_commit(struct tg_file *file)
{
    int64_t count = tg_dataset_rows(file->plain[TG_COMMITS]);
    /* A kill can leave the last row counted but not yet written. */
    for (int64_t row = count - 1; row >= TG_MAX(count - 2, 0) && file->commit.file_size == 0; row--) {
        if (!tg_dataset_read(file->plain[TG_COMMITS], file->row_types[TG_COMMITS], (size_t)row, 1,
                             &file->commit))
            return fail_damaged(file);
        file->commit_count = (size_t)row + 1;
    }
    if (file->commit.file_size == 0)
        return fail_damaged(file);
    struct stat status;
    if (stat(file->path.text, &status) != 0)
        return tg_fail("cannot open %s: %s", file->path.text, strerror(errno));
    if (file->unclosed && status.st_size < file->commit.file_size)
        return tg_fail("%s is cut off: it is truncated at %jd bytes", file->path.text,
                       (intmax_t)status.st_size);
    for (int table = 0; table < TG_COMMITS; table++) {
        int64_t rows = file->commit.rows[table];
        if (rows < 0 || rows > tg_dataset_rows(file->plain[table]) || rows > status.st_size)
            return fail_damaged(file);
    }
    return true;
}

/* What `h5clear --status --increment` does: a killed writer leaves the file marked as open, and its recorded
 * end short of its data. */
static bool repair(const char *path, hid_t access)
{
    hid_t clearing = H5Pcopy(access);
    hbool_t yes = true;
    H5Pset(clearing, "clear_status_flags", &yes);
    H5Pset(clearing, "skip_eof_check", &yes);
    H5Pset(clearing, "null_fsm_addr", &yes);
    hid_t handle = H5Fopen(path, H5F_ACC_RDWR, clearing);
    H5Pclose(clearing);
    return handle >= 0 && H5Fincrement_filesize(handle, 0) >= 0 && H5Fclose(handle) >= 0;
}

static hid_t open_handle(const struct tg_file *file, hid_t access, bool for_writing)
{
    const char *path = file->path.text;
    if (for_writing && file->unclosed && !repair(path, access))
        return H5I_INVALID_HID;
    if (for_writing) {
        prepare_for_writing(access);
        return H5Fopen(path, H5F_ACC_RDWR | H5F_ACC_SWMR_WRITE, access);
    }
    /* The default of 100, with its growing pauses, would hang on a damaged file. */
    H5Pset_metadata_read_attempts(access, 28);
    /* A merge may open it at any moment, or have been killed while it repaired the flags. */
    H5Pset(access, "clear_status_flags", &(hbool_t){true});
    return H5Fopen(path, H5F_ACC_RDONLY | (file->can_grow ? H5F_ACC_SWMR_READ : 0), access);
}

bool tg_file_open(struct tg_file *file, const char *path, bool for_writing)
{
    if (!inspect_superblock(file, path))
        return false;
    hid_t access = begin(file, path);
    if (!for_writing)
        H5Pset_libver_bounds(access, H5F_LIBVER_EARLIEST, H5F_LIBVER_LATEST);
    file->handle = open_handle(file, access, for_writing);
    H5Pclose(access);
    if (file->handle < 0)
        return for_writing ? tg_fail("cannot write %s: %s", path, tg_file_cause()) : fail_damaged(file);
    return read_header(file) && (attach_datasets(file, open_dataset) || fail_damaged(file)) &&
           read_last_commit(file);
}

bool tg_file_close(struct tg_file *file)
{
    for (int table = 0; table < TG_PLAIN_TABLE_COUNT; table++)
        if (file->row_types[table] > 0)
            H5Tclose(file->row_types[table]);
    free((char *)file->header.command);
    free((char *)file->header.settings);
    free((char *)file->header.step_range);
    free((char *)file->header.spool_folder);
    return file->handle <= 0 || H5Fclose(file->handle) >= 0;
}

int64_t tg_dataset_rows(hid_t dataset)
{
    hid_t space = H5Dget_space(dataset);
    int64_t rows = H5Sget_simple_extent_ndims(space) == 1 ? H5Sget_simple_extent_npoints(space) : -1;
    H5Sclose(space);
    return rows;
}

/* Reads into `destination`, or else writes from `source`. */
static bool transfer(hid_t dataset, hid_t type, hsize_t first, hsize_t count, void *destination,
                     const void *source)
{
    hid_t stored = H5Dget_space(dataset), memory = H5Screate_simple(1, &count, NULL);
    bool done = H5Sget_simple_extent_ndims(stored) == 1 &&
                H5Sselect_hyperslab(stored, H5S_SELECT_SET, &first, NULL, &count, NULL) >= 0 &&
                (destination ? H5Dread(dataset, type, memory, stored, H5P_DEFAULT, destination)
                             : H5Dwrite(dataset, type, memory, stored, H5P_DEFAULT, source)) >= 0;
    H5Sclose(memory);
    H5Sclose(stored);
    return done;
}

bool tg_dataset_read(hid_t dataset, hid_t type, size_t first, size_t count, void *rows)
{
    return count == 0 || transfer(dataset, type, first, count, rows, NULL);
}

bool tg_dataset_write(hid_t dataset, hid_t type, size_t first, size_t count, const void *rows)
{
    return count == 0 || (H5Dset_extent(dataset, &(hsize_t){first + count}) >= 0 &&
                          transfer(dataset, type, first, count, NULL, rows));
}

void *tg_file_read_table(const struct tg_file *file, enum tg_plain_table table)
{
    size_t count = (size_t)file->commit.rows[table];
    void *rows = tg_allocate(count, tg_plain_tables[table].row_size);
    if (tg_dataset_read(file->plain[table], file->row_types[table], 0, count, rows))
        return rows;
    fail_damaged(file);
    free(rows);
    return NULL;
}
