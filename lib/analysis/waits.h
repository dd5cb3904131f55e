/* Wait states: the part of a communication call before the rank that it waited for had arrived. */
#ifndef TG_ANALYSIS_WAITS_H
#define TG_ANALYSIS_WAITS_H

#include "analysis/matching.h"

struct tg_wait {
    int64_t begin, end;
    uint32_t thread;
    const struct tg_side *waiter, *late;
};

/* By thread, then by time. A call that completes several operations has only the longest of their waits. */
struct tg_waits {
    struct tg_wait *items;
    size_t count, capacity;
};

void tg_find_waits(const struct tg_matching *matching, struct tg_waits *waits);

/* The index of the thread's first wait that ends after this time, or of whatever follows the thread's waits.
 */
size_t tg_first_wait_after(const struct tg_waits *waits, uint32_t thread, int64_t time);

#endif
