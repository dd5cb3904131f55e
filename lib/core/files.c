#include "core/files.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/map.h"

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

bool tg_file_size_allowed(uint64_t size)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur)
        return true;
    errno = EFBIG;
    return false;
}

static void read_start_of(const char *path, char *text, size_t size)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? 0 : read(file, text, size - 1);
    text[length > 0 ? length : 0] = '\0';
    if (file >= 0)
        close(file);
}

struct tg_process tg_process_of(int id)
{
    struct tg_process process = {.id = id};
    char text[1024];
    read_start_of("/proc/sys/kernel/random/boot_id", text, sizeof text);
    process.system = tg_hash_bytes(0, text, strlen(text));
    ssize_t length = readlink("/proc/self/ns/pid", text, sizeof text);
    process.system = tg_hash_bytes(process.system, text, length > 0 ? (size_t)length : 0);
    return process;
}

enum tg_life tg_process_life(struct tg_process process)
{
    if (process.system != tg_process_of(0).system)
        return TG_ELSEWHERE;
    if (process.id <= 0 || (kill((pid_t)process.id, 0) != 0 && errno == ESRCH))
        return TG_DEAD;
    return tg_is_zombie((int)process.id) ? TG_DEAD : TG_ALIVE;
}

bool tg_is_zombie(int process)
{
    char text[4096];
    read_start_of(tg_path_format("/proc/%d/status", process).text, text, sizeof text);
    return strstr(text, "\nState:\tZ") && strstr(text, "\nThreads:\t1\n");
}

/* Where a file system has no locks, this file names the holder. The inode outlasts a rename. */
static struct tg_path holder_path(const char *path, int file)
{
    struct stat status = {0};
    fstat(file, &status);
    return tg_path_format("%s/holder-%ju", tg_path_folder(path).text, (uintmax_t)status.st_ino);
}

static bool has_living_holder(const char *path, int file)
{
    struct tg_process holder;
    int note = open(holder_path(path, file).text, O_RDONLY | O_CLOEXEC);
    bool named = note >= 0 && tg_read_at(note, &holder, sizeof holder, 0);
    if (note >= 0)
        close(note);
    return named && tg_process_life(holder) == TG_ALIVE;
}

bool tg_hold_lock(const char *path, int file)
{
    return tg_pass_lock(path, file, getpid());
}

bool tg_pass_lock(const char *path, int file, int process)
{
    if (flock(file, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno == EWOULDBLOCK)
        return false;
    struct tg_process holder = tg_process_of(process);
    int note = open(holder_path(path, file).text, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    bool named = note >= 0 && tg_write_at(note, &holder, sizeof holder, 0);
    int cause = errno;
    if (note >= 0)
        close(note);
    errno = cause;
    return named;
}

int tg_create_locked(const char *path)
{
    int file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    /* Waits, since somebody may be asking whether it is locked. */
    if (file >= 0 && flock(file, LOCK_EX) != 0 && !tg_hold_lock(path, file)) {
        int cause = errno;
        close(file);
        errno = cause;
        return -1;
    }
    return file;
}

bool tg_is_locked(const char *path)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return errno != ENOENT; /* out of descriptors is no proof of death */
    bool locked =
        flock(file, LOCK_SH | LOCK_NB) != 0 && (errno == EWOULDBLOCK || has_living_holder(path, file));
    close(file);
    return locked;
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

bool tg_is_same_file(const char *path, int file)
{
    struct stat named, opened;
    return stat(path, &named) == 0 && fstat(file, &opened) == 0 && named.st_dev == opened.st_dev &&
           named.st_ino == opened.st_ino;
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
        /* Claims the name first, so that two jobs cannot rename onto one file. */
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

void tg_remove_folder(const char *path)
{
    int file = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *folder = file < 0 ? NULL : fdopendir(file);
    if (!folder && file >= 0)
        close(file);
    if (!folder)
        return;
    for (struct dirent *entry; (entry = readdir(folder));)
        unlinkat(dirfd(folder), entry->d_name, 0);
    closedir(folder);
    rmdir(path);
}
