#include "store/hdf5_internals.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/array.h"
#include "core/log.h"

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

void tg_hdf5_catch_errors(void)
{
    H5Eset_auto2(H5E_DEFAULT, remember_error, NULL);
}

void tg_hdf5_forget_cause(void)
{
    cause[0] = '\0';
}

const char *tg_hdf5_cause(void)
{
    return cause[0] ? cause : "its tables contradict each other";
}

bool tg_fail_damaged(const char *path)
{
    return tg_fail("%s is damaged or cut off: %s", path, tg_hdf5_cause());
}

bool tg_hdf5_read_superblock(const char *path, struct tg_superblock *superblock)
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
    /* The size is read last, since a writer may lengthen and close the file at any moment. */
    ssize_t length = pread(descriptor, &block, sizeof block, 0);
    bool regular = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
    close(descriptor);

    if (!regular || length <= 0 ||
        memcmp(block.signature, signature, TG_MIN((size_t)length, sizeof signature)) != 0)
        return tg_fail("%s is not a tracegather trace: it is %s", path,
                       !regular      ? "not a regular file"
                       : length == 0 ? "empty"
                                     : "not an HDF5 file");
    int64_t end = 0;
    if (block.version >= 2 && block.offset_size == sizeof end) {
        superblock->unclosed = block.flags != 0;
        superblock->can_grow = block.version >= 3;
        memcpy(&end, block.end, sizeof end);
    }
    if ((size_t)length < sizeof block || (!superblock->unclosed && status.st_size < end))
        return tg_fail("%s is cut off: it is truncated at %jd bytes", path, (intmax_t)status.st_size);
    return true;
}

/* These properties are those of the h5clear tool, and no function of the API sets them. */
static bool set_private_property(hid_t access, const char *name)
{
    return H5Pset(access, name, &(hbool_t){true}) >= 0;
}

bool tg_hdf5_ignore_open_mark(hid_t access)
{
    return set_private_property(access, "clear_status_flags");
}

bool tg_hdf5_ignore_length(hid_t access)
{
    return set_private_property(access, "skip_eof_check");
}

bool tg_hdf5_repair(const char *path, hid_t access)
{
    hid_t clearing = H5Pcopy(access), handle = H5I_INVALID_HID;
    if (tg_hdf5_ignore_open_mark(clearing) && tg_hdf5_ignore_length(clearing))
        handle = H5Fopen(path, H5F_ACC_RDWR, clearing);
    H5Pclose(clearing);
    return handle >= 0 && H5Fincrement_filesize(handle, 0) >= 0 && H5Fclose(handle) >= 0;
}
