#include "agent/sampling/accounts.h"

#include "core/array.h"
#include "core/clock.h"

/* No kernel ticks less often. */
#define LONGEST_TICK (10 * TG_MILLISECOND)

void tg_accounts_begin(struct tg_accounts *accounts, struct tg_schedstat counts, int64_t now)
{
    *accounts = (struct tg_accounts){counts, {.start = now}};
}

static int64_t end_of(const struct tg_thread_time *interval)
{
    return interval->start + interval->duration;
}

int64_t tg_uncounted_time(const struct tg_accounts *accounts, struct tg_schedstat counts, int64_t now)
{
    return now - end_of(&accounts->latest) - (counts.running - accounts->counted.running) -
           (counts.runnable - accounts->counted.runnable);
}

/* Late time first fills what the interval has left open, and then replaces what it took for blocked. */
static void amend(struct tg_thread_time *interval, int64_t running, int64_t runnable)
{
    interval->running += TG_MIN(running, interval->duration - interval->running - interval->runnable);
    interval->runnable += TG_MIN(runnable, interval->duration - interval->running - interval->runnable);
    interval->blocked =
        TG_MIN(interval->blocked, interval->duration - interval->running - interval->runnable);
}

struct tg_thread_time tg_accounts_advance(struct tg_accounts *accounts, struct tg_schedstat counts,
                                          bool has_slept, int64_t now)
{
    int64_t running = TG_MAX(counts.running - accounts->counted.running, 0);
    int64_t runnable = TG_MAX(counts.runnable - accounts->counted.runnable, 0);
    int64_t uncounted = TG_MAX(tg_uncounted_time(accounts, counts, now), 0);
    if (!has_slept && running + runnable == 0)
        return (struct tg_thread_time){0};
    struct tg_thread_time before = accounts->latest, next = {.start = end_of(&before)};
    next.duration = TG_MAX(now - next.start - (has_slept ? 0 : TG_MIN(uncounted, LONGEST_TICK)), 0);
    next.running = TG_MIN(running, next.duration);
    next.runnable = TG_MIN(runnable, next.duration - next.running);
    next.blocked = has_slept ? uncounted : 0;
    amend(&before, running - next.running, runnable - next.runnable);
    *accounts = (struct tg_accounts){counts, next};
    return before;
}
