/* Divides a thread's wall time into running, runnable and blocked time.
 *
 * The scheduler counts the first two, and the rest is blocked time if the thread has slept. But its counts
 * lag: running time until the next tick, and runnable time until the thread gets a core. So an interval in
 * which the thread did not sleep ends where the counts do, and time that is counted late amends the interval
 * before. */
#ifndef TG_AGENT_SAMPLING_ACCOUNTS_H
#define TG_AGENT_SAMPLING_ACCOUNTS_H

#include <stdbool.h>

#include "core/samples.h"

/* The three numbers of a thread's "schedstat". */
struct tg_schedstat {
    int64_t running, runnable, slices;
};

struct tg_accounts {
    struct tg_schedstat counted;
    struct tg_thread_time latest; /* It may yet be amended. The next interval begins at its end. */
};

void tg_accounts_begin(struct tg_accounts *accounts, struct tg_schedstat counts, int64_t now);

/* Returns the time up to now that neither the counts nor any interval covers. */
int64_t tg_uncounted_time(const struct tg_accounts *accounts, struct tg_schedstat counts, int64_t now);

/* Begins a new `latest` that reaches up to now, and returns the interval before it, which is now final. That
 * one's duration is 0 if there is none. */
struct tg_thread_time tg_accounts_advance(struct tg_accounts *accounts, struct tg_schedstat counts,
                                          bool has_slept, int64_t now);

#endif
