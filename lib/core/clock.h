/* The clock of every event: CLOCK_MONOTONIC as the program sees it, in nanoseconds. */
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
/* GPU times are converted to the host's in each process, so even one host's ranks disagree a little. */
#define TG_GPU_CLOCK_ERROR (50 * TG_MICROSECOND)

/* The most that an event's time differs from that clock, in nanoseconds: see record/stamp.h. */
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

/* May return early, on a signal. */
void tg_sleep(int64_t nanoseconds);

/* CLOCK_REALTIME minus tg_now(). */
int64_t tg_clock_to_wall(void);

/* A preloaded library, such as libfaketime, can give a process a clock of its own. */
bool tg_clock_is_the_kernels(void);

/* Equal in two processes only if they provably read one clock. */
uint64_t tg_clock_identity(void);

#endif
