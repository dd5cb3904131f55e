#include "core/files.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

struct tg_path tg_path_format(const char *format, ...)
{
    struct tg_path path;
    va_list arguments;
    va_start(arguments, format);
    if ((size_t)vsnprintf(path.text, sizeof path.text, format, arguments) >= sizeof path.text)
        path.text[0] = '\0';
    va_end(arguments);
    return path;
}

struct tg_path tg_path_folder(const char *path)
{
    const char *slash = strrchr(path, '/');
    if (!slash)
        return tg_path_format(".");
    return tg_path_format("%.*s", slash == path ? 1 : (int)(slash - path), path);
}

struct tg_path tg_path_installed(const char *relative)
{
    static const char anchor = 0;
    Dl_info info;
    struct link_map *object = NULL;
    dladdr1(&anchor, &info, (void **)&object, RTLD_DL_LINKMAP);
    /* The command, the library and the helpers each sit one folder below the prefix. */
    struct tg_path self = {{0}};
    if (!realpath(object && object->l_name[0] ? object->l_name : "/proc/self/exe", self.text))
        return tg_path_format("%s", relative);
    return tg_path_format("%s/%s", tg_path_folder(tg_path_folder(self.text).text).text, relative);
}

bool tg_read_at(int file, void *data, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(file, (char *)data + done, size - done, (off_t)(offset + done));
        if (count == 0)
            errno = ENODATA;
        if (count <= 0 && errno != EINTR)
            return false;
        done += count > 0 ? (size_t)count : 0;
    }
    return true;
}

bool tg_write_at(int file, const void *data, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pwrite(file, (const char *)data + done, size - done, (off_t)(offset + done));
        if (count < 0 && errno != EINTR)
            return false;
        done += count > 0 ? (size_t)count : 0;
    }
    return true;
}

bool tg_reread(int file, char *text, size_t size)
{
    ssize_t length = pread(file, text, size - 1, 0);
    text[length > 0 ? length : 0] = '\0';
    return length > 0;
}

void tg_read_start_of(const char *path, char *text, size_t size)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? 0 : read(file, text, size - 1);
    text[length > 0 ? length : 0] = '\0';
    if (file >= 0)
        close(file);
}

bool tg_file_size_allowed(uint64_t size)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur)
        return true;
    errno = EFBIG;
    return false;
}

int tg_open_own_folder(const char *path, unsigned owner)
{
    struct stat status;
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0 || (fstat(folder, &status) == 0 && status.st_uid == owner))
        return folder;
    close(folder);
    errno = EPERM;
    return -1;
}

int tg_open_shared_folder(const char *path, unsigned owner)
{
    /* Opening the parent makes NFS forget that the folder was absent. */
    int parent = open(tg_path_folder(path).text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (parent >= 0)
        close(parent);
    return tg_open_own_folder(path, owner);
}

int tg_make_own_folder(const char *path)
{
    if (!tg_make_folders(tg_path_folder(path).text) || (mkdir(path, 0700) != 0 && errno != EEXIST))
        return -1;
    /* A file server may know this user by another id. The owner of a new file then shows which. */
    struct stat status = {.st_uid = geteuid()};
    int opened = tg_open_own_folder(path, status.st_uid);
    if (opened >= 0 || errno != EPERM)
        return opened;
    struct tg_path probe = tg_path_format("%s.XXXXXX", path);
    int file = mkostemp(probe.text, O_CLOEXEC);
    if (file >= 0) {
        fstat(file, &status);
        close(file);
        unlink(probe.text);
    }
    return tg_open_own_folder(path, status.st_uid);
}

bool tg_is_same_file(const char *path, int file)
{
    struct stat named, opened;
    return stat(path, &named) == 0 && fstat(file, &opened) == 0 && named.st_dev == opened.st_dev &&
           named.st_ino == opened.st_ino;
}

struct tg_file_id tg_file_id_of(int file)
{
    struct stat status;
    return fstat(file, &status) == 0 ? (struct tg_file_id){status.st_dev, status.st_ino}
                                     : (struct tg_file_id){0};
}

bool tg_is_that_file(int file, struct tg_file_id id)
{
    struct stat status;
    return fstat(file, &status) == 0 && status.st_dev == id.device && status.st_ino == id.inode;
}

void tg_occupy_standard_streams(void)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDWR | O_CLOEXEC) < 0)
            return;
}

void tg_discard_before(int file, uint64_t offset)
{
    if (offset > 0)
        fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, (off_t)offset);
}

bool tg_make_folders(const char *path)
{
    struct tg_path prefix = tg_path_format("%s/", path);
    for (char *slash = strchr(prefix.text + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(prefix.text, 0777) != 0 && errno != EEXIST && access(prefix.text, F_OK) != 0)
            return false;
        *slash = '/';
    }
    return access(prefix.text, F_OK) == 0;
}

bool tg_move_aside(const char *path, struct tg_path *moved_to)
{
    struct stat status;
    moved_to->text[0] = '\0';
    if (lstat(path, &status) != 0)
        return errno == ENOENT;
    for (int number = 1;; number++) {
        /* The name is claimed first, so that two jobs cannot rename their files to the same name. */
        *moved_to = tg_path_format("%s.%d", path, number);
        int claim = open(moved_to->text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (claim < 0 && errno == EEXIST)
            continue;
        if (claim < 0)
            return false;
        close(claim);
        if (rename(path, moved_to->text) == 0)
            return true;
        int cause = errno;
        unlink(moved_to->text);
        errno = cause;
        return false;
    }
}

/* This needs no memory from the heap, since an agent that has run out must still clean up. */
static void remove_files_in(int folder)
{
    _Alignas(struct dirent64) char entries[2048];
    for (ssize_t size; (size = getdents64(folder, entries, sizeof entries)) > 0;) {
        for (ssize_t offset = 0; offset < size;) {
            const struct dirent64 *entry = (const struct dirent64 *)(entries + offset);
            unlinkat(folder, entry->d_name, 0);
            offset += entry->d_reclen;
        }
    }
}

void tg_remove_folder(const char *path)
{
    /* Another thread or process may add a file meanwhile, until the folder is gone. */
    for (int attempt = 0; attempt < 8; attempt++) {
        int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (folder < 0)
            return;
        remove_files_in(folder);
        close(folder);
        if (rmdir(path) == 0 || errno != ENOTEMPTY)
            return;
    }
}
