#include "runtime/control/reentry.h"

#include "core/array.h"
#include "core/stack.h"

/* The kernel saves the registers between the interrupted code and its handler, in more bytes than this. */
#define LEAST_SIGNAL_FRAME 512

TG_THREAD_LOCAL struct tg_reentry tg_reentry;

bool tg_postpone(void (*action)(uint64_t argument), uint64_t argument)
{
    uint32_t index = tg_reentry.postponed_count;
    do {
        if (index == TG_COUNT(tg_reentry.postponed))
            return false;
    } while (!atomic_compare_exchange_weak(&tg_reentry.postponed_count, &index, index + 1));
    tg_reentry.postponed[index] = (struct tg_postponed){action, argument};
    return true;
}

/* Handlers may add to the list at any point here. Only a handler that has returned lets this go on, so each
 * entry that is counted is whole. */
void tg_run_postponed(void)
{
    while (tg_reentry.postponed_count > 0) {
        tg_mark_frame(__builtin_frame_address(0));
        uint32_t done = 0, count = tg_reentry.postponed_count;
        do {
            for (; done < count; done++) {
                struct tg_postponed next = tg_reentry.postponed[done];
                tg_reentry.postponed[done].action = NULL; /* A longjmp must not repeat it. */
                if (next.action)
                    next.action(next.argument);
            }
        } while (!atomic_compare_exchange_strong(&tg_reentry.postponed_count, &count, 0));
        tg_mark_frame(0);
    }
}

/* On one stack, a handler lies well below the code that it has interrupted. */
bool tg_mark_is_stale(const void *frame)
{
    return (uintptr_t)frame + LEAST_SIGNAL_FRAME > tg_reentry.frame && !tg_is_off_own_stack();
}
