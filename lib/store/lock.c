/* Where the file system is known to have locks that reach all nodes, a job locks one byte of the trace and a
 * merge another. Elsewhere, a lock file beside the trace names its holder. The holder touches it every
 * second, so that other nodes can tell that it is alive. */
#include "store/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <mntent.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "core/array.h"
#include "core/file_system.h"
#include "core/files.h"
#include "core/liveness.h"

enum holder_kind {
    JOB,
    MERGE,
};

/* These are ages of a lock file, in seconds since it was last touched. */
enum {
    SURELY_HELD = 3,
    STALE = 30,
};

struct tg_lock {
    int trace, lock_file;
    struct tg_path lock_path;
    pthread_t toucher;
    bool is_touched;
};

struct holder {
    struct tg_process process;
    int64_t kind;
};

static bool is_below(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (length == 1 || path[length] == '/');
}

/* Lustre and NFS can be mounted so that every lock succeeds, and holds only on its own node. */
static bool is_mounted_with_local_locks(const char *path)
{
    struct tg_path real;
    FILE *mounts = realpath(path, real.text) ? setmntent("/proc/self/mounts", "re") : NULL;
    bool local = false;
    size_t longest = 0;
    char text[2 * PATH_MAX];
    for (struct mntent mount; mounts && getmntent_r(mounts, &mount, text, sizeof text);) {
        if (!is_below(real.text, mount.mnt_dir) || strlen(mount.mnt_dir) < longest)
            continue;
        longest = strlen(mount.mnt_dir);
        local = hasmntopt(&mount, "localflock") || hasmntopt(&mount, "nolock") ||
                hasmntopt(&mount, "local_lock=all") || hasmntopt(&mount, "local_lock=posix");
    }
    if (mounts)
        endmntent(mounts);
    return local;
}

static int lock_byte(int file, int command, enum holder_kind byte, bool *is_free)
{
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    int result = fcntl(file, command, &lock);
    if (is_free)
        *is_free = lock.l_type == F_UNLCK;
    return result;
}

/* Whether a lock that we hold shows through another descriptor. One that excludes nobody does not. */
static bool excludes_others(const char *path, enum holder_kind byte)
{
    bool is_free = false;
    int other = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (other >= 0) {
        lock_byte(other, F_OFD_GETLK, byte, &is_free);
        close(other);
    }
    return !is_free;
}

static struct tg_path lock_path_of(const char *path, int trace)
{
    struct stat status = {0};
    struct tg_path real;
    fstat(trace, &status);
    return tg_path_format("%s/.tracegather-lock-%ju",
                          tg_path_folder(realpath(path, real.text) ? real.text : path).text,
                          (uintmax_t)status.st_ino);
}

