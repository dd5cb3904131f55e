#include "runtime/control/capture_plan.h"

struct tg_capture_plan tg_capture_decide(struct tg_capture_facts facts)
{
    struct tg_capture_plan plan = {
        .records = facts.is_listed && facts.has_folder,
        .is_continuous = facts.capture == TG_CAPTURE_WHOLE_RUN || facts.capture == TG_CAPTURE_MONITOR,
        .follows_schedule = facts.capture == TG_CAPTURE_SCHEDULE,
        .follows_trigger = facts.capture == TG_CAPTURE_TRIGGER,
        /* A program that names its steps will have some, so a trigger waits for the first. */
        .times_triggers = !facts.has_step_range,
        .api_opens_any_time = facts.capture == TG_CAPTURE_API,
    };
    plan.selects_steps = plan.follows_schedule || plan.follows_trigger;
    plan.steps_open_windows = plan.selects_steps && !facts.is_discrete;
    plan.api_opens_windows = plan.api_opens_any_time || facts.is_discrete;
    return plan;
}
