#include "core/liveness.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/files.h"
#include "core/map.h"
#include "core/stack.h"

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

enum tg_liveness tg_process_liveness(struct tg_process process)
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

bool tg_process_runs(int id)
{
    char path[32], target;
    snprintf(path, sizeof path, "/proc/%d/exe", id);
    /* A zombie has no executable, but neither has any process where /proc is missing. */
    bool has_ended =
        readlink(path, &target, 1) < 0 && errno == ENOENT && readlink("/proc/self/exe", &target, 1) > 0;
    return tg_process_exists(id) && !has_ended;
}

/* Where a file system has no locks, this file lists the processes that have asked for the lock, and the first
 * of them that is alive holds it. It is named after the inode, so that the locked file can be renamed. */
static struct tg_path holder_path(const char *path, int file)
{
    struct stat status = {0};
    fstat(file, &status);
    return tg_path_format("%s/holder-%ju", tg_path_folder(path).text, (uintmax_t)status.st_ino);
}

struct queue {
    int64_t holder; /* 0 if no process in the list is alive */
    bool has_this_process;
    int cause; /* why the list cannot be opened, or 0 */
};

static struct queue read_queue(const char *path, int file)
{
    struct queue queue = {0};
    struct tg_process applicant;
    int list = open(holder_path(path, file).text, O_RDONLY | O_CLOEXEC);
    if (list < 0)
        return (struct queue){.cause = errno};
    for (uint64_t offset = 0; tg_read_at(list, &applicant, sizeof applicant, offset);
         offset += sizeof applicant) {
        if (tg_process_liveness(applicant) != TG_ALIVE)
            continue;
        queue.holder = queue.holder ? queue.holder : applicant.id;
        queue.has_this_process |= applicant.id == getpid();
    }
    close(list);
    return queue;
}

/* With O_APPEND in `flags`, the process goes to the end of the queue. Without it, it replaces the first
 * entry. */
static bool enter_queue(const char *path, int file, int process, int flags)
{
    struct tg_process applicant = tg_process_of(process);
    int list = open(holder_path(path, file).text, O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0600);
    bool entered = list >= 0 && write(list, &applicant, sizeof applicant) == sizeof applicant;
    int cause = errno;
    if (list >= 0)
        close(list);
    errno = cause;
    return entered;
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
    /* This waits for the lock, since tg_is_locked in another process may hold it for a moment. */
    if (file >= 0 && flock(file, LOCK_EX) != 0 && !tg_pass_lock(path, file, getpid())) {
        int cause = errno;
        close(file);
        errno = cause;
        return -1;
    }
    return file;
}

struct question {
    const char *path;
    int file;
    struct queue queue;
};

static void ask_queue(void *context)
{
    struct question *question = context;
    question->queue = read_queue(question->path, question->file);
}

/* Returns false, with the cause in errno, if the file or the list that stands in for its lock cannot be
 * opened. A holder that removes its folder may take the list first. */
static bool ask_lock(const char *path, bool *is_locked)
{
    struct question question = {path, open(path, O_RDONLY | O_CLOEXEC)};
    if (question.file < 0)
        return false;
    *is_locked = flock(question.file, LOCK_SH | LOCK_NB) != 0;
    if (*is_locked && errno != EWOULDBLOCK) {
        tg_call_on_spare_stack(ask_queue, &question);
        *is_locked = question.queue.holder != 0;
    }
    close(question.file);
    if (question.queue.cause)
        errno = question.queue.cause;
    return question.queue.cause == 0;
}

bool tg_is_locked(const char *path)
{
    bool is_locked;
    /* An error such as EMFILE does not prove that the holder is dead. */
    return ask_lock(path, &is_locked) ? is_locked : errno != ENOENT;
}

bool tg_is_locked_by(const char *path, int process)
{
    bool is_locked;
    return ask_lock(path, &is_locked) ? is_locked : tg_process_runs(process);
}
