/* Writes reach the file in the order in which HDF5 makes them, which is what lets a trace be read while it
 * grows and after a kill. */
#include "store/driver.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/array.h"
#include "core/files.h"

enum {
    LONGEST_RUN = 256 << 10,
    DRIVER_NUMBER = 487, /* It is in the range that HDF5 leaves free, and is not stored in files. */
};

struct file {
    H5FD_t common;
    int descriptor;
    struct stat identity;
    haddr_t allocated, size;
    haddr_t run_start; /* A run is neighbouring writes that are held back, to be made as one. */
    size_t run_length;
    char run[LONGEST_RUN];
};

static herr_t fail(void)
{
    H5Epush2(H5E_DEFAULT, __FILE__, __func__, __LINE__, H5E_ERR_CLS, H5E_VFL, H5E_WRITEERROR, "%s",
             strerror(errno));
    return -1;
}

/* A run that cannot be written is kept, so that nothing which refers to it is written either. */
static herr_t write_run(struct file *file)
{
    if (!tg_write_at(file->descriptor, file->run, file->run_length, file->run_start))
        return fail();
    file->run_length = 0;
    return 0;
}

static H5FD_t *open_file(const char *path, unsigned flags, hid_t access, haddr_t largest)
{
    (void)access, (void)largest;
    struct file *file = tg_allocate(1, sizeof *file);
    file->descriptor = open(path,
                            O_RDWR | O_CLOEXEC | (flags & H5F_ACC_TRUNC ? O_TRUNC : 0) |
                                (flags & H5F_ACC_CREAT ? O_CREAT : 0),
                            0666);
    if (file->descriptor >= 0 && fstat(file->descriptor, &file->identity) == 0) {
        file->size = (haddr_t)file->identity.st_size;
        return &file->common;
    }
    fail();
    if (file->descriptor >= 0)
        close(file->descriptor);
    free(file);
    return NULL;
}

static herr_t close_file(H5FD_t *common)
{
    struct file *file = (struct file *)common;
    herr_t result = write_run(file);
    if (close(file->descriptor) != 0)
        result = fail();
    free(file);
    return result;
}

static int compare_files(const H5FD_t *left, const H5FD_t *right)
{
    const struct stat *a = &((const struct file *)left)->identity,
                      *b = &((const struct file *)right)->identity;
    return a->st_dev != b->st_dev ? TG_COMPARE(a->st_dev, b->st_dev) : TG_COMPARE(a->st_ino, b->st_ino);
}

static herr_t list_features(const H5FD_t *common, unsigned long *features)
{
    (void)common;
    *features = H5FD_FEAT_AGGREGATE_METADATA | H5FD_FEAT_SUPPORTS_SWMR_IO | H5FD_FEAT_DEFAULT_VFD_COMPATIBLE;
    return 0;
}

static haddr_t get_allocated(const H5FD_t *common, H5FD_mem_t type)
{
    (void)type;
    return ((const struct file *)common)->allocated;
}

static herr_t set_allocated(H5FD_t *common, H5FD_mem_t type, haddr_t end)
{
    (void)type;
    ((struct file *)common)->allocated = end;
    return 0;
}

static haddr_t get_size(const H5FD_t *common, H5FD_mem_t type)
{
    (void)type;
    return ((const struct file *)common)->size;
}

static herr_t read_bytes(H5FD_t *common, H5FD_mem_t type, hid_t transfer, haddr_t start, size_t size,
                         void *data)
{
    (void)type, (void)transfer;
    struct file *file = (struct file *)common;
    size_t present = start < file->size ? TG_MIN(size, file->size - start) : 0;
    memset((char *)data + present, 0, size - present);
    if (write_run(file) < 0)
        return -1;
    return tg_read_at(file->descriptor, data, present, start) ? 0 : fail();
}

static herr_t write_bytes(H5FD_t *common, H5FD_mem_t type, hid_t transfer, haddr_t start, size_t size,
                          const void *data)
{
    (void)transfer;
    struct file *file = (struct file *)common;
    bool may_wait = type == H5FD_MEM_DRAW && size <= LONGEST_RUN;
    bool continues = start == file->run_start + file->run_length && size <= LONGEST_RUN - file->run_length;
    if (!(may_wait && continues) && write_run(file) < 0)
        return -1;
    if (!may_wait && !tg_write_at(file->descriptor, data, size, start))
        return fail();
    file->size = TG_MAX(file->size, start + size);
    if (may_wait) {
        file->run_start = start - file->run_length;
        memcpy(file->run + file->run_length, data, size);
        file->run_length += size;
    }
    return 0;
}

static herr_t flush_file(H5FD_t *common, hid_t transfer, hbool_t closing)
{
    (void)transfer, (void)closing;
    return write_run((struct file *)common);
}

static herr_t fit_file(H5FD_t *common, hid_t transfer, hbool_t closing)
{
    (void)transfer, (void)closing;
    struct file *file = (struct file *)common;
    if (write_run(file) < 0)
        return -1;
    if (file->size != file->allocated && ftruncate(file->descriptor, (off_t)file->allocated) != 0)
        return fail();
    file->size = file->allocated;
    return 0;
}

/* lock.c does the real locking, but without these two HDF5 would not mark the file as open. */
static herr_t pretend_to_lock(H5FD_t *common, hbool_t for_writing)
{
    (void)common, (void)for_writing;
    return 0;
}

static herr_t pretend_to_unlock(H5FD_t *common)
{
    (void)common;
    return 0;
}

void tg_use_coalescing_driver(hid_t access)
{
    static const H5FD_class_t class = {
#if H5_VERSION_GE(1, 13, 2)
        .version = H5FD_CLASS_VERSION,
        .value = DRIVER_NUMBER,
#endif
        .name = "tracegather",
        .maxaddr = INT64_MAX,
        .fc_degree = H5F_CLOSE_WEAK,
        .open = open_file,
        .close = close_file,
        .cmp = compare_files,
        .query = list_features,
        .get_eoa = get_allocated,
        .set_eoa = set_allocated,
        .get_eof = get_size,
        .read = read_bytes,
        .write = write_bytes,
        .flush = flush_file,
        .truncate = fit_file,
        .lock = pretend_to_lock,
        .unlock = pretend_to_unlock,
        .fl_map = H5FD_FLMAP_DICHOTOMY,
    };
    static hid_t driver;
    if (driver <= 0)
        driver = H5FDregister(&class);
    /* If this fails, HDF5 uses its own driver. */
    H5Pset_driver(access, driver, NULL);
}
