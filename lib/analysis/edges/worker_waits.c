#include "analysis/edges/worker_waits.h"

#include "core/array.h"
#include "core/clock.h"

/* A shorter pause is the usual gap between two operators. */
#define MIN_PAUSE (50 * TG_MICROSECOND)
/* A thread can take this long to wake on a busy node. */
#define WAKE_UP_TIME TG_MILLISECOND

static bool is_likely(struct tg_interval pause, struct tg_interval operation)
{
    int64_t duration = operation.end - operation.first;
    /* If the thread went on first, it must have paused for most of the operation. */
    if (operation.end > pause.end)
        return 2 * (pause.end - TG_MAX(pause.first, operation.first)) > duration;
    /* Otherwise it must have gone on promptly, after pausing for a good part of the operation. */
    int64_t waited = operation.end - pause.first;
    return pause.end - operation.end <= TG_MAX(waited, WAKE_UP_TIME) &&
           2 * waited >= TG_MIN(duration, WAKE_UP_TIME);
}

struct tg_worker_edge tg_infer_worker_edge(struct tg_interval pause, struct tg_interval operation)
{
    int64_t length = pause.end - pause.first;
    return (struct tg_worker_edge){.is_possible = length >= MIN_PAUSE && operation.end - pause.end < length,
                                   .is_likely = is_likely(pause, operation),
                                   .until = TG_MIN(operation.end, pause.end),
                                   .evidence = TG_INFERRED};
}
