#include "core/schedule.h"

static int64_t cycle_length(const struct tg_schedule *schedule)
{
    return schedule->wait + schedule->warmup + schedule->active;
}

bool tg_schedule_has_ended(const struct tg_schedule *schedule, int64_t step)
{
    return schedule->repeat > 0 && (step - schedule->skip_first) / cycle_length(schedule) >= schedule->repeat;
}

enum tg_step_action tg_schedule_action(const struct tg_schedule *schedule, int64_t step)
{
    int64_t cycle = cycle_length(schedule), in_cycle = (step - schedule->skip_first) % cycle;
    if (step < schedule->skip_first || in_cycle < schedule->wait || tg_schedule_has_ended(schedule, step))
        return TG_STEP_IDLE;
    if (in_cycle < schedule->wait + schedule->warmup)
        return TG_STEP_WARMUP;
    return in_cycle == cycle - 1 ? TG_STEP_LAST_ACTIVE : TG_STEP_ACTIVE;
}
