#include "analysis/activity.h"

enum {
    MIN_TO_SWEEP = 1024
};

/* Slices that overlap can end beneath later ones, and would pile up there. */
static void sweep(struct tg_activity_stack *stack)
{
    size_t kept = 0;
    for (size_t i = 0; i < stack->open.count; i++)
        if (stack->open.items[i].end > stack->time)
            stack->open.items[kept++] = stack->open.items[i];
    stack->open.count = stack->after_sweep = kept;
}

uint32_t tg_activity_current(struct tg_activity_stack *stack)
{
    if (stack->open.count > 2 * stack->after_sweep + MIN_TO_SWEEP)
        sweep(stack);
    while (stack->open.count > 0 && TG_LAST(stack->open).end <= stack->time)
        stack->open.count--;
    return stack->open.count > 0 ? TG_LAST(stack->open).activity : TG_UNANNOTATED;
}

bool tg_activity_next(struct tg_activity_stack *stack, int64_t until, struct tg_piece *piece)
{
    if (!stack->started) {
        stack->started = true;
        stack->time = stack->last_end = until;
    }
    if (stack->time >= until)
        return false;
    piece->activity = tg_activity_current(stack);
    piece->begin = stack->time;
    piece->end = stack->time = stack->open.count > 0 ? TG_MIN(TG_LAST(stack->open).end, until) : until;
    return true;
}

void tg_activity_enter(struct tg_activity_stack *stack, int64_t end, uint32_t activity)
{
    tg_activity_current(stack);
    TG_APPEND(stack->open, (struct tg_open_slice){end, activity});
    stack->last_end = TG_MAX(stack->last_end, end);
}

void tg_activity_restart(struct tg_activity_stack *stack)
{
    stack->open.count = 0;
    stack->started = false;
}
