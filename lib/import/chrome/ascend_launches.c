#include "import/chrome/ascend_launches.h"

struct tg_ascend_arrival tg_ascend_arrival_at(const struct tg_ascend_launches *launches,
                                              const struct tg_file_record *task)
{
    struct tg_ascend_arrival last = launches->arrivals[task->thread];
    if (last.is_known && last.time == task->start)
        return last;
    return (struct tg_ascend_arrival){.time = task->start, .step = TG_NONE};
}

static struct tg_ascend_arrival *arrive(struct tg_ascend_launches *launches,
                                        const struct tg_file_record *flow)
{
    struct tg_ascend_arrival *arrival = &launches->arrivals[flow->thread];
    *arrival = tg_ascend_arrival_at(launches, flow);
    arrival->is_known = true;
    return arrival;
}

void tg_ascend_carry_step(struct tg_ascend_launches *launches, const struct tg_file_record *flow,
                          int64_t step)
{
    if (tg_is_flow_end(flow->type))
        arrive(launches, flow)->step = tg_recent_get(&launches->steps, flow->id, TG_NONE);
    else
        tg_recent_set(&launches->steps, flow->id, step);
}

/* Either end may come first, because the NPU's clock can put a task before its launch. */
int64_t tg_ascend_correlate(struct tg_ascend_launches *launches, const struct tg_file_record *flow)
{
    int64_t correlation = tg_recent_get(&launches->correlations, flow->id, 0);
    if (correlation == 0) {
        correlation = ++launches->last_correlation;
        tg_recent_set(&launches->correlations, flow->id, correlation);
    }
    if (tg_is_flow_end(flow->type))
        arrive(launches, flow)->correlation = correlation;
    return correlation;
}

void tg_ascend_launches_free(struct tg_ascend_launches *launches)
{
    free(launches->arrivals);
    tg_recent_free(&launches->steps);
    tg_recent_free(&launches->correlations);
}
