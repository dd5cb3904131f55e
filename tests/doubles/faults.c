/* A library to preload. It injects faults into the programs whose name ends in FAULT_PROGRAM.
 *
 *   FAULT=kill    dies just before its Nth change to a file whose path holds FAULT_PATH, where N is FAULT_AT
 *   FAULT=full    from the Nth on, such writes fail for lack of space
 *   FAULT=slow    from the Nth on, each such write takes FAULT_MILLISECONDS
 *   FAULT=doze    the Nth time that a thread other than the first wakes, it dozes for FAULT_MILLISECONDS
 *   FAULT=memory  the Nth allocation by the program's own code fails
 *   FAULT=listing  there is no memory to list a folder whose path holds FAULT_PATH
 *   FAULT=locks   no file whose path holds FAULT_PATH can be locked
 *   FAULT=local_locks  locks on such a file succeed and exclude nobody, as between two clients of BeeGFS
 *
 * With FAULT_AFTER, counting begins once that file exists. A fault that strikes creates the file FAULT_SIGN.
 */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "";
}

static bool is_chosen(const char *fault)
{
    const char *ending = setting("FAULT_PROGRAM"), *name = program_invocation_name;
    return strcmp(setting("FAULT"), fault) == 0 && strlen(name) >= strlen(ending) &&
           strcmp(name + strlen(name) - strlen(ending), ending) == 0;
}

static bool has_chosen_path(int file)
{
    char link[64], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    return readlink(link, path, sizeof path - 1) > 0 && strstr(path, setting("FAULT_PATH"));
}

static bool is_due(bool just_once)
{
    static _Atomic long count;
    if (*setting("FAULT_AFTER") && access(setting("FAULT_AFTER"), F_OK) != 0)
        return false;
    long beyond = ++count - strtol(setting("FAULT_AT"), NULL, 10);
    if (beyond == 0)
        close(creat(setting("FAULT_SIGN"), 0600));
    return just_once ? beyond == 0 : beyond >= 0;
}

static void maybe_die(const char *path)
{
    if (is_chosen("kill") && strstr(path, setting("FAULT_PATH")) && is_due(true))
        raise(SIGKILL);
}

static void linger(void)
{
    usleep(1000 * (useconds_t)strtol(setting("FAULT_MILLISECONDS"), NULL, 10));
}

int epoll_wait(int poller, struct epoll_event *events, int capacity, int timeout)
{
    int count = REAL(epoll_wait)(poller, events, capacity, timeout);
    if (count > 0 && is_chosen("doze") && gettid() != getpid() && is_due(true))
        linger();
    return count;
}

ssize_t pwrite64(int file, const void *data, size_t size, off64_t offset)
{
    if (is_chosen("kill") && has_chosen_path(file) && is_due(true))
        raise(SIGKILL);
    if (is_chosen("slow") && has_chosen_path(file) && is_due(false))
        linger();
    if (is_chosen("full") && has_chosen_path(file) && is_due(false)) {
        errno = ENOSPC;
        return -1;
    }
    return REAL(pwrite64)(file, data, size, offset);
}

ssize_t pwrite(int file, const void *data, size_t size, off_t offset)
{
    return pwrite64(file, data, size, offset);
}

int unlink(const char *path)
{
    maybe_die(path);
    return REAL(unlink)(path);
}

int unlinkat(int folder, const char *path, int flags)
{
    maybe_die(path);
    return REAL(unlinkat)(folder, path, flags);
}

int scandir(const char *path, struct dirent ***entries, int (*selects)(const struct dirent *),
            int (*compare)(const struct dirent **, const struct dirent **))
{
    if (!is_chosen("listing") || !strstr(path, setting("FAULT_PATH")))
        return REAL(scandir)(path, entries, selects, compare);
    errno = ENOMEM;
    return -1;
}

int flock(int file, int operation)
{
    if (!is_chosen("locks") || !has_chosen_path(file))
        return REAL(flock)(file, operation);
    errno = ENOSYS;
    return -1;
}

int fcntl(int file, int command, ...)
{
    va_list arguments;
    va_start(arguments, command);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    bool locks = command == F_OFD_GETLK || command == F_OFD_SETLK || command == F_OFD_SETLKW;
    if (locks && is_chosen("local_locks") && has_chosen_path(file)) {
        ((struct flock *)argument)->l_type = F_UNLCK;
        return 0;
    }
    if (!locks || !is_chosen("locks") || !has_chosen_path(file))
        return REAL(fcntl)(file, command, argument);
    errno = ENOLCK;
    return -1;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): dlsym itself allocates */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *items, size_t size);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static bool runs_out(void *caller)
{
    Dl_info of_caller, of_program;
    if (!is_chosen("memory") || !dladdr(caller, &of_caller) ||
        !dladdr((void *)getauxval(AT_PHDR), &of_program) || /* NOLINT(performance-no-int-to-ptr) */
        of_caller.dli_fbase != of_program.dli_fbase || !is_due(true))
        return false;
    errno = ENOMEM;
    return true;
}

void *malloc(size_t size)
{
    return runs_out(__builtin_return_address(0)) ? NULL : __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    return runs_out(__builtin_return_address(0)) ? NULL : __libc_calloc(count, size);
}

void *reallocarray(void *items, size_t count, size_t size)
{
    return runs_out(__builtin_return_address(0)) ? NULL : __libc_realloc(items, count * size);
}
