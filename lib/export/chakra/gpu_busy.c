#include "export/chakra/gpu_busy.h"

#include <string.h>

enum {
    MAX_BUSY_TIMES = 1 << 17 /* At this many, the older half is forgotten. */
};

void tg_gpu_busy_add(struct tg_gpu_busy *busy, struct tg_interval work)
{
    struct tg_busy_time *last = busy->times.count > 0 ? &TG_LAST(busy->times) : NULL;
    if (last && work.first <= last->end) {
        last->end = TG_MAX(last->end, work.end);
        return;
    }
    struct tg_busy_time time = {work.first, work.end, last ? last->before + last->end - last->start : 0};
    if (last && busy->times.count == MAX_BUSY_TIMES) {
        busy->times.count /= 2;
        memcpy(busy->times.items, busy->times.items + busy->times.count, busy->times.count * sizeof time);
    }
    TG_APPEND(busy->times, time);
}

static int64_t busy_before(const struct tg_gpu_busy *busy, int64_t time)
{
    size_t begun = TG_COUNT_UP_TO(busy->times.items, busy->times.count, start, time);
    const struct tg_busy_time *last = &busy->times.items[begun ? begun - 1 : 0];
    return last->before + (begun ? TG_MIN(time, last->end) - last->start : 0);
}

int64_t tg_gpu_busy_within(const struct tg_gpu_busy *busy, struct tg_interval time)
{
    return busy->times.count > 0 ? busy_before(busy, time.end) - busy_before(busy, time.first) : 0;
}
