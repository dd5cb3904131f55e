/* Preloaded: kills the agent just before its Nth write to a trace, where N is KILL_AT_WRITE. */
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

ssize_t pwrite64(int file, const void *data, size_t size, off64_t offset)
{
    static long writes;
    char link[64], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    ssize_t length = readlink(link, path, sizeof path - 1);
    const char *chosen = getenv("KILL_AT_WRITE");
    if (chosen && length > 3 && strcmp(path + length - 3, ".h5") == 0 && ++writes == strtol(chosen, NULL, 10))
        raise(SIGKILL);
    return ((__typeof__(pwrite64) *)dlsym(RTLD_NEXT, "pwrite64"))(file, data, size, offset);
}

ssize_t pwrite(int file, const void *data, size_t size, off_t offset)
{
    return pwrite64(file, data, size, offset);
}
