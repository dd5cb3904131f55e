#include "core/clock.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/map.h"

void tg_sleep(int64_t nanoseconds)
{
    struct timespec duration = tg_timespec(nanoseconds);
    nanosleep(&duration, NULL);
}

int64_t tg_clock_to_wall(void)
{
    struct timespec wall;
    clock_gettime(CLOCK_REALTIME, &wall);
    return tg_nanoseconds(wall) - tg_now();
}

bool tg_clock_is_the_kernels(void)
{
    struct timespec kernel;
    int64_t before = tg_now();
    if (syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &kernel) != 0)
        return false;
    return before <= tg_nanoseconds(kernel) && tg_nanoseconds(kernel) <= tg_now();
}

uint64_t tg_clock_identity(void)
{
    char text[64];
    int file = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? -1 : read(file, text, sizeof text);
    if (file >= 0)
        close(file);
    uint64_t identity = tg_hash_bytes(0, text, length > 0 ? (size_t)length : 0);
    if (length <= 0 || !tg_clock_is_the_kernels())
        return tg_hash_mix(tg_hash_mix(identity, (uint64_t)getpid()), (uint64_t)tg_now());

    /* Kernels before 5.6 have no time namespaces, and so one clock. */
    length = readlink("/proc/self/ns/time", text, sizeof text);
    return tg_hash_bytes(identity, text, length > 0 ? (size_t)length : 0);
}
