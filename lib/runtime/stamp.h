/* Timestamps on CLOCK_MONOTONIC for the hot path, cheaper than clock_gettime.
 *
 * Each thread reads that clock at most every 50 us. In between, it adds what the processor's cycle counter
 * has advanced. So a stamp is within TG_STAMP_ERROR of the clock, whatever slews or shifts that, and a
 * thread's stamps never go back. */
#ifndef TG_RUNTIME_STAMP_H
#define TG_RUNTIME_STAMP_H

#include "core/clock.h"

/* An initial-exec variable takes one instruction to reach. Ours are small enough for a library that is opened
 * late. */
#define TG_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

/* This marks functions that take structs, where passing those in memory would cost more than the work. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define TG_INLINE static inline
#else
#define TG_INLINE __attribute__((always_inline)) static inline
#endif

#define TG_LIKELY(condition) __builtin_expect(!!(condition), 1)

struct tg_stamper {
    uint64_t ticks; /* The counter had this value when the clock read `time`. */
    int64_t time;
    uint64_t reach;         /* That reading is good for this many ticks, which may be 0. */
    uint64_t rate;          /* The nanoseconds in 2^32 ticks, as last measured. */
    uint64_t earlier_ticks; /* The measurement of the rate that is under way began here. */
    int64_t earlier_time;
    bool rate_is_steady;
};

extern TG_THREAD_LOCAL struct tg_stamper tg_stamper;

static inline uint64_t tg_ticks(void)
{
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    uint64_t ticks;
    __asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#else
    return 0;
#endif
}

/* Decides whether the counter can be trusted. Until then every stamp reads the clock. */
void tg_stamp_prepare(void);

int64_t tg_stamp_from_clock(void);

static inline int64_t tg_stamp(void)
{
    if (TG_LIKELY(tg_stamper.reach)) {
        uint64_t elapsed = tg_ticks() - tg_stamper.ticks;
        if (TG_LIKELY(elapsed < tg_stamper.reach))
            return tg_stamper.time + (int64_t)(elapsed * tg_stamper.rate >> 32);
    }
    return tg_stamp_from_clock();
}

/* Stamps lag the clock a little. After this call, the thread's stamps are no earlier than any tg_now() before
 * it. */
static inline void tg_stamp_catch_up(void)
{
    tg_stamper.reach = 0;
}

#endif
