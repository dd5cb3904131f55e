/* Decides which steps are recorded, as a pure function of the step's number. The fields are those of
 * torch.profiler.schedule. The active steps of one cycle make one window:
 *
 *     [ skip_first ][ wait | warmup | active ][ wait | warmup | active ] ...
 */
#ifndef TG_CORE_SCHEDULE_H
#define TG_CORE_SCHEDULE_H

#include <stdbool.h>
#include <stdint.h>

#define TG_STEP_LIMIT (INT64_C(1) << 35)

struct tg_schedule {
    int64_t wait, warmup, active;
    int64_t repeat;     /* the number of cycles; 0 for no end */
    int64_t skip_first; /* the step with which the first cycle begins */
};

enum tg_step_action {
    TG_STEP_IDLE,
    TG_STEP_WARMUP,
    TG_STEP_ACTIVE,
    TG_STEP_LAST_ACTIVE,
};

static inline bool tg_step_is_active(enum tg_step_action action)
{
    return action == TG_STEP_ACTIVE || action == TG_STEP_LAST_ACTIVE;
}

enum tg_step_action tg_schedule_action(const struct tg_schedule *schedule, int64_t step);

/* Whether no step from this one on is recorded. */
bool tg_schedule_has_ended(const struct tg_schedule *schedule, int64_t step);

#endif
