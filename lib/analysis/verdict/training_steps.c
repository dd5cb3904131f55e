#include "analysis/verdict/training_steps.h"

#include "analysis/known_names.h"

static bool look_at_first_step(void *is_optimizers, const struct tg_item *item)
{
    *(bool *)is_optimizers = item->event->kind == TG_STEP && tg_is_of_torch(item);
    return item->event->kind != TG_STEP;
}

static bool has_optimizers_step(const struct tg_trace *trace, const struct tg_selection *selection, int rank)
{
    bool is_optimizers = false;
    tg_for_each_event(trace, selection, rank, look_at_first_step, &is_optimizers);
    return is_optimizers;
}

/* The events after the last update have a step's number, but no step. Returns that number, or INT64_MAX. */
static int64_t find_wrap_up(const struct tg_trace *trace)
{
    int64_t last = TG_NONE;
    int rank_of_last = 0;
    for (int rank = 0; rank < trace->world_size; rank++) {
        for (size_t i = 0; i < trace->ranks[rank].batch_count; i++) {
            const struct tg_batch_row *row = &trace->ranks[rank].batches[i];
            if (row->count[TG_EVENTS] > 0 && row->last_step > last) {
                last = row->last_step;
                rank_of_last = rank;
            }
        }
    }
    struct tg_selection in_last = {.steps = {last, last + 1}};
    return has_optimizers_step(trace, &in_last, rank_of_last) ? INT64_MAX : last;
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
    if (!has_optimizers_step(trace, &in_steps, rank))
        return false;
    selection->steps = (struct tg_interval){0, find_wrap_up(trace)};
    return true;
}
