/* The clock that times every event: CLOCK_MONOTONIC as the program sees it, in nanoseconds. This header also
 * bounds the errors of times that are not read directly from that clock. */
#ifndef TG_CORE_CLOCK_H
#define TG_CORE_CLOCK_H

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define TG_MICROSECOND INT64_C(1000)
#define TG_MILLISECOND INT64_C(1000000)
#define TG_SECOND INT64_C(1000000000)

/* Many imported files hold whole microseconds. */
#define TG_ROUNDING_ERROR (2 * TG_MICROSECOND)
/* Each process converts GPU times to host times by itself, so even the ranks of one node disagree a
 * little. */
#define TG_GPU_CLOCK_ERROR (50 * TG_MICROSECOND)

/* An event's time differs from the clock by at most this many nanoseconds; see runtime/stamp.h. */
#define TG_STAMP_ERROR 150

static inline int64_t tg_nanoseconds(struct timespec time)
{
    return time.tv_sec * TG_SECOND + time.tv_nsec;
}

static inline struct timespec tg_timespec(int64_t nanoseconds)
{
    return (struct timespec){.tv_sec = nanoseconds / TG_SECOND, .tv_nsec = nanoseconds % TG_SECOND};
}

static inline int64_t tg_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return tg_nanoseconds(now);
}

/* A signal may end the sleep early. */
void tg_sleep(int64_t nanoseconds);

/* Times how long a counter has stood still. It must be zeroed before its first use. */
struct tg_stall {
    uint64_t counter;
    int64_t checked_at, length;
};

/* The caller asks often. A long gap counts little, because the whole job may have been suspended. */
int64_t tg_stalled_for(struct tg_stall *stall, uint64_t counter);

/* Returns CLOCK_REALTIME minus tg_now(). */
int64_t tg_clock_to_wall(void);

/* Whether tg_now() reads the kernel's clock. A preloaded library, such as libfaketime, can give a process a
 * clock of its own. */
bool tg_clock_is_the_kernels(void);

/* Returns a value that is equal in two processes only if they provably read the same clock. */
uint64_t tg_clock_identity(void);

#endif
