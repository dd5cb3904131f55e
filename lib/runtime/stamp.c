#include "runtime/stamp.h"

#include <stdatomic.h>
#include <string.h>

#include "core/array.h"
#include "core/files.h"
#include "runtime/control/reentry.h"

/* A stamp has two errors. It lags by the time that reading the clock took, which is at most SLOWEST_READING.
 * And the clock's rate may change within REACH, which makes 50 ns at the 1,000 ppm by which NTP can slew
 * it. */
#define SLOWEST_READING 100
#define REACH (50 * TG_MICROSECOND)
_Static_assert(SLOWEST_READING + REACH / 1000 <= TG_STAMP_ERROR, "the clock bound counts on this");

#define MEASURING_TIME (2 * TG_MILLISECOND)
#define STEADY_PPM 200

TG_THREAD_LOCAL struct tg_stamper tg_stamper;
static _Atomic bool counter_is_safe;

/* The kernel keeps time by the counter only while that is invariant and equal on all processors. */
static bool kernel_trusts_counter(void)
{
    char source[32];
    tg_read_start_of("/sys/devices/system/clocksource/clocksource0/current_clocksource", source,
                     sizeof source);
    return strcmp(source, "tsc\n") == 0 || strcmp(source, "arch_sys_counter\n") == 0;
}

void tg_stamp_prepare(void)
{
    counter_is_safe = kernel_trusts_counter() && tg_ticks() != 0 && tg_clock_is_the_kernels();
}

/* The rate is trusted only when two measurements agree, since a suspension or a migration can spoil one. */
static void measure_rate(struct tg_stamper *stamper, uint64_t ticks, int64_t now)
{
    double nanoseconds_per_tick =
        (double)(now - stamper->earlier_time) / (double)TG_MAX(ticks - stamper->earlier_ticks, 1);
    uint64_t rate = (uint64_t)(TG_MIN(nanoseconds_per_tick, 1e3) * 0x1p32);
    uint64_t change = rate > stamper->rate ? rate - stamper->rate : stamper->rate - rate;
    stamper->rate_is_steady = change < rate / (1000000 / STEADY_PPM);
    stamper->rate = rate;
    stamper->earlier_ticks = ticks;
    stamper->earlier_time = now;
}

int64_t tg_stamp_from_clock(void)
{
    if (!atomic_load_explicit(&counter_is_safe, memory_order_relaxed))
        return tg_now();
    bool barred = tg_bar_handlers();
    struct tg_stamper *stamper = &tg_stamper;
    uint64_t before = tg_ticks();
    int64_t now = tg_now();
    uint64_t after = tg_ticks();

    /* The new time must be no earlier than the last stamp that the previous reading can have given. */
    uint64_t used = TG_MIN(before - stamper->ticks, stamper->reach);
    stamper->time = TG_MAX(now, stamper->time + (int64_t)(used * stamper->rate >> 32));
    stamper->ticks = after;
    double reading = (double)(after - before) * (double)stamper->rate * 0x1p-32;
    if (now - stamper->earlier_time >= MEASURING_TIME &&
        (reading <= SLOWEST_READING || !stamper->rate_is_steady))
        measure_rate(stamper, after, now);
    bool serves = stamper->rate_is_steady && reading <= SLOWEST_READING;
    stamper->reach = serves ? (uint64_t)(REACH * 0x1p32 / (double)stamper->rate) : 0;
    int64_t stamp = stamper->time;
    tg_admit_handlers(barred);
    return stamp;
}
