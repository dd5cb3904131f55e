#include "core/life.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/files.h"
#include "core/map.h"

struct tg_process tg_process_of(int id)
{
    struct tg_process process = {.id = id};
    char text[1024];
    tg_read_start_of("/proc/sys/kernel/random/boot_id", text, sizeof text);
    process.system = tg_hash_bytes(0, text, strlen(text));
    ssize_t length = readlink("/proc/self/ns/pid", text, sizeof text);
    process.system = tg_hash_bytes(process.system, text, length > 0 ? (size_t)length : 0);
    return process;
}

bool tg_process_exists(int id)
{
    int saved_errno = errno;
    bool exists = id > 0 && (kill(id, 0) == 0 || errno != ESRCH);
    errno = saved_errno;
    return exists;
}

enum tg_life tg_process_life(struct tg_process process)
{
    if (process.system != tg_process_of(0).system)
        return TG_ELSEWHERE;
    if (!tg_process_exists((int)process.id))
        return TG_DEAD;
    return tg_is_zombie((int)process.id) ? TG_DEAD : TG_ALIVE;
}

bool tg_is_zombie(int process)
{
    char text[4096];
    tg_read_start_of(tg_path_format("/proc/%d/status", process).text, text, sizeof text);
    return strstr(text, "\nState:\tZ") && strstr(text, "\nThreads:\t1\n");
}

/* Where a file system has no locks, this file lists who has asked for the lock, and the first of them that
 * lives holds it. The inode outlasts a rename. */
static struct tg_path holder_path(const char *path, int file)
{
    struct stat status = {0};
    fstat(file, &status);
    return tg_path_format("%s/holder-%ju", tg_path_folder(path).text, (uintmax_t)status.st_ino);
}

struct queue {
    int64_t holder; /* 0 if nobody in the list lives */
    bool has_this_process;
};

static struct queue read_queue(const char *path, int file)
{
    struct queue queue = {0};
    struct tg_process asker;
    int note = open(holder_path(path, file).text, O_RDONLY | O_CLOEXEC);
    if (note < 0)
        return queue;
    for (uint64_t offset = 0; tg_read_at(note, &asker, sizeof asker, offset); offset += sizeof asker) {
        if (tg_process_life(asker) != TG_ALIVE)
            continue;
        queue.holder = queue.holder ? queue.holder : asker.id;
        queue.has_this_process |= asker.id == getpid();
    }
    close(note);
    return queue;
}

/* With O_APPEND in `flags` the process comes last, and without it first. */
static bool enter_queue(const char *path, int file, int process, int flags)
{
    struct tg_process asker = tg_process_of(process);
    int note = open(holder_path(path, file).text, O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0600);
    bool named = note >= 0 && write(note, &asker, sizeof asker) == sizeof asker;
    int cause = errno;
    if (note >= 0)
        close(note);
    errno = cause;
    return named;
}

bool tg_hold_lock(const char *path, int file)
{
    if (flock(file, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno == EWOULDBLOCK ||
        (!read_queue(path, file).has_this_process && !enter_queue(path, file, getpid(), O_APPEND)))
        return false;
    int64_t holder = read_queue(path, file).holder;
    errno = EWOULDBLOCK;
    /* A list that cannot be read must not keep everybody waiting. */
    return holder == getpid() || holder == 0;
}

bool tg_pass_lock(const char *path, int file, int process)
{
    return flock(file, LOCK_EX | LOCK_NB) == 0 ||
           (errno != EWOULDBLOCK && enter_queue(path, file, process, 0));
}

int tg_create_locked(const char *path)
{
    int file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    /* Waits, since somebody may be asking whether it is locked. */
    if (file >= 0 && flock(file, LOCK_EX) != 0 && !tg_pass_lock(path, file, getpid())) {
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
        flock(file, LOCK_SH | LOCK_NB) != 0 && (errno == EWOULDBLOCK || read_queue(path, file).holder);
    close(file);
    return locked;
}
