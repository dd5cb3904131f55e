/* Cuts a thread's time into pieces, each under the innermost slice that was open. */
#ifndef TG_ANALYSIS_ACTIVITY_H
#define TG_ANALYSIS_ACTIVITY_H

#include <stdint.h>

#include "core/array.h"

/* The activity of time under no slice. The caller gives other numbers their meaning. */
#define TG_UNANNOTATED 0
#define TG_UNANNOTATED_NAME "(unannotated code)"

struct tg_open_slice {
    int64_t end;
    uint32_t activity;
};

struct tg_activity_stack {
    TG_ARRAY(struct tg_open_slice) open;
    int64_t time, last_end;
    bool started;
};

struct tg_piece {
    int64_t begin, end;
    uint32_t activity;
};

/* Gives the next piece before `until`, or false when there is none. Slices must come in order of their
 * starts, with the pieces before each taken first. */
bool tg_activity_next(struct tg_activity_stack *stack, int64_t until, struct tg_piece *piece);

void tg_activity_enter(struct tg_activity_stack *stack, int64_t end, uint32_t activity);
uint32_t tg_activity_current(struct tg_activity_stack *stack);

/* After a gap in the recording: time starts again with the next slice. */
void tg_activity_restart(struct tg_activity_stack *stack);

#endif
