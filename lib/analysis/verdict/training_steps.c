#include "analysis/verdict/training_steps.h"

#include "analysis/known_names.h"

static bool look_at_first_step(void *is_optimizers, const struct tg_item *item)
{
    *(bool *)is_optimizers = item->event->kind == TG_STEP && tg_is_of_torch(item);
    return item->event->kind != TG_STEP;
}

bool tg_select_training_steps(const struct tg_trace *trace, struct tg_selection *selection)
{
    if (!trace->header.continuous || trace->header.step_range[0] || selection->steps.end ||
        selection->elapsed.end)
        return false;
    struct tg_selection in_steps = *selection;
    in_steps.steps = (struct tg_interval){0, INT64_MAX};
    int rank = 0;
    while (rank + 1 < trace->world_size && !tg_selects_rank(trace, selection, rank))
        rank++;
    bool is_optimizers = false;
    tg_for_each_event(trace, &in_steps, rank, look_at_first_step, &is_optimizers);
    if (is_optimizers)
        *selection = in_steps;
    return is_optimizers;
}