/* Returns TG_LOCK_TAKEN if nobody holds the lock file, so that the caller may take it. */
static enum tg_lock_result inspect_lock_file(const char *lock_path, bool remove_if_stale)
{
    int file = open(lock_path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (file < 0)
        return errno == ENOENT ? TG_LOCK_TAKEN : TG_LOCK_FAILED;
    struct stat status = {0};
    struct holder holder;
    if (!tg_read_at(file, &holder, sizeof holder, 0))
        holder = (struct holder){.kind = MERGE};
    time_t age = fstat(file, &status) == 0 ? time(NULL) - status.st_mtime : 0;
    enum tg_liveness liveness = tg_process_liveness(holder.process);
    bool stale = liveness == TG_DEAD || (liveness == TG_ELSEWHERE && age > STALE);
    /* Several processes may find it stale at once. Only the one that makes this folder may remove it. */
    struct tg_path claim = tg_path_format("%s.%jd", lock_path, (intmax_t)time(NULL) / STALE);
    bool has_claim = stale && remove_if_stale && mkdir(claim.text, 0700) == 0;
    if (has_claim) {
        if (tg_is_same_file(lock_path, file))
            unlink(lock_path);
        rmdir(claim.text);
    }
    close(file);
    if (stale)
        return TG_LOCK_TAKEN;
    if (holder.kind != JOB)
        return TG_LOCK_MERGE_IS_WRITING;
    return liveness == TG_ALIVE || age <= SURELY_HELD ? TG_LOCK_JOB_IS_WRITING : TG_LOCK_JOB_MAY_BE_WRITING;
}

static void *touch_for_ever(void *context)
{
    for (const struct tg_lock *lock = context;; sleep(1))
        futimens(lock->lock_file, NULL);
    return NULL;
}

static enum tg_lock_result take_lock_file(struct tg_lock *lock, const char *path, enum holder_kind kind)
{
    lock->lock_path = lock_path_of(path, lock->trace);
    enum tg_lock_result found = inspect_lock_file(lock->lock_path.text, true);
    if (found != TG_LOCK_TAKEN)
        return found;
    lock->lock_file = open(lock->lock_path.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (lock->lock_file < 0)
        return errno == EEXIST ? TG_LOCK_MERGE_IS_WRITING : TG_LOCK_FAILED;
    if (!tg_write_at(lock->lock_file, &(struct holder){tg_process_of(getpid()), kind}, sizeof(struct holder),
                     0))
        return TG_LOCK_FAILED;
    lock->is_touched = pthread_create(&lock->toucher, NULL, touch_for_ever, lock) == 0;
    return TG_LOCK_TAKEN;
}

static enum tg_lock_result take(struct tg_lock *lock, const char *path, enum holder_kind kind)
{
    *lock = (struct tg_lock){.trace = open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK), .lock_file = -1};
    bool no_job;
    if (lock->trace < 0)
        return TG_LOCK_FAILED;
    if (tg_file_system_of(path) == TG_OTHER_FILE_SYSTEM || is_mounted_with_local_locks(path) ||
        lock_byte(lock->trace, F_OFD_GETLK, JOB, &no_job) != 0)
        return take_lock_file(lock, path, kind);
    if (!no_job)
        return TG_LOCK_JOB_IS_WRITING;
    if (lock_byte(lock->trace, F_OFD_SETLK, kind, NULL) == 0)
        return excludes_others(path, kind) ? TG_LOCK_TAKEN : take_lock_file(lock, path, kind);
    return errno == EAGAIN || errno == EACCES ? TG_LOCK_MERGE_IS_WRITING : take_lock_file(lock, path, kind);
}

struct tg_lock *tg_lock_for_job(const char *path)
{
    struct tg_lock *lock = tg_allocate(1, sizeof *lock);
    take(lock, path, JOB);
    return lock;
}

enum tg_lock_result tg_lock_for_merge(const char *path, struct tg_lock **taken)
{
    struct tg_lock *lock = tg_allocate(1, sizeof *lock);
    enum tg_lock_result result = take(lock, path, MERGE);
    int cause = errno;
    if (result == TG_LOCK_TAKEN)
        *taken = lock;
    else
        tg_unlock(lock);
    errno = cause;
    return result;
}

void tg_unlock(struct tg_lock *lock)
{
    if (!lock)
        return;
    if (lock->is_touched) {
        pthread_cancel(lock->toucher);
        pthread_join(lock->toucher, NULL);
    }
    if (lock->lock_file >= 0) {
        close(lock->lock_file);
        unlink(lock->lock_path.text);
    }
    if (lock->trace >= 0)
        close(lock->trace);
    free(lock);
}

bool tg_job_is_writing(const char *path)
{
    int trace = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (trace < 0)
        return false;
    bool no_job;
    enum tg_lock_result found = lock_byte(trace, F_OFD_GETLK, JOB, &no_job) == 0 && !no_job
                                    ? TG_LOCK_JOB_IS_WRITING
                                    : inspect_lock_file(lock_path_of(path, trace).text, false);
    close(trace);
    return found == TG_LOCK_JOB_IS_WRITING || found == TG_LOCK_JOB_MAY_BE_WRITING;
}
