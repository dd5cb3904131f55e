#include "import/steps.h"

#include <string.h>

#include "analysis/steps.h"
#include "core/schedule.h"
#include "core/text.h"
#include "import/text.h"

int64_t tg_step_in_name(const char *name)
{
    static const char prefix[] = TG_PROFILER_STEP "#";
    int64_t step;
    return tg_starts_with(name, prefix) && tg_parse_number(name + strlen(prefix), TG_STEP_LIMIT, &step)
               ? step
               : TG_NONE;
}

void tg_begin_step(struct tg_steps *steps, int64_t step, int64_t end)
{
    steps->has_begun = true;
    steps->step = step;
    steps->end = end;
}

int64_t tg_step_at(const struct tg_steps *steps, int64_t time)
{
    return steps->has_begun && time < steps->end ? steps->step : TG_NONE;
}

int64_t tg_step_of(struct tg_steps *steps, const struct tg_event *event)
{
    /* At the instant at which a step ends, only an event with no duration still belongs to it. */
    int64_t step =
        event->kind == TG_SPAN ? TG_NONE : tg_step_at(steps, event->start - (event->duration == 0));
    if (event->correlation == 0)
        return step;
    if (!tg_is_cuda_call(event->kind))
        return tg_recent_get(&steps->launches, (uint64_t)event->correlation, step);
    tg_recent_set(&steps->launches, (uint64_t)event->correlation, step);
    return step;
}

void tg_steps_free(struct tg_steps *steps)
{
    tg_recent_free(&steps->launches);
    *steps = (struct tg_steps){0};
}
