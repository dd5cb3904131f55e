#include "core/clock.h"

#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/files.h"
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
    tg_read_start_of("/proc/sys/kernel/random/boot_id", text, sizeof text);
    uint64_t identity = tg_hash_bytes(0, text, strlen(text));
    if (!text[0] || !tg_clock_is_the_kernels())
        return tg_hash_mix(tg_hash_mix(identity, (uint64_t)getpid()), (uint64_t)tg_now());

    /* Linux before 5.6 has no time namespaces. The link is then missing, and all processes share one
     * clock. */
    ssize_t length = readlink("/proc/self/ns/time", text, sizeof text);
    return tg_hash_bytes(identity, text, length > 0 ? (size_t)length : 0);
}

int64_t tg_stalled_for(struct tg_stall *stall, uint64_t counter)
{
    int64_t now = tg_now(), gap = now - stall->checked_at, longest_gap = 100 * TG_MILLISECOND;
    bool has_moved = counter != stall->counter || stall->checked_at == 0;
    *stall = (struct tg_stall){counter, now,
                               has_moved ? 0 : stall->length + (gap < longest_gap ? gap : longest_gap)};
    return stall->length;
}
