#include "agent/sampling/counters.h"

/* PLACEHOLDER */
struct tg_counters *tg_counters_open(const struct tg_control *control)
{
    (void)control;
    return NULL;
}
void tg_counters_close(struct tg_counters *counters)
{
    (void)counters;
}
void tg_counters_read(struct tg_counters *counters, const struct tg_rank_activity *activity, int64_t now,
                      struct tg_batch *batch)
{
    (void)counters, (void)activity, (void)now, (void)batch;
}
