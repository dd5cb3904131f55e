#include "analysis/verdict/why/gil.h"

#include <string.h>

/* The GIL is a condition with a time limit. Python's locks, queues and events are not. */
bool tg_awaits_gil(const struct tg_frames *frames, const struct tg_place *const *stack, size_t depth)
{
    bool waits = false;
    for (; depth > 0 && !tg_is_python_place(frames, stack[depth - 1]); depth--)
        waits |=
            strstr(tg_frames_string(frames, stack[depth - 1]->function), "pthread_cond_timedwait") != NULL;
    return waits && depth > 0;
}

/* An extension may have released the GIL, so only Python's own code counts. */
bool tg_holds_gil(const struct tg_frames *frames, const struct tg_place *const *stack, size_t depth)
{
    return depth > 0 && tg_is_python_place(frames, stack[depth - 1]);
}
