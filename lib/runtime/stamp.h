/* Timestamps on CLOCK_MONOTONIC for the hot path, cheaper than clock_gettime.
 *
 * Each thread reads that clock at most every 50 us. In between, it adds what the processor's cycle counter
 * has advanced. So a stamp is within TG_STAMP_ERROR of the clock, whatever slews or shifts that, and a
 * thread's stamps never go back. */
#ifndef TG_RUNTIME_STAMP_H
#define TG_RUNTIME_STAMP_H

#include <stdatomic.h>

#include "core/clock.h"
#include "core/hints.h"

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
        uint64_t base = tg_stamper.ticks;
        atomic_signal_fence(memory_order_seq_cst);
        uint64_t elapsed = tg_ticks() - base;
        int64_t stamp = tg_stamper.time + (int64_t)(elapsed * tg_stamper.rate >> 32);
        /* A signal handler may have read the clock anew meanwhile. */
        atomic_signal_fence(memory_order_seq_cst);
        if (TG_LIKELY(elapsed < tg_stamper.reach && base == tg_stamper.ticks))
            return stamp;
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
