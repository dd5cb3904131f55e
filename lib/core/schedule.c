#include "core/schedule.h"

enum tg_step_role tg_schedule_role(const struct tg_schedule *schedule, int64_t step)
{
    int64_t length = schedule->wait + schedule->warmup + schedule->active;
    int64_t place = step % length;
    if (place < schedule->wait || (schedule->repeat > 0 && step / length >= schedule->repeat))
        return TG_STEP_IDLE;
    if (place < schedule->wait + schedule->warmup)
        return TG_STEP_WARMUP;
    return place == length - 1 ? TG_STEP_LAST_ACTIVE : TG_STEP_ACTIVE;
}
